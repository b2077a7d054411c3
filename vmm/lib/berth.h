/*
 * libberth: runs commands against the folders that are granted to them, and nothing else.
 *
 * A call that can wait has a twin that ends in _async, which reports to the thread-default main context of
 * its caller, signals included. No call changes the caller's namespaces or signal handlers, prints, or exits.
 * Paths, arguments and environment values are bytes, in any encoding. `options` may always be NULL.
 * What is launched, and why, is logged with g_debug() in domains that start with "berth-".
 */
#pragma once

#include "berth-types.h"

#include <gio/gio.h>

G_BEGIN_DECLS

GType berth_error_get_type(void);
GType berth_notice_get_type(void);
GType berth_state_get_type(void);

/* Options of a workspace or a command. */

#define BERTH_TYPE_OPTIONS (berth_options_get_type())
G_DECLARE_FINAL_TYPE(BerthOptions, berth_options, BERTH, OPTIONS, GObject)

BerthOptions *berth_options_new(void);
BerthOptions *berth_options_copy(BerthOptions *options);
/* `name` is the long name of a command-line option. `value` is NULL for one that takes none. */
gboolean berth_options_set(BerthOptions *options, const char *name, const char *value, GError **error);
/* Every option, in the order of the help, and then NULL. */
const BerthOptionInfo *berth_options_describe(guint index);
/* Whether `subcommand`, such as "run" or "fs read", takes the option. */
gboolean berth_option_info_applies_to(const BerthOptionInfo *info, const char *subcommand);
/* Whether berth_options_set() takes the option. The others, such as "json", are for a front end to act on. */
gboolean berth_options_can_set(const char *name);
/* The hosts that they allow, NULL-terminated. */
const char *const *berth_options_get_hosts(BerthOptions *options);
/* Gives the command a terminal of this size. */
void berth_options_set_terminal(BerthOptions *options, guint rows, guint columns);

/*
 * A running command. It is killed when the last reference goes, unless it was detached.
 * Signal: "exited" (int status), from a wait, or by itself for a process that an _async call has made.
 */

#define BERTH_TYPE_PROCESS (berth_process_get_type())
G_DECLARE_FINAL_TYPE(BerthProcess, berth_process, BERTH, PROCESS, GObject)

/*
 * The command's streams, or NULL where it has none. Output ends once the command has exited and all that it
 * wrote has been read. As with any pipe, writing to a command that has gone raises SIGPIPE.
 */
GOutputStream *berth_process_get_stdin(BerthProcess *process);
GInputStream *berth_process_get_stdout(BerthProcess *process);
GInputStream *berth_process_get_stderr(BerthProcess *process);
/* In place of a stream: the pipe for the command's descriptor 0, 1 or 2, now the caller's to close; or -1. */
int berth_process_take_fd(BerthProcess *process, int number);
/* These two may be called from any thread. A signal goes to the command's process group. */
void berth_process_send_signal(BerthProcess *process, int number);
void berth_process_resize(BerthProcess *process, guint rows, guint columns);
/* After a wait: the signal that ended it or 0, whether a limit has cut its output, and whether the memory
 * limit killed it. */
int berth_process_get_signal(BerthProcess *process);
gboolean berth_process_was_cut(BerthProcess *process);
gboolean berth_process_ran_out_of_memory(BerthProcess *process);
/*
 * Whether the wait was given up: the command's timeout had passed, or it was sent SIGHUP, SIGINT, SIGQUIT,
 * SIGKILL or SIGTERM, and the workspace's keeper then stayed silent for some seconds. The status is 124 or
 * 128 plus the signal, and the streams may never end. Once the keeper answers again, it kills the command or
 * never starts it.
 */
gboolean berth_process_was_abandoned(BerthProcess *process);

/* Waits for the exit, or for the start of a detached command. `status` is as a shell gives it, or 124. */
gboolean berth_process_wait(BerthProcess *process, int *status, GCancellable *cancellable, GError **error);
void berth_process_wait_async(BerthProcess *process, GCancellable *cancellable, GAsyncReadyCallback callback,
                              gpointer user_data);
gboolean berth_process_wait_finish(BerthProcess *process, GAsyncResult *result, int *status, GError **error);

/*
 * Sends `input`, which may be NULL, gathers stdout and stderr, and waits. Of a stream with more than `most`
 * bytes it keeps the start and the end, with a line between them that says how much is missing.
 */
gboolean berth_process_communicate(BerthProcess *process, GBytes *input, gsize most, GBytes **output,
                                   GBytes **errors, int *status, GCancellable *cancellable, GError **error);
void berth_process_communicate_async(BerthProcess *process, GBytes *input, gsize most,
                                     GCancellable *cancellable, GAsyncReadyCallback callback,
                                     gpointer user_data);
gboolean berth_process_communicate_finish(BerthProcess *process, GAsyncResult *result, GBytes **output,
                                          GBytes **errors, int *status, GError **error);

/*
 * A handle on a workspace, which need not exist yet.
 * Signals: "notice"; and "state-changed" (BerthState state), after berth_workspace_watch().
 */

#define BERTH_TYPE_WORKSPACE (berth_workspace_get_type())
G_DECLARE_FINAL_TYPE(BerthWorkspace, berth_workspace, BERTH, WORKSPACE, GObject)

/* `name` may be NULL for berth_workspace_run(), and for a temporary workspace that needs no particular one.
 */
BerthWorkspace *berth_workspace_new(const char *name);
const char *berth_workspace_get_name(BerthWorkspace *workspace);
BerthState berth_workspace_get_state(BerthWorkspace *workspace);
/* Reports changes of state, whoever causes them, in the thread-default main context. */
gboolean berth_workspace_watch(BerthWorkspace *workspace, GError **error);

/*
 * Runs one command in a workspace of its own, and returns without waiting for that to start. The workspace
 * gets a name if it must outlast the call: when the command is detached, or a share is under review.
 */
BerthProcess *berth_workspace_run(BerthWorkspace *workspace, BerthOptions *options, const char *const *argv,
                                  GCancellable *cancellable, GError **error);
void berth_workspace_run_async(BerthWorkspace *workspace, BerthOptions *options, const char *const *argv,
                               GCancellable *cancellable, GAsyncReadyCallback callback, gpointer user_data);
BerthProcess *berth_workspace_run_finish(BerthWorkspace *workspace, GAsyncResult *result, GError **error);

gboolean berth_workspace_create(BerthWorkspace *workspace, BerthOptions *options, GCancellable *cancellable,
                                GError **error);
void berth_workspace_create_async(BerthWorkspace *workspace, BerthOptions *options, GCancellable *cancellable,
                                  GAsyncReadyCallback callback, gpointer user_data);
gboolean berth_workspace_create_finish(BerthWorkspace *workspace, GAsyncResult *result, GError **error);

/* Of `options`, only "backend", "accel" and "leased" count. */
gboolean berth_workspace_start(BerthWorkspace *workspace, BerthOptions *options, GCancellable *cancellable,
                               GError **error);
void berth_workspace_start_async(BerthWorkspace *workspace, BerthOptions *options, GCancellable *cancellable,
                                 GAsyncReadyCallback callback, gpointer user_data);
gboolean berth_workspace_start_finish(BerthWorkspace *workspace, GAsyncResult *result, GError **error);

gboolean berth_workspace_stop(BerthWorkspace *workspace, GCancellable *cancellable, GError **error);
void berth_workspace_stop_async(BerthWorkspace *workspace, GCancellable *cancellable,
                                GAsyncReadyCallback callback, gpointer user_data);
gboolean berth_workspace_stop_finish(BerthWorkspace *workspace, GAsyncResult *result, GError **error);

/* BERTH_ERROR_CONFLICT when it holds unapplied changes, unless `force` is set. */
gboolean berth_workspace_remove(BerthWorkspace *workspace, gboolean force, GCancellable *cancellable,
                                GError **error);
void berth_workspace_remove_async(BerthWorkspace *workspace, gboolean force, GCancellable *cancellable,
                                  GAsyncReadyCallback callback, gpointer user_data);
gboolean berth_workspace_remove_finish(BerthWorkspace *workspace, GAsyncResult *result, GError **error);

/* Starts the workspace if it is not running. With the option "ask", it first waits for a person's approval.
 */
BerthProcess *berth_workspace_exec(BerthWorkspace *workspace, BerthOptions *options, const char *const *argv,
                                   GCancellable *cancellable, GError **error);
void berth_workspace_exec_async(BerthWorkspace *workspace, BerthOptions *options, const char *const *argv,
                                GCancellable *cancellable, GAsyncReadyCallback callback, gpointer user_data);
BerthProcess *berth_workspace_exec_finish(BerthWorkspace *workspace, GAsyncResult *result, GError **error);

/*
 * The same for a file tool: `argv` is read, write or edit and a path, or glob or grep, a pattern and perhaps
 * a folder. Its failure is the error of the wait. A write takes effect only during a wait, after stdin was
 * closed.
 */
BerthProcess *berth_workspace_fs(BerthWorkspace *workspace, BerthOptions *options, const char *const *argv,
                                 GCancellable *cancellable, GError **error);
void berth_workspace_fs_async(BerthWorkspace *workspace, BerthOptions *options, const char *const *argv,
                              GCancellable *cancellable, GAsyncReadyCallback callback, gpointer user_data);
BerthProcess *berth_workspace_fs_finish(BerthWorkspace *workspace, GAsyncResult *result, GError **error);

/* Without `force`, processes that would lose access give BERTH_ERROR_BUSY. */
gboolean berth_workspace_mount(BerthWorkspace *workspace, const char *source, const char *target,
                               BerthMode mode, gboolean force, GCancellable *cancellable, GError **error);
void berth_workspace_mount_async(BerthWorkspace *workspace, const char *source, const char *target,
                                 BerthMode mode, gboolean force, GCancellable *cancellable,
                                 GAsyncReadyCallback callback, gpointer user_data);
gboolean berth_workspace_mount_finish(BerthWorkspace *workspace, GAsyncResult *result, GError **error);
/* Splits SRC[:DST][:MODE] for that call. */
gboolean berth_share_parse(const char *share, char **source, char **target, BerthMode *mode, GError **error);

/* Shares the paths of "allow-read" and "allow-write" for good, once a person has approved the option "ask".
 */
gboolean berth_workspace_request_folders(BerthWorkspace *workspace, BerthOptions *options,
                                         GCancellable *cancellable, GError **error);
void berth_workspace_request_folders_async(BerthWorkspace *workspace, BerthOptions *options,
                                           GCancellable *cancellable, GAsyncReadyCallback callback,
                                           gpointer user_data);
gboolean berth_workspace_request_folders_finish(BerthWorkspace *workspace, GAsyncResult *result,
                                                GError **error);

gboolean berth_workspace_unmount(BerthWorkspace *workspace, const char *target, gboolean force,
                                 GCancellable *cancellable, GError **error);
void berth_workspace_unmount_async(BerthWorkspace *workspace, const char *target, gboolean force,
                                   GCancellable *cancellable, GAsyncReadyCallback callback,
                                   gpointer user_data);
gboolean berth_workspace_unmount_finish(BerthWorkspace *workspace, GAsyncResult *result, GError **error);

/* Each is HOST[:PORT]. Connections that are no longer allowed are closed. */
gboolean berth_workspace_change_hosts(BerthWorkspace *workspace, BerthHostChange change,
                                      const char *const *hosts, GCancellable *cancellable, GError **error);
void berth_workspace_change_hosts_async(BerthWorkspace *workspace, BerthHostChange change,
                                        const char *const *hosts, GCancellable *cancellable,
                                        GAsyncReadyCallback callback, gpointer user_data);
gboolean berth_workspace_change_hosts_finish(BerthWorkspace *workspace, GAsyncResult *result, GError **error);

/* The changes in review shares. No `paths` means all. */
GBytes *berth_workspace_diff(BerthWorkspace *workspace, const char *const *paths, BerthDiffFormat format,
                             GCancellable *cancellable, GError **error);
void berth_workspace_diff_async(BerthWorkspace *workspace, const char *const *paths, BerthDiffFormat format,
                                GCancellable *cancellable, GAsyncReadyCallback callback, gpointer user_data);
GBytes *berth_workspace_diff_finish(BerthWorkspace *workspace, GAsyncResult *result, GError **error);
/* The same, as it is made, and in colour on a terminal. */
gboolean berth_workspace_write_diff(BerthWorkspace *workspace, const char *const *paths,
                                    BerthDiffFormat format, int fd, GError **error);

/*
 * Writes all of the chosen changes, or none. A path that the sandbox changed after the last diff is refused.
 * `force` overrides only conflicts with what the host has changed meanwhile.
 */
gboolean berth_workspace_apply(BerthWorkspace *workspace, const char *const *paths, gboolean force,
                               GCancellable *cancellable, GError **error);
void berth_workspace_apply_async(BerthWorkspace *workspace, const char *const *paths, gboolean force,
                                 GCancellable *cancellable, GAsyncReadyCallback callback, gpointer user_data);
gboolean berth_workspace_apply_finish(BerthWorkspace *workspace, GAsyncResult *result, GError **error);

/* `force` ends processes that hold the share. */
gboolean berth_workspace_discard(BerthWorkspace *workspace, const char *const *paths, gboolean force,
                                 GCancellable *cancellable, GError **error);
void berth_workspace_discard_async(BerthWorkspace *workspace, const char *const *paths, gboolean force,
                                   GCancellable *cancellable, GAsyncReadyCallback callback,
                                   gpointer user_data);
gboolean berth_workspace_discard_finish(BerthWorkspace *workspace, GAsyncResult *result, GError **error);

/* The a{sv} that `berth inspect --json` prints. */
GVariant *berth_workspace_inspect(BerthWorkspace *workspace, GCancellable *cancellable, GError **error);
void berth_workspace_inspect_async(BerthWorkspace *workspace, GCancellable *cancellable,
                                   GAsyncReadyCallback callback, gpointer user_data);
GVariant *berth_workspace_inspect_finish(BerthWorkspace *workspace, GAsyncResult *result, GError **error);

/* JSON lines, oldest first. For a workspace without a name, those of all runs. */
char *berth_workspace_read_log(BerthWorkspace *workspace, GCancellable *cancellable, GError **error);
void berth_workspace_read_log_async(BerthWorkspace *workspace, GCancellable *cancellable,
                                    GAsyncReadyCallback callback, gpointer user_data);
char *berth_workspace_read_log_finish(BerthWorkspace *workspace, GAsyncResult *result, GError **error);

/* What concerns no single workspace. Signal: "notice". */

#define BERTH_TYPE_HOST (berth_host_get_type())
G_DECLARE_FINAL_TYPE(BerthHost, berth_host, BERTH, HOST, GObject)

BerthHost *berth_host_new(void);

/* The a{sv} that `berth doctor --json` prints. With `boot`, it starts the backend of `options`, or each
 * usable one. */
GVariant *berth_host_diagnose(BerthHost *host, BerthOptions *options, gboolean boot,
                              GCancellable *cancellable, GError **error);
void berth_host_diagnose_async(BerthHost *host, BerthOptions *options, gboolean boot,
                               GCancellable *cancellable, GAsyncReadyCallback callback, gpointer user_data);
GVariant *berth_host_diagnose_finish(BerthHost *host, GAsyncResult *result, GError **error);

/* The aa{sv} that `berth ls --json` prints. */
GVariant *berth_host_list_workspaces(BerthHost *host, GCancellable *cancellable, GError **error);
void berth_host_list_workspaces_async(BerthHost *host, GCancellable *cancellable,
                                      GAsyncReadyCallback callback, gpointer user_data);
GVariant *berth_host_list_workspaces_finish(BerthHost *host, GAsyncResult *result, GError **error);

/* The aa{sv} that `berth grants --json` prints. */
GVariant *berth_host_list_requests(BerthHost *host, GCancellable *cancellable, GError **error);
void berth_host_list_requests_async(BerthHost *host, GCancellable *cancellable, GAsyncReadyCallback callback,
                                    gpointer user_data);
GVariant *berth_host_list_requests_finish(BerthHost *host, GAsyncResult *result, GError **error);

/* Call it only with the word of a person. */
gboolean berth_host_decide(BerthHost *host, const char *id, gboolean approve, GCancellable *cancellable,
                           GError **error);
void berth_host_decide_async(BerthHost *host, const char *id, gboolean approve, GCancellable *cancellable,
                             GAsyncReadyCallback callback, gpointer user_data);
gboolean berth_host_decide_finish(BerthHost *host, GAsyncResult *result, GError **error);

/* Builds the guest from the file `kernel`, or for NULL from the distribution's newest. Returns where it is.
 */
char *berth_host_build_guest(BerthHost *host, const char *kernel, GCancellable *cancellable, GError **error);
void berth_host_build_guest_async(BerthHost *host, const char *kernel, GCancellable *cancellable,
                                  GAsyncReadyCallback callback, gpointer user_data);
char *berth_host_build_guest_finish(BerthHost *host, GAsyncResult *result, GError **error);

/* `file` is an OCI layout or archive, what `docker save` writes, a root file system, or a reference for
 * skopeo. */
gboolean berth_host_import_image(BerthHost *host, const char *file, const char *name,
                                 GCancellable *cancellable, GError **error);
void berth_host_import_image_async(BerthHost *host, const char *file, const char *name,
                                   GCancellable *cancellable, GAsyncReadyCallback callback,
                                   gpointer user_data);
gboolean berth_host_import_image_finish(BerthHost *host, GAsyncResult *result, GError **error);

/* The aa{sv} that `berth image ls --json` prints. */
GVariant *berth_host_list_images(BerthHost *host, GCancellable *cancellable, GError **error);
void berth_host_list_images_async(BerthHost *host, GCancellable *cancellable, GAsyncReadyCallback callback,
                                  gpointer user_data);
GVariant *berth_host_list_images_finish(BerthHost *host, GAsyncResult *result, GError **error);

/* BERTH_ERROR_BUSY while a workspace has it. */
gboolean berth_host_remove_image(BerthHost *host, const char *name, GCancellable *cancellable,
                                 GError **error);
void berth_host_remove_image_async(BerthHost *host, const char *name, GCancellable *cancellable,
                                   GAsyncReadyCallback callback, gpointer user_data);
gboolean berth_host_remove_image_finish(BerthHost *host, GAsyncResult *result, GError **error);

G_END_DECLS
