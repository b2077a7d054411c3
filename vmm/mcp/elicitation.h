/*
 * Puts a yes-or-no question to the client's user, in both of the ways that MCP has.
 *
 * With a handshake, the server sends an `elicitation/create` request and the tool call waits for the
 * response. A stateless client takes no requests. The call ends with the question and a `requestState` as its
 * result, and the client repeats it with that state and the answer. The state is only a key into a table
 * here. It names the one request for access that was shown, and its first use removes it.
 */
#pragma once

#include "mcp/jsonrpc.h"

#include <gio/gio.h>

typedef enum {
    ANSWER_MISSING,   /* the user has not been asked, or has not answered */
    ANSWER_DISMISSED, /* the question was closed, or the client has no user */
    ANSWER_YES,
    ANSWER_NO,
} Answer;

/* What a repeated call brings along. */
typedef struct {
    char *request_id; /* of the request for access that was shown; nullptr in a first call */
    Answer answer;
} GivenAnswer;

/* How many states may be waiting for their answer. A further one replaces the oldest. */
constexpr guint MAX_OPEN_QUESTIONS = 256;

typedef struct Elicitations Elicitations;

Elicitations *elicitations_new(Output *output);
void elicitations_free(Elicitations *elicitations);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Elicitations, elicitations_free)

/* With a handshake: asks and waits. Fails when the call is cancelled, or five minutes pass. */
[[nodiscard]] bool elicitations_ask(Elicitations *elicitations, const char *question,
                                    GCancellable *cancellable, Answer *answer, GError **error);
/* With a handshake: takes a response of the client. `result` is nullptr for an error. */
void elicitations_take_response(Elicitations *elicitations, JsonNode *id, JsonObject *result);

/* Stateless: the result that asks about one request for access. */
JsonObject *elicitations_require_input(Elicitations *elicitations, const char *request_id,
                                       const char *question);
/* Stateless: reads a call's `requestState` and answer, if it has any. Fails for a state that is not open. */
[[nodiscard]] bool elicitations_redeem(Elicitations *elicitations, JsonObject *params, GivenAnswer *given,
                                       GError **error);
