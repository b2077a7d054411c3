/*
 * What the agent does only as the init of a VM. It turns a bare kernel into what bubblewrap hands over on the
 * other backend: a mounted view, /proc, and a channel to the host. Each stage is announced on the console, so
 * that the host can say where a boot failed.
 */
#pragma once

#include "wire/protocol.h"

/* Loads drivers, mounts the view, and returns the authenticated channel to the host, or -1. */
int guest_boot(GError **error);
/* Loads a group of the image's drivers. Outside a guest it does nothing, since the kernel loads its own. */
[[nodiscard]] bool guest_load_modules(const char *group, GError **error);
/* Sets the host name and the limits. Call while the kernel's own /proc is mounted. */
[[nodiscard]] bool guest_configure(const Setup *setup, GError **error);
/* `host_time` is in microseconds since 1970. */
void guest_set_clock(gint64 host_time);
