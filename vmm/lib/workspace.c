/* The life of a workspace, and its shares and hosts. */
#include "lib/private.h"

#include "changes/review.h"

#include <poll.h>
#include <signal.h>
#include <sys/pidfd.h>
#include <sys/socket.h>

#define STOP_DEADLINE_MS 10000
#define LOCK_TRIES 3000
#define LOCK_PAUSE_US 10000

G_DEFINE_FINAL_TYPE(BerthWorkspace, berth_workspace, G_TYPE_OBJECT)

static void finalize(GObject *object)
{
    BerthWorkspace *workspace = BERTH_WORKSPACE(object);
    g_clear_pointer(&workspace->lease, channel_free);
    if (workspace->state_watch)
        g_object_run_dispose(workspace->state_watch);
    g_clear_object(&workspace->state_watch);
    g_free(workspace->name);
    G_OBJECT_CLASS(berth_workspace_parent_class)->finalize(object);
}

static void berth_workspace_class_init(BerthWorkspaceClass *class)
{
    G_OBJECT_CLASS(class)->finalize = finalize;
    add_notice_signal(class);
    g_signal_new("state-changed", BERTH_TYPE_WORKSPACE, G_SIGNAL_RUN_LAST, 0, nullptr, nullptr, nullptr,
                 G_TYPE_NONE, 1, berth_state_get_type());
}

static void berth_workspace_init(BerthWorkspace *workspace)
{
}

BerthWorkspace *berth_workspace_new(const char *name)
{
    BerthWorkspace *workspace = g_object_new(BERTH_TYPE_WORKSPACE, nullptr);
    workspace->name = g_strdup(name);
    return workspace;
}

const char *berth_workspace_get_name(BerthWorkspace *workspace)
{
    return workspace->name;
}

static void keep_lease(BerthWorkspace *workspace, Channel *channel)
{
    g_clear_pointer(&workspace->lease, channel_free);
    workspace->lease = channel;
}

gboolean berth_workspace_create(BerthWorkspace *workspace, BerthOptions *options, GCancellable *cancellable,
                                GError **error)
{
    g_autoptr(BerthOptions) held = options_or_empty(options);
    options = held;
    if (g_cancellable_set_error_if_cancelled(cancellable, error))
        return false;
    if (!workspace->name && options->temporary)
        workspace->name = g_strdup_printf("temp-%06x", g_random_int() & 0xffffff);
    g_autoptr(Spec) spec =
        store_check_name(workspace->name, error) ? definition_build(workspace, options, error) : nullptr;
    if (!spec)
        return false;
    const Command *defaults = options->command;
    FOR_EACH (const char, variable, defaults->env)
        strings_add(spec->env, variable, nullptr);
    spec->timeout_ms = defaults->timeout_ms;
    if (defaults->workdir) {
        g_autofree char *here = getcwd(nullptr, 0);
        g_autofree char *usual = spec_default_directory(spec, here);
        spec->workdir = g_canonicalize_filename(defaults->workdir, usual);
    }
    g_autoptr(OpenRequest) request = open_request_new(OPEN_CREATE, workspace->name, spec);
    request->timings = options->timings;
    request->temporary = options->temporary;
    request->leased = options->leased || options->temporary;
    g_autoptr(Channel) channel = keeper_spawn(request, error);
    if (!channel || !keeper_await(workspace, channel, cancellable, error))
        return false;
    if (request->leased)
        keep_lease(workspace, g_steal_pointer(&channel));
    return true;
}

gboolean berth_workspace_start(BerthWorkspace *workspace, BerthOptions *options, GCancellable *cancellable,
                               GError **error)
{
    const Spec *asked = options ? options->spec : nullptr;
    bool started = false;
    g_autoptr(Channel) channel = keeper_connect(workspace, OPEN_START, options, &started, cancellable, error);
    /* Another caller's start may still be under way. */
    if (!channel || (!started && !keeper_call(workspace, channel, MSG_DONE, nullptr, cancellable, error)))
        return false;
    if (started && options && options->leased)
        keep_lease(workspace, g_steal_pointer(&channel));
    g_autoptr(Store) store = started || !asked ? nullptr : store_open(workspace->name, nullptr);
    g_autoptr(Status) status = store ? store_read_status(store) : nullptr;
    if (status && ((asked->backend > BACKEND_AUTO && asked->backend != status->backend) ||
                   (asked->accel && status->accel && asked->accel != status->accel)))
        return fail(
            error, BERTH_ERROR_BUSY,
            "workspace '%s' is running on another backend or accelerator; run 'berth stop' on it first",
            workspace->name);
    return true;
}

/* The keeper is whoever listens on the workspace's socket. Signals reach one that hangs, or is of another
 * version. */
static void end_keeper(const Store *store)
{
    auto_fd connection = store_connect(store);
    struct ucred peer;
    socklen_t size = sizeof peer;
    auto_fd keeper =
        getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 ? pidfd_open(peer.pid, 0) : -1;
    /* Still connected now, so the pid was not given to another process before it was pinned. */
    struct pollfd state = {connection, POLLRDHUP, 0};
    if (keeper < 0 || poll(&state, 1, 0) != 0)
        return;
    state = (struct pollfd){keeper, POLLIN, 0};
    pidfd_send_signal(keeper, SIGTERM, nullptr, 0);
    if (TEMP_FAILURE_RETRY(poll(&state, 1, STOP_DEADLINE_MS)) == 0)
        pidfd_send_signal(keeper, SIGKILL, nullptr, 0);
}

/* The workspace of a detached run goes when it stops. */
static bool is_gone(const Store *store)
{
    return access(store->path, F_OK) < 0 && errno == ENOENT;
}

static bool stop_and_lock(Store *store, GCancellable *cancellable, GError **error)
{
    if (g_cancellable_set_error_if_cancelled(cancellable, error))
        return false;
    end_keeper(store);
    for (int tries = 0; tries < LOCK_TRIES && store_is_locked(store); tries++) {
        g_usleep(LOCK_PAUSE_US);
        end_keeper(store);
    }
    return is_gone(store) || store_lock(store, error);
}

gboolean berth_workspace_stop(BerthWorkspace *workspace, GCancellable *cancellable, GError **error)
{
    g_autoptr(Store) store = store_open(workspace->name, error);
    return store && stop_and_lock(store, cancellable, error) && store_write_status(store, nullptr, error);
}

static bool check_nothing_unapplied(const Store *store, GError **error)
{
    g_autofree char *reviews = store_file(store, STORE_REVIEWS);
    if (access(reviews, F_OK) < 0)
        return true;
    g_autoptr(Spec) spec = store_read_spec(store, error);
    if (!spec)
        return false;
    FOR_EACH (const Share, share, spec->shares)
        if (share->mode == SHARE_REVIEW && !review_check_settled(store, share, error))
            return false;
    return true;
}

gboolean berth_workspace_remove(BerthWorkspace *workspace, gboolean force, GCancellable *cancellable,
                                GError **error)
{
    g_autoptr(Store) store = store_open(workspace->name, error);
    /* Before stopping, so that a refusal disturbs nothing, and after, when nothing can write any more. */
    return store && (force || check_nothing_unapplied(store, error)) &&
           stop_and_lock(store, cancellable, error) &&
           (is_gone(store) ||
            ((force || check_nothing_unapplied(store, error)) && store_remove(store, error)));
}

gboolean berth_workspace_change_hosts(BerthWorkspace *workspace, BerthHostChange change,
                                      const char *const *hosts, GCancellable *cancellable, GError **error)
{
    g_autoptr(Channel) channel =
        keeper_connect(workspace, OPEN_STOPPED, nullptr, nullptr, cancellable, error);
    return channel && keeper_call(workspace, channel, MSG_CHANGE_HOSTS,
                                  g_variant_new("(u^aay)", change, hosts), cancellable, error);
}

gboolean berth_workspace_mount(BerthWorkspace *workspace, const char *source, const char *target,
                               BerthMode mode, gboolean force, GCancellable *cancellable, GError **error)
{
    g_autoptr(Share) share = share_resolve(source, target, (ShareMode)mode, error);
    g_autoptr(Channel) channel =
        share ? keeper_connect(workspace, OPEN_STOPPED, nullptr, nullptr, cancellable, error) : nullptr;
    return channel && keeper_call(workspace, channel, MSG_SHARE,
                                  g_variant_new("(@a{sv}b)", record_pack(share), force), cancellable, error);
}

/* DST, or the SRC that it was mounted from. */
static char *find_target(BerthWorkspace *workspace, const char *typed)
{
    g_autoptr(Store) store = store_open(workspace->name, nullptr);
    g_autoptr(Spec) spec = store ? store_read_spec(store, nullptr) : nullptr;
    g_autofree char *absolute = g_canonicalize_filename(typed, nullptr);
    g_autofree char *source = resolve_what_exists(absolute);
    char *target = target_parse(typed, nullptr);
    if (!spec || (target && spec_find_share(spec, target)))
        return target ? target : g_steal_pointer(&absolute);
    g_free(target);
    FOR_EACH (const Share, share, spec->shares)
        if (g_str_equal(share->source, source))
            return g_strdup(share->target);
    return g_steal_pointer(&absolute);
}

gboolean berth_workspace_unmount(BerthWorkspace *workspace, const char *target, gboolean force,
                                 GCancellable *cancellable, GError **error)
{
    g_autofree char *found = find_target(workspace, target);
    g_autoptr(Channel) channel =
        keeper_connect(workspace, OPEN_STOPPED, nullptr, nullptr, cancellable, error);
    return channel && keeper_call(workspace, channel, MSG_UNSHARE, g_variant_new("(^ayb)", found, force),
                                  cancellable, error);
}
