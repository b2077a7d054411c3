/* A session of the app is a lasting workspace, whose HOME is /sessions/NAME. */
#include "desktop/desktop.h"

#include "util/values.h"

#define SESSIONS "/sessions"
#define MAX_SESSION_NAME 200
#define MAX_PLAIN_NAME 48

static void on_notice(BerthWorkspace *workspace, BerthNotice kind, const char *text, gpointer unused)
{
    if (kind == BERTH_NOTICE_INFO || kind == BERTH_NOTICE_WARNING || kind == BERTH_NOTICE_REFUSED)
        server_log(berth_workspace_get_name(workspace), text);
}

static Session *session_new(Server *server, const char *name)
{
    bool is_plain =
        strlen(name) <= MAX_PLAIN_NAME && !name[strspn(name, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_-")];
    g_autofree char *digest = g_compute_checksum_for_string(G_CHECKSUM_SHA256, name, -1);
    g_autofree char *workspace = is_plain ? g_strconcat(SESSION_PREFIX, name, nullptr)
                                          : g_strdup_printf(SESSION_PREFIX ".%.24s", digest);
    Session *session = g_new(Session, 1);
    *session = (Session){server,
                         g_strdup(name),
                         path_join(SESSIONS, name),
                         berth_workspace_new(workspace),
                         g_ptr_array_new_with_free_func(process_release),
                         .mounted = mounts_new()};
    g_signal_connect(session->workspace, "notice", G_CALLBACK(on_notice), nullptr);
    return session;
}

Session *session_get(Server *server, const char *name, GError **error)
{
    if (!*name || strpbrk(name, "/:\n") || g_str_equal(name, ".") || g_str_equal(name, "..") ||
        strlen(name) > MAX_SESSION_NAME) {
        g_set_error(error, BERTH_ERROR, BERTH_ERROR_INVALID,
                    "a session's name is that of one folder, of up to %d bytes and without a colon",
                    MAX_SESSION_NAME);
        return nullptr;
    }
    [[maybe_unused]] g_autoptr(GMutexLocker) lock = g_mutex_locker_new(&server->lock);
    Session *session = g_hash_table_lookup(server->sessions, name);
    if (!session) {
        session = session_new(server, name);
        g_hash_table_insert(server->sessions, session->name, session);
    }
    return session;
}

GPtrArray *sessions_stored(Server *server)
{
    GPtrArray *sessions = g_ptr_array_new();
    g_autoptr(BerthHost) host = berth_host_new();
    g_autoptr(GVariant) workspaces = berth_host_list_workspaces(host, nullptr, nullptr);
    for (gsize i = 0; i < g_variant_n_children(workspaces); i++) {
        g_autoptr(GVariant) workspace = g_variant_get_child_value(workspaces, i);
        const char *name = "", *home = "";
        g_variant_lookup(workspace, "name", "&s", &name);
        g_variant_lookup(workspace, "home", "&s", &home);
        Session *session = g_str_has_prefix(home, SESSIONS "/")
                               ? session_get(server, path_below(home, SESSIONS), nullptr)
                               : nullptr;
        if (session && g_str_equal(name, berth_workspace_get_name(session->workspace)))
            g_ptr_array_add(sessions, session);
    }
    return sessions;
}

GPtrArray *session_processes(Session *session, const Process *other_than)
{
    GPtrArray *processes = g_ptr_array_new_with_free_func(process_release);
    [[maybe_unused]] g_autoptr(GMutexLocker) lock = g_mutex_locker_new(&session->server->lock);
    FOR_EACH (Process, process, session->live)
        if (process != other_than)
            g_ptr_array_add(processes, g_atomic_rc_box_acquire(process));
    return processes;
}

/* Any other share is from the server's own options. */
static void learn_mounts(Session *session, GVariant *report)
{
    g_autoptr(GVariantIter) shares = nullptr;
    g_autofree char *folder = path_join(session->home, "mnt");
    g_hash_table_remove_all(session->mounted);
    g_variant_lookup(report, "shares", "aa{sv}", &shares);
    for (GVariant *share; shares && g_variant_iter_loop(shares, "@a{sv}", &share);) {
        const char *source = "", *target = "", *mode = "";
        g_variant_lookup(share, "source", "&s", &source);
        g_variant_lookup(share, "target", "&s", &target);
        g_variant_lookup(share, "mode", "&s", &mode);
        for (guint i = 0; share_mode_names[i]; i++)
            if (g_str_equal(mode, share_mode_names[i]) &&
                (path_below(target, folder) || g_str_equal(target, CLI_INSIDE)))
                g_hash_table_insert(session->mounted, g_strdup(target), mount_new(source, i));
    }
}

bool session_open(Session *session, bool create, GCancellable *cancellable, GError **error)
{
    BerthState state = berth_workspace_get_state(session->workspace);
    /* A stopVM that is still on its way to this session. */
    if (session->running && g_cancellable_is_cancelled(session->started_under) &&
        berth_workspace_stop(session->workspace, nullptr, nullptr))
        state = BERTH_STATE_STOPPED;
    if (state == BERTH_STATE_RUNNING && session->running)
        return true;
    session->running = false;
    g_clear_pointer(&session->hosts, g_free);
    if (state == BERTH_STATE_ABSENT && !create)
        return fail(error, BERTH_ERROR_NOT_FOUND, "there is no session '%s'", session->name);
    g_autoptr(BerthOptions) options = berth_options_copy(session->server->options);
    if (state == BERTH_STATE_ABSENT &&
        !(berth_options_set(options, "home", session->home, error) &&
          berth_workspace_create(session->workspace, options, cancellable, error)))
        return false;
    g_autoptr(GVariant) report = berth_workspace_inspect(session->workspace, cancellable, error);
    const char *home = "";
    if (!report)
        return false;
    g_variant_lookup(report, "home", "&s", &home);
    if (!g_str_equal(home, session->home))
        return fail(error, BERTH_ERROR_EXISTS,
                    "workspace '%s' is damaged, or not this session's; remove it with 'berth rm'",
                    berth_workspace_get_name(session->workspace));
    g_clear_pointer(&session->home_on_host, g_free);
    g_variant_lookup(report, "home_on_host", "s", &session->home_on_host);
    learn_mounts(session, report);
    return true;
}

bool session_start(Session *session, GCancellable *cancellable, GError **error)
{
    if (g_cancellable_set_error_if_cancelled(cancellable, error))
        return false;
    if (!session->running)
        g_set_object(&session->started_under, cancellable);
    session->running = session->running || berth_workspace_start(session->workspace, session->server->options,
                                                                 cancellable, error);
    return session->running;
}
