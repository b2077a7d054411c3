/*
 * Lets a connection to a forwarded port fail as it would on the host, when the host's service is down.
 *
 * A listening socket completes the handshake by itself, and `nc -z` would then take the service for up. So
 * the listener drops each SYN, and the doorman, which sees it on a raw socket, asks the host. It then sends
 * the SYN again with a mark that the listener accepts, or answers it with a reset.
 */
#pragma once

#include "guest-agent/agent.h"

typedef struct Doorman Doorman;
/* The host that a port of the loopback stands for, or NULL. */
typedef const char *(*ForwardedHostFunc)(const char *address, guint port, gpointer data);

/* In the current network namespace. NULL where the kernel has no raw sockets of the family. */
Doorman *doorman_new(int family, Link *host, guint scope, ForwardedHostFunc host_of, gpointer data);
void doorman_free(Doorman *doorman);
/* From now on the listening socket takes only what a doorman lets in. */
[[nodiscard]] bool doorman_guard(int listener);
/* The host's answer to a MSG_PROBE. */
void doorman_take_answer(guint32 id, bool is_open);
