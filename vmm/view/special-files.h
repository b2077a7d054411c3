/*
 * Tells the Unix sockets and named pipes that a workspace made from those of the host. It is told of a call
 * before that happens, looks for the file just afterwards, and from then on knows it by its inode.
 */
#pragma once

#include "base/base.h"

typedef struct SpecialFiles SpecialFiles;

SpecialFiles *special_files_new(void);
void special_files_free(SpecialFiles *files);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(SpecialFiles, special_files_free)

/* The workspace is about to make a file of this type, S_IFSOCK or S_IFIFO. */
void special_files_expect(SpecialFiles *files, int dir, const char *name, mode_t type);
/* Looks for the expected files now, because the workspace is about to move or remove a name. */
void special_files_look(SpecialFiles *files);
[[nodiscard]] bool special_files_is_own(SpecialFiles *files, const char *host_path);
