/* The folders and links of the host's /opt that the sandbox has. */
#pragma once

#include "guest-agent/root.h"

typedef struct MountedSoftware MountedSoftware;

MountedSoftware *mounted_software_new(Root *root);
/* Adds each Software that is missing or has changed. What is no longer wanted stays. */
[[nodiscard]] bool mounted_software_update(MountedSoftware *mounted, const GPtrArray *wanted, GError **error);
