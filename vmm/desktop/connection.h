/* The app's connections: frames in and out, and events for those that subscribe. For the main loop. */
#pragma once

#include "desktop/server.h"

constexpr gsize MAX_FRAME_SIZE = (gsize)10 * 1024 * 1024;

typedef struct {
    /* Takes the message, which is an object. connection_reply() and connection_end_request() must follow. */
    void (*on_request)(Connection *connection, JsonNode *message, gpointer data);
    /* While the events are congested, nothing should produce more. */
    void (*on_congestion)(bool congested, gpointer data);
} ConnectionHandlers;

Connections *connections_new(const ConnectionHandlers *handlers, gpointer data);
/* Closes them all. No request may be waiting for its reply. */
void connections_free(Connections *connections);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Connections, connections_free)

/* Takes `fd`. Fails when there are too many. */
[[nodiscard]] bool connections_add(Connections *connections, int fd, GError **error);
/* Sends an event to every subscriber, or keeps it for the next one. */
void connections_emit(Connections *connections, JsonObject *event);
/* The same for an event that is JSON text already. Takes it. */
void connections_emit_json(Connections *connections, GString *event);

/* Answers `message` with `error`, or else with `result`. */
void connection_reply(Connection *connection, JsonNode *message, JsonObject *result, const GError *error);
/* Ends a request after its reply. Until then the connection stays valid, even if it is closed. */
void connection_end_request(Connection *connection);
void connection_subscribe(Connection *connection);
/* Sends an event to this connection alone. */
void connection_emit(Connection *connection, JsonObject *event);

/* An event with its "type". */
JsonObject *event_new(const char *type);
