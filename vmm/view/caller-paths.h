/*
 * Finds the file that a system call of another thread names, as the kernel will when it carries the call out.
 * The thread has its own root, mounts, working directory and /proc, so the path cannot simply be opened. Each
 * function sets errno when it fails.
 */
#pragma once

#include "base/base.h"

typedef struct {
    int dir;          /* a descriptor of the thread's, or AT_FDCWD */
    char *text;       /* NULL where a call has no such path */
    bool dir_is_root; /* as with RESOLVE_IN_ROOT */
} CallerPath;

/* A path that has been followed up to its last name, which need not exist. */
typedef struct Lookup Lookup;

/* An empty path stands for its descriptor. */
Lookup *lookup_new(pid_t thread, const CallerPath *path);
/* Keeps errno. */
void lookup_free(Lookup *lookup);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Lookup, lookup_free)

/* The name is empty when the path ends in a descriptor or a link of /proc. The "folder" is then the file. */
int lookup_folder(const Lookup *lookup);
const char *lookup_name(const Lookup *lookup);

/* If the last name is a link, goes on to the last name of its target. */
[[nodiscard]] bool lookup_follow_link(Lookup *lookup, bool *was_link);
/*
 * The canonical path in the thread's mount namespace, by the names that the folders had when they were
 * passed. NULL if it has none, as in a folder that the host has moved out of its share.
 */
char *lookup_location(Lookup *lookup);
