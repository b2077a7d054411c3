/* Asks the host's package manager (dpkg, pacman or rpm) which contents its packages have shipped. */
#pragma once

#include "base/base.h"

/* Files and folders below the root, one of which changes whenever a package does. NULL-terminated. */
extern const char *const package_databases[];

/*
 * `digests` is a set of MD5 and SHA-256 digests in hexadecimal. Removes each that is the digest of a file in
 * an installed package. `root` is "" for the host.
 */
void packages_remove_shipped(const char *root, GHashTable *digests);
