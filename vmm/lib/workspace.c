/* BerthWorkspace: a handle on a workspace, with the calls that create and start it, and change its shares and
 * hosts. */
#include "lib/private.h"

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

/* The options of a command become the defaults of every command in the workspace. */
static void add_command_defaults(Spec *spec, const Command *defaults)
{
    FOR_EACH (const char, variable, defaults->env)
        strings_add(spec->env, variable, nullptr);
    spec->timeout_ms = defaults->timeout_ms;
    if (!defaults->workdir)
        return;
    g_autofree char *here = getcwd(nullptr, 0);
    g_autofree char *usual = spec_default_directory(spec, here);
    spec->workdir = g_canonicalize_filename(defaults->workdir, usual);
}

gboolean berth_workspace_create(BerthWorkspace *workspace, BerthOptions *options, GCancellable *cancellable,
                                GError **error)
{
    g_autoptr(BerthOptions) held = options_or_empty(options);
    const LaunchOptions *launch = &held->launch;
    if (!workspace->name && launch->temporary)
        workspace->name = g_strdup_printf("temp-%06x", g_random_int() & 0xffffff);
    if (!store_check_name(workspace->name, error))
        return false;
    g_autoptr(Spec) spec = definition_build(workspace, held, error);
    if (!spec)
        return false;
    add_command_defaults(spec, held->command);
    g_autoptr(OpenRequest) request = open_request_new(OPEN_CREATE, workspace->name, spec);
    request->timings = launch->timings;
    request->temporary = launch->temporary;
    request->leased = launch->leased || launch->temporary;
    g_autoptr(Channel) channel = keeper_spawn(request, cancellable, error);
    if (!channel || !keeper_await(workspace, channel, nullptr, cancellable, error))
        return false;
    if (request->leased)
        keep_lease(workspace, g_steal_pointer(&channel));
    return true;
}

static bool check_runs_as_asked(const BerthWorkspace *workspace, const Spec *asked, GError **error)
{
    g_autoptr(Store) store = store_open(workspace->name, error);
    if (!store)
        return false;
    g_autoptr(Status) status = store_read_status(store);
    bool other_backend = asked->backend > BACKEND_AUTO && asked->backend != status->backend;
    bool other_accel = asked->accel && status->accel && asked->accel != status->accel;
    if (other_backend || other_accel)
        return fail(
            error, BERTH_ERROR_BUSY,
            "workspace '%s' is running on another backend or accelerator; run 'berth stop' on it first",
            workspace->name);
    return true;
}

gboolean berth_workspace_start(BerthWorkspace *workspace, BerthOptions *options, GCancellable *cancellable,
                               GError **error)
{
    g_autoptr(BerthOptions) held = options_or_empty(options);
    bool started = false;
    g_autoptr(Channel) channel = keeper_connect(workspace, OPEN_START, held, &started, cancellable, error);
    if (!channel)
        return false;
    if (started) {
        if (held->launch.leased)
            keep_lease(workspace, g_steal_pointer(&channel));
        return true;
    }
    /* Another caller's start may still be under way. */
    if (!keeper_call(workspace, channel, MSG_DONE, nullptr, cancellable, error))
        return false;
    return check_runs_as_asked(workspace, held->spec, error);
}

/* A stopped workspace gets a keeper for this one request, and stays stopped. Sinks `body`. */
static bool change_definition(BerthWorkspace *workspace, MessageType type, GVariant *body,
                              GCancellable *cancellable, GError **error)
{
    g_autoptr(GVariant) owned = g_variant_ref_sink(body);
    g_autoptr(Channel) channel =
        keeper_connect(workspace, OPEN_STOPPED, nullptr, nullptr, cancellable, error);
    if (!channel)
        return false;
    return keeper_call(workspace, channel, type, owned, cancellable, error);
}

gboolean berth_workspace_change_hosts(BerthWorkspace *workspace, BerthHostChange change,
                                      const char *const *hosts, GCancellable *cancellable, GError **error)
{
    return change_definition(workspace, MSG_CHANGE_HOSTS, g_variant_new("(u^aay)", change, hosts),
                             cancellable, error);
}

gboolean berth_workspace_mount(BerthWorkspace *workspace, const char *source, const char *target,
                               BerthMode mode, gboolean force, GCancellable *cancellable, GError **error)
{
    g_autoptr(Share) share = share_resolve(source, target, (ShareMode)mode, error);
    if (!share)
        return false;
    return change_definition(workspace, MSG_SHARE, g_variant_new("(@a{sv}b)", record_pack(share), force),
                             cancellable, error);
}

/* `typed` is DST, or the SRC that it was mounted from. The keeper refuses one that is neither. */
static char *find_target(const Spec *spec, const char *typed)
{
    g_autofree char *target = target_parse(typed, nullptr);
    if (target && spec_find_share(spec, target))
        return g_steal_pointer(&target);
    g_autofree char *absolute = g_canonicalize_filename(typed, nullptr);
    g_autofree char *source = resolve_what_exists(absolute);
    FOR_EACH (const Share, share, spec->shares)
        if (g_str_equal(share->source, source))
            return g_strdup(share->target);
    return g_steal_pointer(&absolute);
}

gboolean berth_workspace_unmount(BerthWorkspace *workspace, const char *target, gboolean force,
                                 GCancellable *cancellable, GError **error)
{
    g_autoptr(Store) store = store_open(workspace->name, error);
    if (!store)
        return false;
    g_autoptr(Spec) spec = store_read_spec(store, error);
    if (!spec)
        return false;
    g_autofree char *found = find_target(spec, target);
    return change_definition(workspace, MSG_UNSHARE, g_variant_new("(^ayb)", found, force), cancellable,
                             error);
}
