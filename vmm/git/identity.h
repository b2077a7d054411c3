/*
 * Who the user is to git, from the system's and the user's own settings. A project only chooses among their
 * conditional includes, and its settings are never taken.
 */
#pragma once

#include "base/base.h"

/* Each is NULL where the user has not set it. */
typedef struct {
    char *name, *email;
    char *default_branch;
} GitIdentity;

/* `project` is a work tree, a folder that may become one, a folder named .git, or NULL. */
GitIdentity git_identity_read(const char *project);
