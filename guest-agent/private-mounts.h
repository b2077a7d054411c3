/*
 * Makes mount points that only the present mount namespace has. One in a folder that other scopes see would
 * tell them what was granted, and a share or a system folder has no room for one. So the nearest folder is
 * covered with an empty one, into which each of its entries is mounted again.
 */
#pragma once

#include "wire/protocol.h"

typedef struct PrivateMounts PrivateMounts;

/*
 * `scope_folder` is the scope's folder in the sandbox's tmpfs, from which /tmp and its like get covers that
 * stay writable. With -1 every cover becomes read-only. The descriptor stays the caller's.
 */
PrivateMounts *private_mounts_new(const Setup *setup, int scope_folder);
/* Makes what is missing of `path`. */
[[nodiscard]] bool private_mounts_add(PrivateMounts *mounts, const char *path, bool folder, GError **error);
/* Makes the covers read-only. */
[[nodiscard]] bool private_mounts_seal(PrivateMounts *mounts, GError **error);
void private_mounts_free(PrivateMounts *mounts);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(PrivateMounts, private_mounts_free)
