/* What the files of libberth share, and its callers do not see. */
#pragma once

#include "lib/options.h"
#include "lib/watchdog.h"
#include "state/store.h"

/* workspace.c */

struct _BerthWorkspace {
    GObject parent;
    char *name;
    Channel *lease; /* the keeper stops the workspace when this connection closes */
    GObject *state_watch;
    bool notifies_at_once; /* only libberth itself listens, in the calling thread */
};

/* state.c */

/* Sets `failure`, unless that is NULL, to why a broken workspace is so. */
BerthState state_of(const Store *store, const Status *status, const char **failure);

/* stop.c */

/* A pidfd of whoever listens on the workspace's socket, or -1. */
int keeper_open_pidfd(const Store *store);

/* signals.c */

void add_notice_signal(gpointer class);
/* `source` is a workspace or a host. */
void notify(gpointer source, BerthNotice kind, const char *format, ...) G_GNUC_PRINTF(3, 4);
/* From now on this thread's notices are emitted in `context`. */
void notify_in_context(GMainContext *context);

/* async.c */

/* `call` holds the arguments, and gets the results. */
typedef void (*AsyncFunc)(gpointer self, gpointer call, GCancellable *cancellable, GError **error);
void async_start(gpointer self, AsyncFunc run, gpointer call, GDestroyNotify free_call,
                 GCancellable *cancellable, GAsyncReadyCallback callback, gpointer user_data);
/* The `call`, which `result` still owns, or NULL if it failed. */
gpointer async_finish(GAsyncResult *result, GError **error);

/* threads.c */

/* Runs a thread that nobody joins, and that leaves every signal to the caller's own threads. */
[[nodiscard]] bool start_background_thread(const char *name, GThreadFunc function, gpointer data,
                                           GError **error);

/* debug-relay.c */

/* The socket on which keepers send their debug lines, or -1 if none are wanted. It is never closed. */
int debug_relay_socket(void);
/* Logs the lines that have arrived, so that none is lost when the caller exits. */
void debug_relay_flush(void);

/* launch.c */

OpenRequest *open_request_new(OpenMode mode, const char *name, const Spec *spec);
/* Starts a keeper or takes over a spare, and queues `request` for it unless that is NULL. */
Channel *keeper_spawn(const OpenRequest *request, GCancellable *cancellable, GError **error);
/*
 * Connects to the workspace's keeper. When there is none it starts one in `mode`, as `asked` (which may be
 * NULL) says, and sets `started` unless that is NULL.
 */
Channel *keeper_connect(BerthWorkspace *workspace, OpenMode mode, const BerthOptions *asked, bool *started,
                        GCancellable *cancellable, GError **error);
/* The same for a command, whose timeout also ends the wait for a silent keeper. */
Channel *keeper_connect_for_command(BerthWorkspace *workspace, Watchdog *watchdog, GCancellable *cancellable,
                                    GError **error);

/* connection.c */

#define KEEPER_ENDED_MESSAGE "the workspace's keeper has ended; try again"
#define KEEPER_SILENT_MESSAGE "the workspace's keeper does not answer"
#define KEEPER_SILENT_REMEDY "; 'berth stop' ends it"

/* Takes a connection to a keeper's socket, and queues what every client says first. */
Channel *keeper_greet(int fd);
/* Sends as much of what is queued as the keeper takes now. */
void keeper_flush(Channel *channel);
/* Whether `message` was a notice, which is then emitted. */
[[nodiscard]] bool keeper_relay_notice(BerthWorkspace *workspace, const Message *message);
/*
 * Sleeps until the channel takes more of what is queued, or with `reading` has something; until `timer` (or
 * -1) expires; or until the call is cancelled, which is an error.
 */
[[nodiscard]] bool keeper_poll(const Channel *channel, bool reading, int timer, GCancellable *cancellable,
                               GError **error);
/* The next message, if a whole one has arrived. False with no error means that none has. */
[[nodiscard]] bool keeper_next(Channel *channel, Message *message, GError **error);
/*
 * Sends what is queued, and waits for a message that is no notice. MSG_ERROR becomes the error, and so does a
 * keeper that `watchdog` (or NULL) finds silent.
 */
[[nodiscard]] bool keeper_receive(BerthWorkspace *workspace, Channel *channel, Message *answer,
                                  Watchdog *watchdog, GCancellable *cancellable, GError **error);
/* The same, where only success matters. */
[[nodiscard]] bool keeper_await(BerthWorkspace *workspace, Channel *channel, Watchdog *watchdog,
                                GCancellable *cancellable, GError **error);
/* Sends what is queued and this request, and waits for success. Sinks `body`. */
[[nodiscard]] bool keeper_call(BerthWorkspace *workspace, Channel *channel, MessageType type, GVariant *body,
                               GCancellable *cancellable, GError **error);

/* process.c */

struct _BerthProcess {
    GObject parent;
    BerthWorkspace *workspace;
    int fds[3];
    GObject *streams[3];
    GSource *watch;

    GMutex lock; /* for all that follows. Nothing waits while holding it. */
    Channel *channel;
    Watchdog *watchdog;
    _Atomic bool over; /* the members below no longer change */
    bool abandoned;
    int status;
    ExitFlags flags;
    GError *failure;
};

/* Takes the channel and the watchdog, and sends the command. */
BerthProcess *process_start(BerthWorkspace *workspace, Channel *channel, Watchdog *watchdog,
                            const Command *command, GCancellable *cancellable, GError **error);
/*
 * Takes in what the keeper has said, without waiting, and returns whether the command is over. Call it
 * whenever the channel or the watchdog's timer can be read.
 */
[[nodiscard]] bool process_advance(BerthProcess *process);
/* Has "exited" emitted in the thread-default main context. */
void process_watch(BerthProcess *process);
