/* A workspace's state, read from its files, and watched through them. */
#include "lib/private.h"

#include "gate/host.h"

/* A dead keeper's lock is released a moment after its file is reported closed. */
#define SECOND_LOOK_MS 50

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
    g_autofree char *boot = status->boot_id ? host_boot_id() : nullptr;
    if (!boot || !g_str_equal(boot, status->boot_id))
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
    g_autoptr(Store) store = store_open(workspace->name, nullptr);
    g_autoptr(Status) status = store ? store_read_status(store) : nullptr;
    return store ? state_of(store, status, nullptr) : BERTH_STATE_ABSENT;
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
        g_clear_object(&watch->own_folder);
        watch->own_folder = monitor_folder(name, watch, nullptr);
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
    g_autofree char *all = store_path(nullptr);
    if (workspace->state_watch || !store_check_name(workspace->name, error))
        return workspace->state_watch != nullptr;
    g_mkdir_with_parents(all, 0700);
    StateWatch *watch = g_new0(StateWatch, 1);
    watch->workspace = workspace;
    workspace->state_watch = (GObject *)monitor_folder(nullptr, watch, error);
    if (!workspace->state_watch) {
        state_watch_free(watch);
        return false;
    }
    g_object_set_data_full(workspace->state_watch, "watch", watch, state_watch_free);
    watch->own_folder = monitor_folder(workspace->name, watch, nullptr);
    watch->state = berth_workspace_get_state(workspace);
    return true;
}
