/*
 * A first VM downloads its kernel, which takes longer than a client waits for its first answer. So the
 * workspace starts in a thread, and only tool calls wait for it.
 */
#include "mcp/workspace.h"

#include "console/print.h"

struct LazyWorkspace {
    BerthWorkspace *handle;
    BerthOptions *options;
    GThread *starter;
    GCancellable *stop_starter;

    GMutex lock; /* of `handle` and the rest; held during a start */
    bool ready;
    WorkspaceTraits traits;
};

LazyWorkspace *lazy_workspace_new(BerthWorkspace *handle, BerthOptions *options)
{
    LazyWorkspace *workspace = g_new(LazyWorkspace, 1);
    *workspace = (LazyWorkspace){.handle = handle, .options = options, .stop_starter = g_cancellable_new()};
    g_mutex_init(&workspace->lock);
    return workspace;
}

void lazy_workspace_cancel_start(LazyWorkspace *workspace)
{
    g_cancellable_cancel(workspace->stop_starter);
}

void lazy_workspace_free(LazyWorkspace *workspace)
{
    lazy_workspace_cancel_start(workspace);
    if (workspace->starter)
        g_thread_join(workspace->starter);
    g_object_unref(workspace->stop_starter);
    g_mutex_clear(&workspace->lock);
    g_free(workspace);
}

static bool run_bash(BerthWorkspace *handle, GCancellable *cancellable, GError **error)
{
    const char *argv[] = {"bash", "-c", "", nullptr};
    g_autoptr(BerthProcess) process = berth_workspace_exec(handle, nullptr, argv, cancellable, error);
    if (!process)
        return false;
    return berth_process_wait(process, nullptr, cancellable, error);
}

/* Any failure other than a missing bash is an error, or commands would run in another shell unannounced. */
static bool probe_bash(BerthWorkspace *handle, bool *found, GCancellable *cancellable, GError **error)
{
    g_autoptr(GError) failure = nullptr;
    *found = run_bash(handle, cancellable, &failure);
    if (*found)
        return true;
    if (g_error_matches(failure, BERTH_ERROR, BERTH_ERROR_COMMAND_NOT_FOUND) ||
        g_error_matches(failure, BERTH_ERROR, BERTH_ERROR_NOT_EXECUTABLE)) {
        g_debug("the image has no bash, so commands run in sh");
        return true;
    }
    g_propagate_error(error, g_steal_pointer(&failure));
    return false;
}

static bool read_traits(LazyWorkspace *workspace, GCancellable *cancellable, GError **error)
{
    g_autoptr(GVariant) report = berth_workspace_inspect(workspace->handle, cancellable, error);
    if (!report)
        return false;
    workspace->traits.has_timeout = g_variant_lookup(report, "timeout_ms", "x", nullptr);
    workspace->traits.has_bash = true;
    if (!g_variant_lookup(report, "image", "&s", nullptr))
        return true;
    return probe_bash(workspace->handle, &workspace->traits.has_bash, cancellable, error);
}

static bool ensure_started(LazyWorkspace *workspace, GCancellable *cancellable, GError **error)
{
    /* A temporary workspace goes when it breaks, or when someone stops it. */
    bool must_create =
        workspace->options && berth_workspace_get_state(workspace->handle) == BERTH_STATE_ABSENT;
    if (workspace->ready && !must_create)
        return true;
    workspace->ready = false;
    if (must_create) {
        if (!berth_workspace_create(workspace->handle, workspace->options, cancellable, error))
            return false;
    } else if (!berth_workspace_start(workspace->handle, nullptr, cancellable, error)) {
        return false;
    }
    g_debug("MCP's tools run in workspace %s", berth_workspace_get_name(workspace->handle));
    workspace->ready = read_traits(workspace, cancellable, error);
    return workspace->ready;
}

BerthWorkspace *lazy_workspace_open(LazyWorkspace *workspace, WorkspaceTraits *traits,
                                    GCancellable *cancellable, GError **error)
{
    [[maybe_unused]] g_autoptr(GMutexLocker) lock = g_mutex_locker_new(&workspace->lock);
    if (!ensure_started(workspace, cancellable, error))
        return nullptr;
    *traits = workspace->traits;
    return berth_workspace_new(berth_workspace_get_name(workspace->handle));
}

static gpointer run_starter(gpointer data)
{
    LazyWorkspace *workspace = data;
    g_autoptr(GError) error = nullptr;
    [[maybe_unused]] g_autoptr(GMutexLocker) lock = g_mutex_locker_new(&workspace->lock);
    if (ensure_started(workspace, workspace->stop_starter, &error))
        return nullptr;
    /* The next tool call tries again, and returns its own error. */
    if (!g_error_matches(error, G_IO_ERROR, G_IO_ERROR_CANCELLED))
        (void)report_failure(error);
    return nullptr;
}

void lazy_workspace_start_in_background(LazyWorkspace *workspace)
{
    if (!workspace->starter)
        workspace->starter = g_thread_new("start", run_starter, workspace);
}
