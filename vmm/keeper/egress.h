/*
 * The keeper's side of outgoing connections. It holds the allowlist of each scope, answers the agent's
 * lookups, and passes each connection to berth-proxy, which it starts when the first one comes. The proxy's
 * verdicts go to the audit log.
 */
#pragma once

#include "keeper/agent.h"
#include "keeper/audit-log.h"

typedef struct Egress Egress;
/* Gets the sentence that tells a command of `scope` what was refused, and how to allow it. */
typedef void (*RefusalFunc)(guint scope, const char *text, gpointer data);

Egress *egress_new(Agent *agent, const AuditLog *audit);
/* Ends the proxy and its connections. No other is started, because the agent must be closed by now. */
void egress_close(Egress *egress);
void egress_free(Egress *egress);
void egress_on_refusal(Egress *egress, RefusalFunc refused, gpointer data);

/*
 * Sets the workspace's own allowlist. When `done` is run, the connections that it forbids are closed and the
 * agent has its routes. Only one such call may be under way.
 */
void egress_set_hosts(Egress *egress, const GPtrArray *rules, Client *to_warn, Callback done);
/* Sets the rules of the command's scope, if it has one, and gives it its routes and proxy variables. */
void egress_admit(Egress *egress, Command *command, GPtrArray *variables);
void egress_end_scope(Egress *egress, guint scope);

/*
 * Asks the proxy for the verdicts so far and, if the scope's processes have `ended`, to pass on all that they
 * sent. Returns a ticket for egress_is_drained().
 */
guint egress_drain(Egress *egress, guint scope, bool ended);
[[nodiscard]] bool egress_is_drained(const Egress *egress, guint ticket);
