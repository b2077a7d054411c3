/* The names and addresses that mean this machine on the host, and so mean the sandbox to a command. */
#pragma once

#include "base/base.h"

/* Reads the host's name and /etc/hosts, once. A process calls it before it gives up access to files. */
void this_machine_load(void);
/* `host` is canonical. */
[[nodiscard]] bool host_means_this_machine(const char *host);
