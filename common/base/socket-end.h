/*
 * How a connection ends: in order, or by a reset. A reader must be able to tell them apart, or it takes a
 * download that was cut off for a whole one. Whatever is not expressly ended in order counts as reset, so
 * that a process which dies never vouches for its data.
 *
 * These work on TCP, and on the Unix socket pairs that stand in on the host for a guest's TCP connections. A
 * Unix socket has no reset. There an orderly end is marked by giving the socket a name just before the
 * shutdown, which its peer sees with getpeername().
 *
 * All of the state is in the kernel, so threads and processes that share a socket need not tell each other.
 */
#pragma once

#include "base/base.h"

/* Whether `fd` is a TCP socket, or a Unix stream that is connected and so can never reach anything else. */
[[nodiscard]] bool socket_is_connection(int fd);

/* From now until socket_finish(), closing the socket resets it, also when the process is killed. */
void tcp_reset_on_close(int fd);
[[nodiscard]] bool tcp_resets_on_close(int fd);

/* Ends the writing direction in order, after what has been written. */
void socket_finish(int fd);
/* Resets the connection now, for every descriptor of it. What the peer has not yet received is lost. */
void socket_reset(int fd);

/* Whether reading has come to its end, and that end is not an orderly one. */
[[nodiscard]] bool socket_was_reset(int fd);
/* Whether a reset would now lose bytes that were written. */
[[nodiscard]] bool socket_has_undelivered_bytes(int fd);
/* Whether the peer has received the end that socket_finish() sent. */
[[nodiscard]] bool socket_has_delivered_end(int fd);
