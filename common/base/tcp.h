/* TCP sockets on loopback. An address is IPv4 or IPv6 in text. */
#pragma once

#include "base/base.h"

/* Both return -1 with errno set. Small writes are not delayed: whoever made them has done any gathering. */
int tcp_listen(const char *address, guint port);
/* Blocks, which on loopback is only for a moment. A `mark` other than 0 needs CAP_NET_ADMIN. */
int tcp_connect(const char *address, guint port, int mark);
