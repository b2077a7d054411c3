/*
 * Keeps virtiofsd from running out of descriptors. A guest caches every file that it has seen in the system
 * folders, and virtiofsd holds a descriptor for each until the guest forgets it. So while commands run, the
 * agent counts the kernel's unused directory entries, and drops them when they reach half of virtiofsd's
 * limit.
 */
#pragma once

#include "base/base.h"

/* `descriptors` is virtiofsd's limit. Call while the kernel's own /proc is mounted. */
[[nodiscard]] bool inodes_limit(guint descriptors, GError **error);
/* Keeps to that limit, if there is one, until `is_idle` says that nothing runs. */
void inodes_watch(bool (*is_idle)(gpointer), gpointer data);
