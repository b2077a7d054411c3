/* `berth mcp`: the Model Context Protocol on stdio. The main thread reads, and each tool call has a thread.
 */
#pragma once

#include "berth.h"
#include "json/message.h"

#define MAX_TEXT_SIZE ((gsize)64 * 1024)
#define MAX_TEXT "64K"

typedef struct Peer Peer;

/* The one workspace, which is made when it is first needed. */
typedef struct {
    BerthWorkspace *handle;
    BerthOptions *options; /* NULL for a workspace that exists by itself */
    GMutex lock;
    bool ready;
    _Atomic bool has_timeout, lacks_bash;

    GHashTable *reported; /* ids of the requests that the model has been told to wait for */
} Place;

typedef struct {
    Peer *peer;
    Place *place;
    JsonObject *arguments;
    GCancellable *cancellable;
    GString *content; /* the items of the result */
    GString *remarks; /* of berth's own, for its last item */
    char request[16]; /* the id of the one that waits */
    bool failed;
} ToolCall;

/* server.c */

/* Returns when the client has gone. */
void mcp_serve(Place *place);

typedef enum {
    ANSWER_NONE, /* the client cannot ask, or has not */
    ANSWER_YES,
    ANSWER_NO,
} Answer;

/* Puts a question to the client's user, and waits. */
Answer peer_elicit(Peer *peer, const char *question, GCancellable *cancellable);

/* catalogue.c */

void catalogue_append(GString *json);
[[nodiscard]] bool catalogue_has(const char *tool);
[[nodiscard]] bool catalogue_check(const char *tool, JsonObject *arguments, GError **error);

/* tools.c */

[[nodiscard]] bool place_prepare(Place *place, GCancellable *cancellable, GError **error);
void tool_call(const char *tool, ToolCall *call);

/* approval.c */

/* Tries something that may need a person's approval. False with BERTH_ERROR_PENDING has it tried again after
 * that. */
typedef bool (*Attempt)(BerthWorkspace *workspace, gpointer data, GError **error);
[[nodiscard]] bool attempt_with_approval(ToolCall *call, Attempt attempt, gpointer data, GError **error);
