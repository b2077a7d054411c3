/*
 * Whether a workspace is running, stopped or broken, which follows from its lock and its status file. A
 * watcher monitors the workspace's folder, and the folder in which that appears. A keeper that is killed
 * changes no file, so the watcher also holds a pidfd of it.
 */
#include "lib/private.h"

#include "gate/host.h"

#include <glib-unix.h>

/* A keeper's lock may be released a moment after the event that reports its end. */
static constexpr guint SECOND_LOOK_MS = 50;
/* For a keeper that gives no pidfd, as one in another PID namespace. */
static constexpr guint POLL_INTERVAL_MS = 1000;

typedef struct {
    BerthWorkspace *workspace;
    BerthState state;
    GFileMonitor *own_folder;
    GMainContext *context;
    GSource *second_look, *keeper_exit;
    int keeper; /* a pidfd, or -1 */
} StateWatch;

BerthState state_of(const Store *store, const Status *status, const char **failure)
{
    if (status->pid && !status->failure && store_is_locked(store))
        return BERTH_STATE_RUNNING;
    /* A restart of the host merely stops it. */
    if (!status->boot_id)
        return BERTH_STATE_STOPPED;
    g_autofree char *boot = host_boot_id();
    if (g_strcmp0(boot, status->boot_id) != 0)
        return BERTH_STATE_STOPPED;
    /* Or its keeper has stopped in good order since `status` was read. */
    g_autoptr(Status) now = store_read_status(store);
    if (!now->pid)
        return BERTH_STATE_STOPPED;
    if (failure)
        *failure = status->failure ? status->failure : "its keeper was killed";
    return BERTH_STATE_BROKEN;
}

BerthState berth_workspace_get_state(BerthWorkspace *workspace)
{
    g_autoptr(GError) fault = nullptr;
    g_autoptr(Store) store = store_open(workspace->name, &fault);
    if (!store)
        return g_error_matches(fault, BERTH_ERROR, BERTH_ERROR_FAILED) ? BERTH_STATE_BROKEN
                                                                       : BERTH_STATE_ABSENT;
    g_autoptr(Status) status = store_read_status(store);
    return state_of(store, status, nullptr);
}

static void clear_source(GSource **source)
{
    if (*source)
        g_source_destroy(*source);
    g_clear_pointer(source, g_source_unref);
}

static void forget_keeper(StateWatch *watch)
{
    clear_source(&watch->keeper_exit);
    close_fd(&watch->keeper);
}

static void state_watch_free(gpointer data)
{
    StateWatch *watch = data;
    clear_source(&watch->second_look);
    forget_keeper(watch);
    g_main_context_unref(watch->context);
    if (watch->own_folder)
        g_file_monitor_cancel(watch->own_folder);
    g_clear_object(&watch->own_folder);
    g_free(watch);
}

static gboolean look(gpointer data);

static void look_again_in(StateWatch *watch, guint milliseconds)
{
    clear_source(&watch->second_look);
    watch->second_look = g_timeout_source_new(milliseconds);
    g_source_set_callback(watch->second_look, look, watch, nullptr);
    g_source_attach(watch->second_look, watch->context);
}

static gboolean on_keeper_exit(int fd, GIOCondition condition, gpointer data)
{
    StateWatch *watch = data;
    forget_keeper(watch);
    look_again_in(watch, SECOND_LOOK_MS);
    return G_SOURCE_REMOVE;
}

static void follow_keeper(StateWatch *watch)
{
    if (watch->state != BERTH_STATE_RUNNING || watch->keeper >= 0)
        return;
    g_autoptr(Store) store = store_open(watch->workspace->name, nullptr);
    if (store)
        watch->keeper = keeper_open_pidfd(store);
    if (watch->keeper < 0) {
        look_again_in(watch, POLL_INTERVAL_MS);
        return;
    }
    watch->keeper_exit = g_unix_fd_source_new(watch->keeper, G_IO_IN);
    g_source_set_callback(watch->keeper_exit, G_SOURCE_FUNC(on_keeper_exit), watch, nullptr);
    g_source_attach(watch->keeper_exit, watch->context);
}

static gboolean look(gpointer data)
{
    StateWatch *watch = data;
    BerthState before = watch->state;
    watch->state = berth_workspace_get_state(watch->workspace);
    follow_keeper(watch);
    if (watch->state != before)
        g_signal_emit_by_name(watch->workspace, "state-changed", watch->state);
    return G_SOURCE_REMOVE;
}

static GFileMonitor *monitor_folder(const char *name, StateWatch *watch, GError **error);

static void on_changed(GFileMonitor *monitor, GFile *file, GFile *other, GFileMonitorEvent event,
                       gpointer data)
{
    StateWatch *watch = data;
    g_autofree char *name = g_file_get_basename(file);
    if (monitor != watch->own_folder && !g_str_equal(name, watch->workspace->name))
        return;
    if (monitor != watch->own_folder && event == G_FILE_MONITOR_EVENT_CREATED) {
        g_autoptr(GError) error = nullptr;
        g_clear_object(&watch->own_folder);
        watch->own_folder = monitor_folder(name, watch, &error);
        if (!watch->own_folder)
            notify(watch->workspace, BERTH_NOTICE_WARNING, "changes of state will be missed: %s",
                   error->message);
    }
    look_again_in(watch, SECOND_LOOK_MS);
    look(watch);
}

static GFileMonitor *monitor_folder(const char *name, StateWatch *watch, GError **error)
{
    g_autofree char *path = store_path(name);
    g_autoptr(GFile) folder = g_vfs_get_file_for_path(g_vfs_get_local(), path);
    GFileMonitor *monitor = g_file_monitor_directory(folder, G_FILE_MONITOR_NONE, nullptr, error);
    if (monitor)
        g_signal_connect(monitor, "changed", G_CALLBACK(on_changed), watch);
    return monitor;
}

gboolean berth_workspace_watch(BerthWorkspace *workspace, GError **error)
{
    if (workspace->state_watch)
        return true;
    if (!store_check_name(workspace->name, error))
        return false;
    g_autofree char *all = store_path(nullptr);
    if (g_mkdir_with_parents(all, 0700) < 0)
        return fail_errno(error, "cannot make %s", all);
    StateWatch *watch = g_new0(StateWatch, 1);
    watch->workspace = workspace;
    watch->context = g_main_context_ref_thread_default();
    watch->keeper = -1;
    g_autoptr(GFileMonitor) monitor = monitor_folder(nullptr, watch, error);
    if (!monitor) {
        state_watch_free(watch);
        return false;
    }
    g_object_set_data_full(G_OBJECT(monitor), "watch", watch, state_watch_free);
    watch->own_folder = monitor_folder(workspace->name, watch, error);
    if (!watch->own_folder)
        return false;
    watch->state = berth_workspace_get_state(workspace);
    follow_keeper(watch);
    workspace->state_watch = (GObject *)g_steal_pointer(&monitor);
    return true;
}
