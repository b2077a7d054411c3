/*
 * libberth: runs commands against the folders that are granted to them, and nothing else.
 *
 * Every call blocks until it is done. None changes the caller's namespaces or signal handlers, prints, or
 * exits. Paths, arguments and environment values are bytes, in any encoding.
 */
#pragma once

#include <gio/gio.h>

G_BEGIN_DECLS

#define BERTH_ERROR (berth_error_quark())
GQuark berth_error_quark(void);

typedef enum {
    BERTH_ERROR_FAILED,
    BERTH_ERROR_INVALID,   /* an option, a name or a file that the caller gave */
    BERTH_ERROR_NOT_FOUND, /* a workspace, share or path */
    BERTH_ERROR_EXISTS,
    BERTH_ERROR_BUSY,
    BERTH_ERROR_CONFLICT, /* going on would lose changes */
    BERTH_ERROR_POLICY,
    BERTH_ERROR_UNAVAILABLE,   /* the host lacks what the backend needs */
    BERTH_ERROR_NO_NAMESPACES, /* the host refuses user namespaces, which every backend needs */
    BERTH_ERROR_BROKEN,        /* the sandbox or its keeper has ended */
    BERTH_ERROR_PROTOCOL,
    BERTH_ERROR_CANCELLED,
    BERTH_ERROR_COMMAND_NOT_FOUND,
    BERTH_ERROR_NOT_EXECUTABLE,
} BerthError;

/* An error's message is one line. Evidence, such as a console's last lines, follows it, each after this. */
#define BERTH_ERROR_DETAIL "\n  | "

typedef enum {
    BERTH_NOTICE_INFO,
    BERTH_NOTICE_WARNING,
    BERTH_NOTICE_PROGRESS, /* replaces the previous one; "" ends it */
    BERTH_NOTICE_STAGE,    /* "STAGE: N ms", when the option "timings" is set */
    BERTH_NOTICE_STARTED,  /* a command with a terminal is now running; no text */
    BERTH_NOTICE_REFUSED,  /* after a command that failed: a host that was refused while it ran */
} BerthNotice;

/* `text` is printable, and one line. */
typedef void (*BerthNoticeFunc)(BerthNotice kind, const char *text, gpointer data);

/* Options of a workspace or a command. */

#define BERTH_TYPE_OPTIONS (berth_options_get_type())
G_DECLARE_FINAL_TYPE(BerthOptions, berth_options, BERTH, OPTIONS, GObject)

BerthOptions *berth_options_new(void);
/* `name` is the long name of a command-line option. `value` is NULL for one that takes none. */
gboolean berth_options_set(BerthOptions *options, const char *name, const char *value, GError **error);
/* Gives the command a terminal of this size. */
void berth_options_set_terminal(BerthOptions *options, guint rows, guint columns);

/* A running command. It is killed when the last reference goes, unless it was detached. */

#define BERTH_TYPE_PROCESS (berth_process_get_type())
G_DECLARE_FINAL_TYPE(BerthProcess, berth_process, BERTH, PROCESS, GObject)

/*
 * The caller's end of the pipe for the command's descriptor 0, 1 or 2, now the caller's to close; or -1. The
 * output pipes end once the command has exited and all that it wrote has been read.
 */
int berth_process_take_fd(BerthProcess *process, int number);
/* These two may be called from any thread. A signal goes to the command's process group. */
void berth_process_send_signal(BerthProcess *process, int number);
void berth_process_resize(BerthProcess *process, guint rows, guint columns);
/* Waits for the exit, or for the start of a detached command. `status` is as a shell gives it, or 124. */
gboolean berth_process_wait(BerthProcess *process, int *status, GCancellable *cancellable, GError **error);

/* A handle on a workspace, which need not exist yet. */

#define BERTH_TYPE_WORKSPACE (berth_workspace_get_type())
G_DECLARE_FINAL_TYPE(BerthWorkspace, berth_workspace, BERTH, WORKSPACE, GObject)

/* `name` is NULL for berth_workspace_run(). */
BerthWorkspace *berth_workspace_new(const char *name);
const char *berth_workspace_get_name(BerthWorkspace *workspace);
/* `func` is called from within this workspace's calls, and those of its processes. */
void berth_workspace_set_notice_func(BerthWorkspace *workspace, BerthNoticeFunc func, gpointer data);

/*
 * Runs one command in a workspace of its own, and returns without waiting for that to start. The workspace
 * gets a name if it must outlast the call: when the command is detached, or a share is under review.
 */
BerthProcess *berth_workspace_run(BerthWorkspace *workspace, BerthOptions *options, const char *const *argv,
                                  GError **error);

gboolean berth_workspace_create(BerthWorkspace *workspace, BerthOptions *options, GCancellable *cancellable,
                                GError **error);
/* `options` may be NULL; only its backend and accelerator count. */
gboolean berth_workspace_start(BerthWorkspace *workspace, BerthOptions *options, GCancellable *cancellable,
                               GError **error);
gboolean berth_workspace_stop(BerthWorkspace *workspace, GError **error);
/* BERTH_ERROR_CONFLICT when it holds unapplied changes, unless `force` is set. */
gboolean berth_workspace_remove(BerthWorkspace *workspace, gboolean force, GError **error);
/* Starts the workspace if it is not running. */
BerthProcess *berth_workspace_exec(BerthWorkspace *workspace, BerthOptions *options, const char *const *argv,
                                   GCancellable *cancellable, GError **error);

/* `share` is SRC[:DST][:MODE]. Without `force`, processes that would lose access give BERTH_ERROR_BUSY. */
gboolean berth_workspace_mount(BerthWorkspace *workspace, const char *share, gboolean force,
                               GCancellable *cancellable, GError **error);
gboolean berth_workspace_unmount(BerthWorkspace *workspace, const char *target, gboolean force,
                                 GCancellable *cancellable, GError **error);

/* `host` is HOST[:PORT]. Denying also closes open connections. */
gboolean berth_workspace_set_host_allowed(BerthWorkspace *workspace, const char *host, gboolean allowed,
                                          GCancellable *cancellable, GError **error);

typedef enum {
    BERTH_DIFF_PATCH,
    BERTH_DIFF_STAT,
    BERTH_DIFF_JSON,
} BerthDiffFormat;

/* The changes in review shares. `paths` is NULL-terminated; an empty list means all. */
gboolean berth_workspace_diff(BerthWorkspace *workspace, const char *const *paths, BerthDiffFormat format,
                              int output_fd, GError **error);
/* `force` also overwrites files that the host has changed meanwhile. */
gboolean berth_workspace_apply(BerthWorkspace *workspace, const char *const *paths, gboolean force,
                               GError **error);
/* `force` ends processes that hold the share. */
gboolean berth_workspace_discard(BerthWorkspace *workspace, const char *const *paths, gboolean force,
                                 GError **error);

/* The a{sv} that `berth inspect --json` prints. */
GVariant *berth_workspace_inspect(BerthWorkspace *workspace, GError **error);
/* JSON lines, oldest first. For a workspace without a name, those of all runs. */
char *berth_workspace_read_log(BerthWorkspace *workspace, GError **error);
/* The aa{sv} that `berth ls --json` prints. */
GVariant *berth_list_workspaces(void);

/* The host. */

/* The a{sv} that `berth doctor --json` prints. With `boot`, it starts the backend of `options`, or each
 * usable one. */
GVariant *berth_diagnose(gboolean boot, BerthOptions *options, BerthNoticeFunc func, gpointer data,
                         GError **error);
/* Builds the guest, from the newest kernel that the distribution has. Returns the kernel's path. */
char *berth_build_guest(BerthNoticeFunc func, gpointer data, GError **error);

G_END_DECLS
