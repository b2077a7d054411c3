/* How much memory and how many processors a VM gets, from what was asked for, the settings, the policy and
 * the host. */
#pragma once

#include "backend/backend.h"
#include "qemu/machine.h"

/* Sets `memory` and `cpus` of a machine whose `qemu` and `accel` are set. Fails for a size that cannot work.
 */
[[nodiscard]] bool size_choose(Machine *machine, const Limits *asked, const Limits *caps,
                               const Settings *settings, GError **error);
