/* Finds out whether a service on the host's loopback is up. */
#pragma once

#include "base/base.h"

/* `host` is "localhost" or an address. A service that is up sees no connection for this. */
[[nodiscard]] bool host_port_is_open(const char *host, guint port);
