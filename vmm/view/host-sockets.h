/*
 * Asks the kernel which files the Unix sockets of the keeper's network namespace are bound to. A sandbox has
 * a namespace of its own, so none of these is a workspace's.
 */
#pragma once

#include "base/base.h"

/* False also where the kernel does not tell. */
[[nodiscard]] bool host_socket_is_bound_to(const char *path);
