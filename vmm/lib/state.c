/*
 * Whether a workspace is running, stopped or broken. That follows from its lock and its status file, so a
 * watcher needs no connection to a keeper: it monitors the workspace's folder, and the folder in which that
 * appears.
 */
#include "lib/private.h"

#include "gate/host.h"

/* A dead keeper's lock is released a moment after its file is reported closed. */
constexpr guint SECOND_LOOK_MS = 50;

typedef struct {
    BerthWorkspace *workspace;
    BerthState state;
    GFileMonitor *own_folder;
    GSource *second_look;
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

static void cancel_second_look(StateWatch *watch)
{
    if (watch->second_look)
        g_source_destroy(watch->second_look);
    g_clear_pointer(&watch->second_look, g_source_unref);
}

static void state_watch_free(gpointer data)
{
    StateWatch *watch = data;
    cancel_second_look(watch);
    if (watch->own_folder)
        g_file_monitor_cancel(watch->own_folder);
    g_clear_object(&watch->own_folder);
    g_free(watch);
}

static gboolean look(gpointer data)
{
    StateWatch *watch = data;
    BerthState before = watch->state;
    watch->state = berth_workspace_get_state(watch->workspace);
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
    cancel_second_look(watch);
    watch->second_look = g_timeout_source_new(SECOND_LOOK_MS);
    g_source_set_callback(watch->second_look, look, watch, nullptr);
    g_source_attach(watch->second_look, g_source_get_context(g_main_current_source()));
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
    workspace->state_watch = (GObject *)g_steal_pointer(&monitor);
    return true;
}
