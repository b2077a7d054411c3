/*
 * Mounts the host's programs that a command needs beyond the system folders: software from /opt, and ripgrep
 * for the file tools that search. Each is mounted when the first command needs it, and stays.
 */
#pragma once

#include "keeper/sandbox.h"

typedef struct HostTools HostTools;

HostTools *host_tools_new(Sandbox *sandbox);
void host_tools_free(HostTools *tools);
/* Mounts what the command needs, and names that in it. `spec` is not used after this returns. */
void host_tools_provide(HostTools *tools, const Spec *spec, Command *command, Callback done);
