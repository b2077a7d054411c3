/*
 * A workspace's network: its outgoing connections (egress.h), its published ports (ingress.h), and the
 * draining of both.
 *
 * A kernel goes on sending what a program wrote before it exited. Here those bytes may still be in the
 * sandbox or the proxy, so whatever would end them waits for them first. An exit also waits for the proxy's
 * verdicts, so that a command which failed can be told what was refused.
 */
#pragma once

#include "keeper/egress.h"

typedef struct Network Network;

/* Binds the published ports, so that one which is taken is found before anything boots. */
Network *network_new(const Spec *definition, const AuditLog *audit, GError **error);
void network_free(Network *network);

/* Starts to serve the agent, with the allowlist `hosts`. */
void network_start(Network *network, Agent *agent, const GPtrArray *hosts, Client *to_warn, Callback done);
/* Starts to accept connections, once the sandbox is ready for them. */
void network_open_ports(Network *network);
/* Ends the proxy, and gives up every drain. The agent must be closed by now. */
void network_close(Network *network);
/* NULL before network_start(). */
Egress *network_egress(const Network *network);

/*
 * Waits for the scope's verdicts and, if its processes have `ended`, for the bytes that they sent. It fails
 * when that takes longer than `patience_s`.
 */
void network_drain(Network *network, guint scope, bool ended, guint patience_s, Callback done);
/* Ends the drain whose callback has this `data` now. */
void network_give_up_drain(Network *network, gconstpointer data);
/* Drains everything, briefly, after the sandbox has shut down. This never fails. */
void network_drain_all(Network *network, Callback done);
