/*
 * Reads, compares, copies and hashes what a file holds. Holes are skipped, so a sparse file costs what it
 * stores, whatever its size.
 */
#pragma once

#include "util/stamp.h"

/* All that `apply` would write for one path. Equal versions are equal in memory. */
typedef struct {
    guint32 mode;      /* as in a Stamp */
    guint8 digest[32]; /* of a file's bytes or a link's target; otherwise zeroes */
} Version;
static_assert(sizeof(Version) == 36, "versions are stored");

[[nodiscard]] bool version_equal(const Version *one, const Version *other);
/* `content` is NULL for what is neither a file nor a link. */
Version version_of_bytes(guint32 mode, GBytes *content);
/* In these calls `stamp` is that of `path`, and gives its type and its size. */
[[nodiscard]] bool version_read(int root, const char *path, const Stamp *stamp, Version *version,
                                GError **error);

/* A file's bytes or a link's target, followed by a NUL that does not count. */
GBytes *content_read(int root, const char *path, const Stamp *stamp, GError **error);
/* Whether `name` holds the same in both folders, where it has one type and size. What cannot be read differs.
 */
[[nodiscard]] bool content_equal(int one_dir, int other_dir, const char *name, const Stamp *stamp);
/* Opens a file to read it, and never blocks, even if it has become a pipe. Returns -1 with errno set. */
int content_open(int root, const char *path);
/* Copies into the empty file `to`, and gives the version of exactly what was written. Sets errno. */
[[nodiscard]] bool content_copy(int from, int to, const Stamp *stamp, Version *version);
