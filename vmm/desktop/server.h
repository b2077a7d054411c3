/* The state that the parts of `berth serve` share, and one request on its way through them. */
#pragma once

#include "berth.h"
#include "json/message.h"
#include "json/writer.h"

typedef struct Connections Connections;
typedef struct Connection Connection;
typedef struct Processes Processes;
typedef struct Process Process;
typedef struct Session Session;

typedef struct {
    BerthOptions *options; /* from the command line */
    GThreadPool *pool;

    /* Only the main loop uses these. */
    Connections *connections;
    Processes *processes;
    GCancellable *stopping; /* of all that was asked for before the next stopVM */
    bool running, connected, logs_calls;

    GMutex lock;          /* of the rest, and of every session's `live` */
    GHashTable *sessions; /* by name */
    char *cli;            /* the app's own agent, as a path without its first slash; or nullptr */
    char *probe_host;     /* a rule for the allowlist; or nullptr */
} Server;

typedef struct Request Request;
/* `error` is never nullptr. */
typedef bool (*RequestStep)(Request *request, GError **error);

struct Request {
    Server *server;
    Connection *connection;
    JsonNode *message;  /* owns `params` */
    JsonObject *params; /* or nullptr */
    JsonObject *result;
    GError *error;
    GCancellable *cancellable;
    RequestStep work;                      /* in a thread; or nullptr */
    void (*after_reply)(Request *request); /* in the main loop; or nullptr */
    Process *process;                      /* a reference; or nullptr */
};

/* Prints a line on stderr, which the app keeps in its log. It must hold no token and no variable's value. */
void server_log(const char *subject, const char *text);
