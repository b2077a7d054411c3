/* Builds the root folder of a sandbox from the view, once, before there is any share or command. */
#pragma once

#include "base/mounts.h"
#include "wire/protocol.h"

/* Always empty and read-only, to cover other folders with. */
#define EMPTY_FOLDER "/run/empty"

/* Call after scratch_mount(). Makes it this process's root, and fills in `skeleton` for it. */
[[nodiscard]] bool root_set_up(const Setup *setup, Skeleton *skeleton, GError **error);
