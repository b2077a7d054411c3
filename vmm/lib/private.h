#pragma once

#include "wire/channel.h"
#include "workspace/store.h"

/* options.c */

struct _BerthOptions {
    GObject parent;
    Spec *spec; /* its paths to hide, protect and unprotect are as they were typed */
    Command *command;
    Spec *from_presets; /* shares that yield to the caller's own, and paths that need not exist */
    GPtrArray *caches;  /* shares whose source is only a name */
    GPtrArray *presets; /* those applied so far */
    gboolean in_preset;
    gboolean timings;
};

Share *share_parse(const char *text, GError **error);
/* The path inside that DST stands for. */
char *target_parse(const char *text, GError **error);

/* presets.c */

gboolean preset_apply(BerthOptions *options, const char *name, GError **error);

/* definition.c */

/* The definition of a new workspace, with the defaults filled in. */
Spec *definition_build(BerthWorkspace *workspace, const BerthOptions *options, GError **error);

/* workspace.c */

struct _BerthWorkspace {
    GObject parent;
    char *name;
    BerthNoticeFunc notice;
    gpointer notice_data;
};

void workspace_notify(BerthWorkspace *workspace, BerthNotice kind, const char *format, ...)
    G_GNUC_PRINTF(3, 4);

/* connection.c */

/* Starts a keeper, and queues `opening` for it unless that is NULL. */
Channel *keeper_spawn(const Opening *opening, GError **error);
/*
 * Connects to the workspace's keeper. When there is none it starts one in `mode`, with the backend and
 * accelerator of `asked` (which may be NULL), and sets `started` unless that is NULL.
 */
Channel *keeper_connect(BerthWorkspace *workspace, OpenMode mode, const Spec *asked, gboolean *started,
                        GCancellable *cancellable, GError **error);
/* The next message that is no notice. MSG_ERROR becomes the error. */
gboolean keeper_receive(BerthWorkspace *workspace, Channel *channel, Message *answer,
                        GCancellable *cancellable, GError **error);
/* Sends what is queued and this request, and waits for success. Sinks `body`. */
gboolean keeper_call(BerthWorkspace *workspace, Channel *channel, MessageType type, GVariant *body,
                     GCancellable *cancellable, GError **error);
/* Sends what is queued, and waits for success. */
gboolean keeper_await(BerthWorkspace *workspace, Channel *channel, GCancellable *cancellable, GError **error);
Opening *opening_new(OpenMode mode, const char *name, const Spec *spec);

/* process.c */

/* Takes the channel. */
BerthProcess *process_start(BerthWorkspace *workspace, Channel *channel, const Command *settings,
                            const char *const *argv, GError **error);
