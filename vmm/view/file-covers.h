/*
 * What a hidden file is covered with: an empty file, so that programs which load it if it exists go on. The
 * sandbox's git settings keep that out of commits (keeper/git-setup.h). Where a repository's attributes
 * outrank them, the cover is a socket instead, which git refuses to add and not even root can read.
 */
#pragma once

#include "base/base.h"

[[nodiscard]] bool file_covers_make(void);
[[nodiscard]] bool is_file_cover(const struct stat *status);
/* The path of the cover for the file that `fd` and `status` are of. */
const char *file_cover_for(int fd, const struct stat *status);
