/*
 * Finds the file that a system call of another process names, as the kernel will when it carries the call
 * out. The process has its own root, mounts and /proc, so the path cannot simply be opened.
 */
#pragma once

#include "base/base.h"

/* A name in a folder. */
typedef struct {
    int dir;
    char *name;
} DirEntry;
void dir_entry_clear(DirEntry *entry);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(DirEntry, dir_entry_clear)

/* Both set errno when they fail. */
[[nodiscard]] bool caller_read_memory(pid_t pid, guint64 address, void *buffer, gsize size);
char *caller_read_path(pid_t pid, guint64 address);
/* `dir_fd` is a descriptor of that process, or AT_FDCWD. The last name need not exist. Sets errno. */
[[nodiscard]] bool caller_find_entry(pid_t pid, int dir_fd, const char *path, DirEntry *entry);
