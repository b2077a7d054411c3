/*
 * `berth serve`: the protocol of Claude Desktop's Cowork helper. The main loop has the connections and the
 * streams of processes. A call that can wait runs in a thread, where it holds up only its own session.
 */
#pragma once

#include "base/watch.h"
#include "berth.h"
#include "json/message.h"

#define MAX_FRAME_SIZE ((gsize)10 * 1024 * 1024)
#define SESSION_PREFIX "cowork-"
#define CLI_INSIDE "/usr/local/bin/claude"

typedef struct Connection Connection;
typedef struct Session Session;
typedef struct Process Process;

typedef struct {
    BerthOptions *options;
    GThreadPool *pool;
    GMutex lock;            /* of the members up to the next gap, and of every session's `live` */
    GHashTable *sessions;   /* by name */
    GCancellable *stopping; /* of all that was asked for before the next stopVM */
    char *cli, *probe_host;

    GPtrArray *connections;
    GQueue unheard; /* events, while nobody subscribes */
    gsize unheard_size;
    bool congested;
    guint stall_timer;
    GHashTable *processes; /* by id */
    GQueue finished;       /* their ids, oldest first */
    bool running, connected, debugging;
} Server;

/* A call, from its frame to its reply. */
typedef struct Request Request;
typedef bool (*Step)(Request *request, GError **error);

struct Request {
    Server *server;
    Connection *connection;
    char *id; /* as JSON, or NULL */
    JsonNode *message;
    JsonObject *params;
    GString *result;
    GCancellable *cancellable;
    GError *error;
    Step work;                      /* in a thread */
    void (*then)(Request *request); /* in the main loop, after the reply */
    Process *process;
};

/* listener.c */

/* Returns on SIGTERM, SIGINT or SIGHUP. `socket` is NULL for the path that the app uses. */
[[nodiscard]] bool desktop_serve(const char *socket, BerthOptions *options, bool with_parent, GError **error);

/* connection.c */

void connection_accept(Server *server, int fd);
void connection_close(Connection *connection);
void connection_subscribe(Connection *connection);
/* Sends the reply, from the main loop, and frees the request. */
void request_finish(Request *request);
/* Takes the event, for every subscriber or else for the next. */
void server_emit(Server *server, GString *event);
/* Takes the event. */
void connection_emit(Connection *connection, GString *event);

/* methods.c */

void request_serve(Request *request, const char *method);
void request_work(gpointer request, gpointer unused);
void server_log(const char *subject, const char *text);

/* spawn.c */

/* The rule that allows the host of the URL in a member, or NULL. */
char *endpoint_rule(JsonObject *object, const char *key);
[[nodiscard]] bool spawn_begin(Request *request, GError **error);
[[nodiscard]] bool mount_path_begin(Request *request, GError **error);

/* process.c: in the main loop. Counted with g_atomic_rc_box_acquire() and process_release(). */

struct Process {
    Server *server;
    char *id;
    Session *session;
    GHashTable *wanted; /* the mounts that it was given, by target; under the session's `busy` */

    BerthProcess *handle; /* NULL until it has started, and after its end */
    int fds[3];
    Watch *watches[3];
    GString *partial[3]; /* the start of a character that a read has split */
    GQueue input;
    gsize input_size, input_sent;
    int early_signal;
    bool started, exited, over;
    int status;
    GError *failure;
};

Process *process_new(Server *server, const char *id, Session *session);
void process_release(gpointer process);
/* Once the reply to its spawn is out. Without a handle it never ran, and is forgotten. */
void process_attach(Process *process);
/* Takes `data`. */
[[nodiscard]] bool process_write(Process *process, GBytes *data, GError **error);
void process_signal(Process *process, int number);
/* Stops reading output while `server->congested`, and goes on when not. */
void processes_pace(Server *server);

/* session.c: these wait, and all but the first need the session's `busy`. */

typedef struct {
    char *source;
    BerthMode mode;
    guint64 inode;
} Mount;

struct Session {
    Server *server;
    char *name, *home;
    BerthWorkspace *workspace;
    GPtrArray *live; /* its processes, from their spawn to their exit */
    GMutex busy;
    char *home_on_host;  /* NULL until the workspace is known */
    GHashTable *mounted; /* by target */
    char *hosts;
    GCancellable *started_under;
    bool running; /* since `mounted` and `hosts` were last learnt */
};

/* Sessions last as long as the server. */
Session *session_get(Server *server, const char *name, GError **error);

/* Those that have a workspace, also from earlier runs of the server. */
GPtrArray *sessions_stored(Server *server);
/* Learns what the workspace has. With `create` it makes one where there is none. */
[[nodiscard]] bool session_open(Session *session, bool create, GCancellable *cancellable, GError **error);
[[nodiscard]] bool session_start(Session *session, GCancellable *cancellable, GError **error);
/* The live processes, with a reference to each, except `other_than`. */
GPtrArray *session_processes(Session *session, const Process *other_than);

/* mounts.c */

GHashTable *mounts_new(void);
Mount *mount_new(const char *source, BerthMode mode);
void mount_free(gpointer data);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Mount, mount_free)
/* From the client's form of a mount. Makes a writable one's folder. */
Mount *mount_parse(const char *subpath, const char *mode, GError **error);
char *mount_target(const Session *session, const char *name, GError **error);
[[nodiscard]] bool session_mount(Session *session, const char *target, const Mount *mount, bool force,
                                 GCancellable *cancellable, GError **error);
/* Gives the session what the process wants, and takes from `options` whatever else it has. Drops from
 * `wanted` what fails. */
[[nodiscard]] bool session_arrange(Session *session, Process *process, BerthOptions *options,
                                   GCancellable *cancellable, GError **error);

/* A stopped workspace does not start with a share whose folder is gone. */
void session_drop_missing(Session *session, GCancellable *cancellable);

/* disk.c */

[[nodiscard]] bool disk_report(Request *request, GError **error);
[[nodiscard]] bool disk_delete(Request *request, GError **error);
[[nodiscard]] bool disk_prune(Request *request, GError **error);
