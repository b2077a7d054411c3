/*
 * Host names and addresses as text. A host can be spelt in many ways, and a rule must hold for all of them,
 * so each is brought to one spelling before it is compared. Pure functions.
 */
#pragma once

#include "base/base.h"

/*
 * One spelling for each host, or NULL for what is none: a name in lower-case ASCII without a final dot, IPv4
 * as four decimal numbers however it was written (mapped into IPv6 too), IPv6 in its short form without
 * brackets.
 */
char *host_canonical(const char *text);
/* The rest take such a spelling. */
[[nodiscard]] bool host_is_address(const char *host);
/* Loopback, link-local, private, or otherwise not on the public Internet. */
[[nodiscard]] bool address_is_private(const char *address);
/* "localhost", and the two addresses that it means. */
[[nodiscard]] bool host_is_localhost(const char *host);
/* HOST:PORT, with brackets where they are needed. Only HOST for port 0. */
char *host_with_port(const char *host, guint port);
/* The reverse, which does not check the host. False when the port is none. */
[[nodiscard]] bool host_split_port(const char *text, char **host, guint *port);
