/*
 * The requests that wait for a person, and the approvals that have not been used yet. A request holds a
 * command as its caller sent it, and the paths that it asks for as they were then. An approval serves exactly
 * that command, once. Only the keeper's memory counts: the files in the store are there for `berth grants` to
 * show.
 */
#pragma once

#include "keeper/grants.h"

typedef struct Approvals Approvals;

/* Removes the requests that an earlier keeper has left. `timeout_ms` is the user's setting, or 0. */
Approvals *approvals_new(Shares *shares, const Store *store, const AuditLog *audit, guint64 timeout_ms,
                         GError **error);
void approvals_free(Approvals *approvals);

/* Unless this fails, the client is answered when the request is decided or expires. */
[[nodiscard]] bool approvals_ask(Approvals *approvals, Client *client, Command *command, GError **error);
[[nodiscard]] bool approvals_decide(Approvals *approvals, const char *id, bool approve, GError **error);
/* Withdraws the client's requests, except those that it did not wait for. */
void approvals_lose_client(Approvals *approvals, const Client *client);

[[nodiscard]] bool approval_is_needed(const Command *command);
/*
 * Uses up the client's approval of this command, and gives the command the directory that was shown.
 * `approvals` is NULL for a throwaway workspace, which has none.
 */
Grants *approvals_redeem(Approvals *approvals, const Client *client, Command *command, GError **error);
