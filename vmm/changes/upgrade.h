/*
 * Up to version 0.1.0 a review share's folder held no baseline. It had an empty file whose mtime was the
 * moment that the share started, and a list of the paths that had been applied.
 */
#pragma once

#include "changes/change.h"

/* Makes the set's baseline from those two, if they are there, and removes them. */
[[nodiscard]] bool upgrade_baseline(ChangeSet *set, GError **error);
