/*
 * Bind mounts by descriptor, for the view on the host and for the root inside a sandbox. A path that is
 * opened once, following no link, cannot be swapped by a command between a check and the mount.
 */
#pragma once

#include "base/base.h"

#include <sys/mount.h>

constexpr guint64 MOUNT_PLAIN = MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV;
constexpr guint64 MOUNT_READ_ONLY = MOUNT_PLAIN | MOUNT_ATTR_RDONLY;

/*
 * A detached copy of the tree at `path` ("" for `dir` itself; a final link is not followed), with
 * `attributes` added. Flags are set before a tree is attached, because only attaching propagates.
 * `propagation` is an MS_ flag, or 0 to keep the original's. Returns -1 with errno set.
 */
int tree_clone(int dir, const char *path, guint64 attributes, guint64 propagation);
[[nodiscard]] bool tree_attach(int tree, int dir, const char *path);
/* tree_clone(), then tree_attach(). */
[[nodiscard]] bool tree_bind(int from_dir, const char *from, int to_dir, const char *to, guint64 attributes);
/* 0, with errno set, when the file cannot be reached. */
guint64 mount_id(int dir, const char *path);
/* False also when it cannot tell. */
[[nodiscard]] bool is_mount_root(int fd);

/* An array of descriptors, such as trees, which closes them when it is freed. */
GArray *descriptors_new(void);

/* The names in a folder, without "." and "..". NULL with errno set. It needs no /proc. */
GPtrArray *folder_names(int folder);
/* Makes an empty folder or file. */
[[nodiscard]] bool make_empty(int dir, const char *name, bool folder);

/* A read-only tmpfs, with a second, writable mount of it through which mount points are made. */
typedef struct {
    int root, writable;
    uid_t uid; /* of what is made */
    gid_t gid;
    dev_t layer; /* 0, or an image's writable file system, on which they may be made too */
} Skeleton;

/*
 * Opens the absolute `path` below the skeleton's root, following no link, and makes what is missing of it.
 * Nothing is ever made on another file system, which would be a user's. Returns -1 with errno set.
 */
int skeleton_mount_point(const Skeleton *skeleton, const char *path, bool folder);
/* The same in a folder of the host, `own`, where berth may make them. Mounting then reports any failure. */
void make_own_mount_point(const char *own, const char *path, bool folder);
/* Removes a mount point that is free again, if it is the skeleton's own and empty. */
void skeleton_remove_mount_point(const Skeleton *skeleton, const char *path);

/* Makes a /dev with its links and mount points, for the caller to put DEVICE_NAMES in. */
[[nodiscard]] bool make_device_folder(int parent, const char *path);
#define DEVICE_NAMES {"null", "zero", "full", "random", "urandom", "tty"}
