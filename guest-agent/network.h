/*
 * The network of a scope. It has only a loopback device, so nothing can leave by itself. The agent listens
 * there, and hands the connections that it accepts to the host.
 */
#pragma once

#include "guest-agent/agent.h"

/* Stand-in addresses, from the range that is set aside for benchmarks. The first is the sandbox's own. */
constexpr guint32 STAND_IN_NETWORK = 0xc6120000U; /* 198.18.0.0 */
constexpr guint32 STAND_IN_MASK = 0xfffe0000U;
constexpr guint32 OWN_ADDRESS = STAND_IN_NETWORK + 1;
constexpr guint16 REDIRECT_PORT = SANDBOX_PROXY_PORT + 1;
/* On the agent's own connections, which are never redirected. */
constexpr int AGENT_MARK = 1;

/* network.c */

typedef struct Network Network;

/* In the network namespace of the process `member`, or for 0 in the agent's. */
Network *network_new(Link *host, guint scope, pid_t member, GError **error);
void network_free(Network *network);
[[nodiscard]] bool network_route(Network *network, const Routes *routes, GError **error);
/* Hands the host the connections that were made and not yet accepted. */
void network_take_waiting(const Network *network);
/* Answers the request `id` with a connection to a port of the sandbox. `address` may be "" for localhost. */
void network_dial(Network *network, guint32 id, const char *address, guint port);

/* dns.c */

typedef struct Dns Dns;

Dns *dns_new(Link *host, guint scope, GError **error);
void dns_free(Dns *dns);
/* The host's answer to a MSG_LOOK_UP or a MSG_RECORDS. */
void dns_take_answer(const Message *message);
/* The name that an address stands in for, or NULL. */
const char *dns_name_of(const Dns *dns, guint32 address);

/* redirect.c: in the current network namespace. */

[[nodiscard]] bool loopback_up(GError **error);
/* Makes the kernel turn the connections that `routes` names to REDIRECT_PORT. */
[[nodiscard]] bool redirect_apply(const Routes *routes, GError **error);
