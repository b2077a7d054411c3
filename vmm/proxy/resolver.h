/*
 * Name lookups for a proxy that can open no file and no Unix socket.
 *
 * getaddrinfo() needs both, and which ones depends on the host's NSS modules and can change while berth runs.
 * So it is called in a child, berth-resolver, under the wider resolver_filter. All that the child takes from
 * the proxy is a name of letters, digits and a few signs, with a pipe for the answer.
 */
#pragma once

#include "base/base.h"

/*
 * Forks the child, and makes it GIO's default resolver. Call it before there are threads. If the child ends,
 * the main loop ends this process too, so that the keeper starts both anew.
 */
[[nodiscard]] bool resolver_start(GError **error);
/* The name server's answer for one type of record. Empty or NULL when it has none. */
GBytes *resolver_query(const char *name, guint type);
