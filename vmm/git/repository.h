/* Reads the small files of a repository. A sandbox may have put a pipe or a huge file under any of their
 * names. */
#pragma once

#include "base/base.h"

/* NULL unless it is a regular file of at most 1 MiB. `size` may be NULL. */
char *git_read_file(const char *path, gsize *size);
/* What a work tree's .git says after "gitdir: ", or NULL if it is no such file. */
char *git_read_pointer(const char *work_tree);
/* Where a work tree's git folder is or would be, with links resolved. */
char *git_folder_of(const char *work_tree);
/* The folder with the settings, which a linked worktree has in common with the main one. */
char *git_common_folder(const char *git_folder);
