/* Keeps the copy of the host's /etc in the cache folder, so that a start only checks that it is current. */
#pragma once

#include "base/base.h"

/*
 * Opens a current copy, after making it if need be, or returns -1. The copy is not removed while the
 * descriptor is open. `root` is "" for the host.
 */
int etc_cache_open(const char *root, const char *cache, GError **error);
