/*
 * Gets a request for more access before a person: through the client where it can ask, else through
 * `berth approve`. The keeper holds the request, and lets an approval serve only the very same call, once.
 */
#pragma once

#include "mcp/tool-call.h"

Approvals *approvals_new(Elicitations *elicitations);
void approvals_free(Approvals *approvals);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Approvals, approvals_free)

/* Tries something that may need an approval. It fails with BERTH_ERROR_PENDING while it has none. */
typedef bool (*Attempt)(BerthWorkspace *workspace, gpointer data, GError **error);

/*
 * Runs `attempt`, and again once a person has decided. When a stateless client is to ask, it fails and sets
 * `call->input_required`. `workspace` must be the call's own handle.
 */
[[nodiscard]] bool attempt_with_approval(ToolCall *call, BerthWorkspace *workspace, Attempt attempt,
                                         gpointer data, GError **error);
