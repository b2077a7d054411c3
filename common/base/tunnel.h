/* Two pumps that join two sockets, in the thread's main context. */
#pragma once

#include "base/base.h"

/* Takes both sockets. */
void tunnel_start(int one, int other);
/* One direction of that, which borrows the sockets. `done`, which may be NULL, is called when it has ended.
 */
void tunnel_start_one_way(int from, int to, GDestroyNotify done, gpointer data);

/* TCP on an IPv4 or IPv6 address in text. Small writes are not delayed: whoever made them has done any
 * gathering. These return -1 with errno set. */
int tcp_listen(const char *address, guint port);
/* Blocks, which on loopback is only for a moment. A `mark` other than 0 needs CAP_NET_ADMIN. */
int tcp_connect(const char *address, guint port, int mark);
/* So that the peer sees a failure, not an orderly end. */
void tcp_reset_on_close(int fd);
