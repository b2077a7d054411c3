/* The tool calls that are under way. Each runs in a thread of a pool; these functions are for the main
 * thread. */
#pragma once

#include "mcp/tool-call.h"

typedef struct Calls Calls;

Calls *calls_new(Output *output, LazyWorkspace *workspace, Elicitations *elicitations);
/* Cancels what is left, and waits for the threads. */
void calls_free(Calls *calls);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Calls, calls_free)

/* Queues a `tools/call`, or adds to `responses` why it is refused. */
void calls_add(Calls *calls, Responses *responses, JsonNode *id, JsonObject *params,
               const ClientInfo *client);
/*
 * Starts the queued calls. The message that they came in must have been freed: they hold parts of it, and
 * json-glib's reference counts are not atomic.
 */
void calls_start(Calls *calls);
/* A cancelled call's command is killed, and the call gets no response. An unknown id is ignored. */
void calls_cancel(Calls *calls, JsonNode *id);
[[nodiscard]] bool calls_are_running(Calls *calls);
/* Sends the progress notifications that are due. Returns the milliseconds until the next, or -1 for never. */
int calls_send_progress(Calls *calls);
