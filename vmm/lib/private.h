#pragma once

#include "lib/berth.h"
#include "state/store.h"
#include "wire/channel.h"

/* options.c */

struct _BerthOptions {
    GObject parent;
    Spec *spec; /* its paths to hide, protect and unprotect are as they were typed */
    Command *command;
    Spec *from_presets; /* shares that yield to the caller's own, and paths that need not exist */
    GPtrArray *caches;  /* shares whose source is only a name */
    GPtrArray *presets; /* those applied so far */
    bool in_preset;
    bool timings, leased, temporary, no_default_share;
    bool cold; /* for the doctor, who must see a real boot */
};

/* A new reference to `options`, or for NULL to empty ones. */
BerthOptions *options_or_empty(BerthOptions *options);

/* share-text.c */

char *resolve_host_path(const char *text);
Share *share_parse(const char *text, GError **error);
Share *share_resolve(const char *source, const char *target, ShareMode mode, GError **error);
/* The path inside that DST stands for. */
char *target_parse(const char *text, GError **error);

/* presets.c */

[[nodiscard]] bool preset_apply(BerthOptions *options, const char *name, GError **error);

/* definition.c */

/* The definition of a new workspace, with the defaults filled in. */
Spec *definition_build(BerthWorkspace *workspace, const BerthOptions *options, GError **error);

/* workspace.c */

struct _BerthWorkspace {
    GObject parent;
    char *name;
    Channel *lease; /* whose closing stops the workspace */
    GObject *state_watch;
    bool notifies_at_once; /* only libberth itself listens, in the calling thread */
};

/* state.c */

/* Sets `failure`, unless that is NULL, to why a broken workspace is so. */
BerthState state_of(const Store *store, const Status *status, const char **failure);

/* signals.c */

void add_notice_signal(gpointer class);
/* `source` is a workspace or a host. */
void notify(gpointer source, BerthNotice kind, const char *format, ...) G_GNUC_PRINTF(3, 4);
/* From now on this thread's notices are emitted in `context`. */
void notify_in_context(GMainContext *context);

/* connection.c */

/* Starts a keeper or takes over a spare, and sends it `request` unless that is NULL. */
Channel *keeper_spawn(const OpenRequest *request, GError **error);
/* Whether `message` was a notice, which is then emitted. */
[[nodiscard]] bool keeper_relay_notice(BerthWorkspace *workspace, const Message *message);
#define KEEPER_ENDED_MESSAGE "the workspace's keeper has ended; try again"
/* Takes a connection to a keeper's socket. */
Channel *keeper_greet(int fd);
/*
 * Connects to the workspace's keeper. When there is none it starts one in `mode`, as `asked` (which may be
 * NULL) says, and sets `started` unless that is NULL.
 */
Channel *keeper_connect(BerthWorkspace *workspace, OpenMode mode, const BerthOptions *asked, bool *started,
                        GCancellable *cancellable, GError **error);
/* The next message that is no notice. MSG_ERROR becomes the error. */
[[nodiscard]] bool keeper_receive(BerthWorkspace *workspace, Channel *channel, Message *answer,
                                  GCancellable *cancellable, GError **error);
/* Sends what is queued and this request, and waits for success. Sinks `body`. */
[[nodiscard]] bool keeper_call(BerthWorkspace *workspace, Channel *channel, MessageType type, GVariant *body,
                               GCancellable *cancellable, GError **error);
/* Sends what is queued, and waits for success. */
[[nodiscard]] bool keeper_await(BerthWorkspace *workspace, Channel *channel, GCancellable *cancellable,
                                GError **error);
OpenRequest *open_request_new(OpenMode mode, const char *name, const Spec *spec);

/* process.c */

struct _BerthProcess {
    GObject parent;
    BerthWorkspace *workspace;
    Channel *channel;
    GMutex sending, receiving; /* a channel's two directions share nothing */
    int fds[3];
    GObject *streams[3];
    char *program;
    GSource *watch;

    /* Written under `receiving`, and settled once `over` is set. */
    gint over;
    int status;
    ExitFlags flags;
    GError *failure;
};

/* Takes the channel. */
BerthProcess *process_start(BerthWorkspace *workspace, Channel *channel, const Command *command,
                            GError **error);
/* Takes in what the keeper has said, without waiting. Returns whether the command is over. */
[[nodiscard]] bool process_advance(BerthProcess *process);
/* Has "exited" emitted in the thread-default main context. */
void process_watch(BerthProcess *process);
