/* Work on files that a sandbox has made, and so may hold any link or mode. */
#pragma once

#include "base/base.h"

/* Removes a tree whatever its permissions, following no link. A missing one is no error. */
[[nodiscard]] bool remove_tree(int dir, const char *name, GError **error);

/* Tidies a folder of berth's own. What cannot be removed stays. */
void remove_old_files(const char *folder, time_t lifetime_s);

/* What a tree takes on its disk. No link is followed. */
guint64 tree_size(const char *path);

/*
 * Fails, with errno set, if the name is taken. Where the file system allows, the file gets its name only once
 * it is whole.
 */
[[nodiscard]] bool copy_to_new_file(int from, int dir, const char *name, mode_t mode);
