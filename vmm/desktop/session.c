/* Names a session's workspace, and keeps what the server knows of it true, also when others stop or change
 * it. */
#include "desktop/session.h"

#include "desktop/mount.h"
#include "desktop/process.h"
#include "util/values.h"

#define SESSIONS "/sessions"
#define WORKSPACE_PREFIX "cowork-"

static constexpr gsize MAX_SESSION_NAME = 200;
static constexpr gsize MAX_PLAIN_NAME = 48;

static void on_notice(BerthWorkspace *workspace, BerthNotice kind, const char *text, gpointer unused)
{
    if (kind == BERTH_NOTICE_INFO || kind == BERTH_NOTICE_WARNING || kind == BERTH_NOTICE_REFUSED)
        server_log(berth_workspace_get_name(workspace), text);
}

/* A name that a workspace cannot have is replaced by a dot and its digest. No plain name has a dot. */
static char *workspace_name(const char *name)
{
    gsize plain = strspn(name, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_-");
    if (!name[plain] && plain <= MAX_PLAIN_NAME)
        return g_strconcat(WORKSPACE_PREFIX, name, nullptr);
    g_autofree char *digest = g_compute_checksum_for_string(G_CHECKSUM_SHA256, name, -1);
    return g_strdup_printf(WORKSPACE_PREFIX ".%.24s", digest);
}

static Session *session_new(Server *server, const char *name)
{
    g_autofree char *workspace = workspace_name(name);
    Session *session = g_new(Session, 1);
    *session = (Session){
        .server = server,
        .name = g_strdup(name),
        .home = path_join(SESSIONS, name),
        .workspace = berth_workspace_new(workspace),
        .live = g_ptr_array_new_with_free_func(process_unref),
        .mounted = mount_table_new(),
    };
    g_mutex_init(&session->busy);
    g_signal_connect(session->workspace, "notice", G_CALLBACK(on_notice), nullptr);
    return session;
}

static bool is_session_name(const char *name)
{
    if (!*name || g_str_equal(name, ".") || g_str_equal(name, ".."))
        return false;
    return !strpbrk(name, "/:\n") && strlen(name) <= MAX_SESSION_NAME;
}

static Session *find_or_add(Server *server, const char *name)
{
    [[maybe_unused]] g_autoptr(GMutexLocker) lock = g_mutex_locker_new(&server->lock);
    Session *session = g_hash_table_lookup(server->sessions, name);
    if (!session) {
        session = session_new(server, name);
        g_hash_table_insert(server->sessions, session->name, session);
    }
    return session;
}

Session *session_get(Server *server, const char *name, GError **error)
{
    if (is_session_name(name))
        return find_or_add(server, name);
    g_set_error(error, BERTH_ERROR, BERTH_ERROR_INVALID,
                "a session's name is that of one folder, of up to %zu bytes and without a colon",
                MAX_SESSION_NAME);
    return nullptr;
}

/* The session that a workspace belongs to, or nullptr. A digest cannot be reversed, so HOME gives the name.
 */
static Session *session_of(Server *server, GVariant *workspace)
{
    const char *name, *home;
    if (!g_variant_lookup(workspace, "name", "&s", &name) ||
        !g_variant_lookup(workspace, "home", "&s", &home))
        return nullptr;
    const char *session_name = path_below(home, SESSIONS);
    if (!session_name || !is_session_name(session_name))
        return nullptr;
    g_autofree char *expected = workspace_name(session_name);
    return g_str_equal(name, expected) ? find_or_add(server, session_name) : nullptr;
}

GPtrArray *sessions_stored(Server *server, GError **error)
{
    g_autoptr(BerthHost) host = berth_host_new();
    g_autoptr(GVariant) workspaces = berth_host_list_workspaces(host, nullptr, error);
    if (!workspaces)
        return nullptr;
    GPtrArray *sessions = g_ptr_array_new();
    for (gsize i = 0; i < g_variant_n_children(workspaces); i++) {
        g_autoptr(GVariant) workspace = g_variant_get_child_value(workspaces, i);
        Session *session = session_of(server, workspace);
        if (session)
            g_ptr_array_add(sessions, session);
    }
    return sessions;
}

void session_add_process(Session *session, Process *process)
{
    [[maybe_unused]] g_autoptr(GMutexLocker) lock = g_mutex_locker_new(&session->server->lock);
    g_ptr_array_add(session->live, process_ref(process));
}

void session_remove_process(Session *session, Process *process)
{
    [[maybe_unused]] g_autoptr(GMutexLocker) lock = g_mutex_locker_new(&session->server->lock);
    g_ptr_array_remove(session->live, process);
}

GPtrArray *session_processes(Session *session, const Process *other_than)
{
    GPtrArray *processes = g_ptr_array_new_with_free_func(process_unref);
    [[maybe_unused]] g_autoptr(GMutexLocker) lock = g_mutex_locker_new(&session->server->lock);
    FOR_EACH (Process, process, session->live)
        if (process != other_than)
            g_ptr_array_add(processes, process_ref(process));
    return processes;
}

[[nodiscard]] static bool fail_as_damaged(const Session *session, GError **error)
{
    return fail(error, BERTH_ERROR_EXISTS,
                "workspace '%s' is damaged, or not this session's; remove it with 'berth rm'",
                berth_workspace_get_name(session->workspace));
}

/* A share that was missed here would stay visible to every later process, so each must be readable. */
[[nodiscard]] static bool read_share(Session *session, GVariant *share, GError **error)
{
    const char *source, *target, *mode_name;
    if (!g_variant_lookup(share, "source", "&s", &source) ||
        !g_variant_lookup(share, "target", "&s", &target) ||
        !g_variant_lookup(share, "mode", "&s", &mode_name))
        return fail_as_damaged(session, error);
    /* Any other share is from the server's own options. */
    g_autofree char *folder = path_join(session->home, "mnt");
    if (!path_below(target, folder) && !g_str_equal(target, CLI_TARGET))
        return true;
    guint mode;
    if (!parse_choice(mode_name, share_mode_names, &mode, error))
        return false;
    g_hash_table_insert(session->mounted, g_strdup(target), mount_new(source, mode));
    return true;
}

[[nodiscard]] static bool read_workspace(Session *session, GCancellable *cancellable, GError **error)
{
    g_autoptr(GVariant) report = berth_workspace_inspect(session->workspace, cancellable, error);
    if (!report)
        return false;
    const char *home;
    if (!g_variant_lookup(report, "home", "&s", &home) || !g_str_equal(home, session->home))
        return fail_as_damaged(session, error);
    g_clear_pointer(&session->home_on_host, g_free);
    if (!g_variant_lookup(report, "home_on_host", "s", &session->home_on_host))
        return fail_as_damaged(session, error);
    g_autoptr(GVariant) shares = g_variant_lookup_value(report, "shares", G_VARIANT_TYPE("aa{sv}"));
    if (!shares)
        return fail_as_damaged(session, error);
    g_hash_table_remove_all(session->mounted);
    for (gsize i = 0; i < g_variant_n_children(shares); i++) {
        g_autoptr(GVariant) share = g_variant_get_child_value(shares, i);
        if (!read_share(session, share, error))
            return false;
    }
    return true;
}

[[nodiscard]] static bool create_workspace(Session *session, GCancellable *cancellable, GError **error)
{
    g_autoptr(BerthOptions) options = berth_options_copy(session->server->options);
    if (!berth_options_set(options, "home", session->home, error))
        return false;
    g_debug("creating workspace %s for a session", berth_workspace_get_name(session->workspace));
    return berth_workspace_create(session->workspace, options, cancellable, error);
}

bool session_stop(Session *session, GError **error)
{
    if (session->started_under && !g_cancellable_is_cancelled(session->started_under))
        return true;
    if (berth_workspace_get_state(session->workspace) == BERTH_STATE_ABSENT)
        return true;
    return berth_workspace_stop(session->workspace, nullptr, error);
}

bool session_open(Session *session, bool create, GCancellable *cancellable, GError **error)
{
    /* A stopVM may still be on its way to this session. Its processes must end before new ones start. */
    if (session->running && !session_stop(session, error))
        return false;
    BerthState state = berth_workspace_get_state(session->workspace);
    if (state == BERTH_STATE_RUNNING && session->running)
        return true;
    session->running = false;
    g_clear_pointer(&session->hosts, g_free);
    if (state == BERTH_STATE_ABSENT && !create)
        return fail(error, BERTH_ERROR_NOT_FOUND, "there is no session '%s'", session->name);
    if (state == BERTH_STATE_ABSENT && !create_workspace(session, cancellable, error))
        return false;
    return read_workspace(session, cancellable, error);
}

bool session_start(Session *session, GCancellable *cancellable, GError **error)
{
    if (g_cancellable_set_error_if_cancelled(cancellable, error))
        return false;
    if (session->running)
        return true;
    g_set_object(&session->started_under, cancellable);
    session->running =
        berth_workspace_start(session->workspace, session->server->options, cancellable, error);
    return session->running;
}
