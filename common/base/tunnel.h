/*
 * Joins two connections in the thread's main context. Each direction passes on the bytes, and then the way in
 * which they ended: an orderly end as one, and a reset as a reset (see socket-end.h).
 *
 * Except for tunnel_start(), these borrow their sockets. `done` may be NULL, and may be called before they
 * return.
 */
#pragma once

#include "base/socket-end.h"
#include "base/tcp.h"

/* Both directions. Takes the sockets. */
void tunnel_start(int one, int other);
/* One direction. The caller sees to the other. */
void tunnel_start_one_way(int from, int to, GDestroyNotify done, gpointer data);

/* The ends of a direction, for a caller that has copied its bytes by itself. */

/* Resets `to` once its peer has received what was written. */
void tunnel_reset(int to, GDestroyNotify done, gpointer data);
/*
 * For when the bytes of `from` have nowhere to go. Resetting it at once would lose what the other direction
 * has yet to deliver, and not reading it could block its peer for ever. So they are dropped, and it is reset
 * when the other direction has delivered its end.
 */
void tunnel_discard(int from, GDestroyNotify done, gpointer data);
