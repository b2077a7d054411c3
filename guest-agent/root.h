/*
 * The file system that commands see: a read-only tmpfs with the host's system folders, or else an image, and
 * the shares mounted into that. All of it comes from the view, which the agent alone can still reach
 * afterwards.
 */
#pragma once

#include "base/mounts.h"
#include "wire/protocol.h"

typedef struct Root Root;

/* Builds it, and makes it this process's root. */
Root *root_enter(const Setup *setup, GError **error);
/* The result of scratch_mount(). */
int root_scope_folders(const Root *root);
/* A detached copy of what the view's export holds at `prefix` + `path`, or -1. */
int root_clone_share(Root *root, const char *prefix, const char *path, GError **error);
/* Makes an empty folder, unless there is one or that would be in a share. */
void root_make_folder(Root *root, const char *path);
/* Attaches a tree at a path that exists, following no link. */
[[nodiscard]] bool root_attach(int tree, const char *path, GError **error);

/* Mounts the share that the view has for `path`. */
[[nodiscard]] bool root_mount(Root *root, const char *path, GError **error);
/* Detaches every share that root_mount() put at or below `path`. */
[[nodiscard]] bool root_unmount(Root *root, const char *path, GError **error);

/*
 * Both replace what either has put at `path` before. The first mounts a folder of the view's system part,
 * beneath the shares that are inside it.
 */
[[nodiscard]] bool root_mount_system(Root *root, const char *in_view, const char *path, GError **error);
[[nodiscard]] bool root_make_link(Root *root, const char *path, const char *target, GError **error);
