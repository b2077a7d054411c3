/*
 * Copies the public part of the host's /etc. A file is public if every user can read it, and either its
 * content is one that a package shipped or public-paths.c has a reason for it. What is copied is what was
 * checked, so a password that an admin adds later cannot come in.
 */
#pragma once

#include "base/base.h"

/*
 * Writes into the folder `to`, and leaves alone what is there. `root` is "" for the host. `depends_on` gains
 * the paths whose change calls for a new copy.
 */
[[nodiscard]] bool etc_copy(const char *root, int to, GPtrArray *depends_on, GError **error);
