/* A session of the app: a lasting workspace whose HOME is /sessions/NAME. Any thread may call in. */
#pragma once

#include "desktop/server.h"

/* Where a session sees the app's own agent. */
#define CLI_TARGET "/usr/local/bin/claude"

struct Session {
    Server *server;
    char *name, *home;
    BerthWorkspace *workspace;
    GPtrArray *live; /* its processes, from their spawn to their exit; under the server's lock */

    GMutex busy;                 /* of the rest, and of changes to the workspace */
    char *home_on_host;          /* nullptr until session_open() */
    GHashTable *mounted;         /* of Mount, by target */
    char *hosts;                 /* its allowlist as one string, or nullptr when that is not known */
    GCancellable *started_under; /* the server's `stopping` at the time of the start */
    bool running;                /* ever since `mounted` and `hosts` were last read */
};

/* Sessions last as long as the server. */
[[nodiscard]] Session *session_get(Server *server, const char *name, GError **error);
/* Those that have a workspace, also from earlier runs of the server. */
[[nodiscard]] GPtrArray *sessions_stored(Server *server, GError **error);

void session_add_process(Session *session, Process *process);
void session_remove_process(Session *session, Process *process);
/* The live processes except `other_than`, with a reference to each. */
GPtrArray *session_processes(Session *session, const Process *other_than);

/* These wait, and the caller must hold `busy`. */

/* Reads what the workspace has. With `create` it makes one where there is none. */
[[nodiscard]] bool session_open(Session *session, bool create, GCancellable *cancellable, GError **error);
[[nodiscard]] bool session_start(Session *session, GCancellable *cancellable, GError **error);
/* For stopVM. It leaves a session alone that a later request has started again. */
[[nodiscard]] bool session_stop(Session *session, GError **error);
