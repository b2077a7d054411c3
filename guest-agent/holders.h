/*
 * Takes a share away from the processes that use it. Unmounting is not enough: a process keeps its working
 * directory, its open files and its mappings, and could go on writing through them.
 */
#pragma once

#include "guest-agent/root.h"

/* Ends all use of the share at `path` and detaches it, or fails with the names of its holders. */
[[nodiscard]] bool release_share(Root *root, const char *path, bool force, GError **error);
