/*
 * What the guard needs to know of the thread that made a call: its memory, its descriptors, and its name in a
 * /proc of another PID namespace. Each function sets errno when it fails.
 */
#pragma once

#include "base/base.h"

[[nodiscard]] bool caller_read_memory(pid_t thread, guint64 address, void *buffer, gsize size);
char *caller_read_path(pid_t thread, guint64 address);

int caller_open_root(pid_t thread);
/* The file behind one of the thread's descriptors, or with AT_FDCWD its working directory. */
int caller_open_fd(pid_t thread, int fd);

typedef struct {
    pid_t process, thread;
} CallerIds;

/* The thread's ids as the keeper knows them, and as they are in the /proc whose top is `proc`. */
[[nodiscard]] bool caller_find_ids(pid_t thread, int proc, CallerIds *outside, CallerIds *inside);
