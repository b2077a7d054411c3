/*
 * Accepts the connections of a listening socket in the thread's main context.
 *
 * When the process or the system is out of descriptors or memory, accept() fails and leaves the connection in
 * the queue, so the socket stays readable. A listener then stops polling it for a moment, and so neither
 * spins nor loses the connection.
 */
#pragma once

#include "base/base.h"

typedef struct Listener Listener;
/* Takes `fd`, which is blocking and closed on exec. It may free the listener. */
typedef void (*ListenerFunc)(int fd, gpointer data);

/* Takes the listening socket, and starts accepting. */
Listener *listener_new(int fd, ListenerFunc accepted, gpointer data);
/* Closes the socket. */
void listener_free(Listener *listener);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Listener, listener_free)

/* Accepts the connections that are in the queue now, without waiting for the main loop. */
void listener_accept_queued(Listener *listener);
