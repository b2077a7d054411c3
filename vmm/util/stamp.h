/*
 * A stamp is what lstat() says about a file, kept to tell later whether the file is still the same. Commands
 * and the host can alter a tree at any moment, so nothing here follows a link.
 */
#pragma once

#include "base/base.h"

typedef struct {
    guint64 inode;
    gint64 size;
    gint64 modified, changed; /* mtime and ctime, in nanoseconds */
    guint32 mode; /* the type and the permissions that berth applies; 0 when there is no such file */
    guint32 links;
} Stamp;
static_assert(sizeof(Stamp) == 40, "stamps are stored");

Stamp stamp_from_status(const struct stat *status);
/* A `dir` of -1 stands for a folder that does not exist. A missing file is no error. */
[[nodiscard]] bool stamp_read(int dir, const char *name, Stamp *stamp, GError **error);
/* The same for a path below `root`. A file with a link on the way to it counts as missing. */
[[nodiscard]] bool stamp_read_path(int root, const char *path, Stamp *stamp, GError **error);

/* Whether all is the same but the ctime, which a rename or a new hard link changes too. */
[[nodiscard]] bool stamp_same_but_ctime(const Stamp *one, const Stamp *other);
[[nodiscard]] bool stamp_equal(const Stamp *one, const Stamp *other);

/* Change times are as coarse as the kernel's tick, so a change this close to a look may not show in them. */
constexpr gint64 STAMP_SLACK_NS = 20'000'000;

/* The present time, as a stamp would have it. */
gint64 stamp_now(void);

/* Opens the folder that holds `path`, and points `name` at the path's last part. Returns -1 with errno set.
 */
int open_parent(int root, const char *path, const char **name);
/* The names in a folder, in no order. Empty for -1. */
GPtrArray *list_folder(int dir, GError **error);
