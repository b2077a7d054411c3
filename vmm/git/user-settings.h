/*
 * The system's and the user's own git settings. A project only chooses among their conditional includes, and
 * its settings are never taken.
 */
#pragma once

#include "git/config-file.h"

/*
 * An owning array of GitSetting, in the order in which git reads them, with includes followed. `project` is a
 * work tree, a folder that may become one, a folder named .git, or NULL.
 */
GPtrArray *git_user_settings(const char *project);
/* A copy of the value that counts, or NULL if that is empty. */
char *git_settings_get(const GPtrArray *settings, const char *key);
