/* Turns a process of the agent into one that may run commands: the user's ids, no capabilities, and filters.
 */
#pragma once

#include "wire/protocol.h"

/* Holds for this process and all that it starts. After a failure it must run nothing. */
[[nodiscard]] bool confine(const Setup *setup, bool as_root, GError **error);
