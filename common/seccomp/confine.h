/*
 * Confines a helper of berth's that is about to read hostile bytes, so that a fault in its parser gives an
 * attacker little. It takes only seccomp, which every supported kernel has and no distribution restricts.
 */
#pragma once

#include "base/base.h"
#include "seccomp/filters.h"

/*
 * Erases the values in the environment, which often has credentials, and puts all threads under `filter` for
 * good. The variables in `kept`, which may be NULL, keep their values, as do those for debugging GLib.
 */
[[nodiscard]] bool confine_helper(const struct sock_fprog *filter, const char *const *kept, GError **error);
