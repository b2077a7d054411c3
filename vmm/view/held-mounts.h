/*
 * The overlays of one share's MASK_HOLDs. An overlay goes on showing names that the host has replaced under
 * it, so it is mounted again whenever its mask's generation changes.
 */
#pragma once

#include "view/layout.h"

typedef struct HeldMounts HeldMounts;

HeldMounts *held_mounts_new(void);
void held_mounts_free(HeldMounts *mounts);

/* In these, `root` is the share's assembled mount. */

/* Unmounts those that are not among `masks` as they are now. */
void held_mounts_prune(HeldMounts *mounts, int root, const GPtrArray *masks);
[[nodiscard]] bool held_mounts_has(const HeldMounts *mounts, const Mask *mask);
/* If this fails, the folder stays as it is. `source` is the share's. */
void held_mounts_add(HeldMounts *mounts, int root, const char *source, const Mask *mask);
