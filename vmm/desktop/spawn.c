/* spawn and mountPath: gives a process its variables, mounts and hosts, and starts it in its session. */
#include "desktop/methods.h"

#include "desktop/params.h"
#include "desktop/process.h"
#include "desktop/session-mounts.h"

static char *copy_text(Server *server, char *const *member)
{
    [[maybe_unused]] g_autoptr(GMutexLocker) lock = g_mutex_locker_new(&server->lock);
    return g_strdup(*member);
}

/* The sorted rules of the process's allowlist. A rule that cannot be read is logged, and allows nothing. */
static GStrv gather_hosts(Request *request, GError **error)
{
    Server *server = request->server;
    g_autoptr(GPtrArray) rules = params_hosts(request->params, error);
    if (!rules)
        return nullptr;
    char *probe_host = copy_text(server, &server->probe_host);
    if (probe_host)
        g_ptr_array_add(rules, probe_host);
    for (const char *const *host = berth_options_get_hosts(server->options); *host; host++)
        strings_add(rules, *host, nullptr);
    strings_sort(rules);
    g_autoptr(BerthOptions) checked = berth_options_new();
    FOR_EACH (const char, rule, rules) {
        g_autoptr(GError) fault = nullptr;
        if (!berth_options_set(checked, "allow-host", rule, &fault))
            server_log("allowedDomains", fault->message);
    }
    return g_strdupv((char **)berth_options_get_hosts(checked));
}

[[nodiscard]] static bool set_own_hosts(BerthOptions *options, char **hosts, GError **error)
{
    g_debug("a process gets an allowlist of its own, because others rely on the session's");
    for (char **host = hosts; *host; host++)
        if (!berth_options_set(options, "allow-host", *host, error))
            return false;
    return berth_options_set(options, "own-hosts", nullptr, error);
}

[[nodiscard]] static bool set_hosts(Request *request, char **hosts, BerthOptions *options, GError **error)
{
    Session *session = process_session(request->process);
    g_autofree char *joined = g_strjoinv(" ", hosts);
    if (g_strcmp0(joined, session->hosts) == 0)
        return true;
    g_autoptr(GPtrArray) others = session_processes(session, request->process);
    if (others->len > 0)
        return set_own_hosts(options, hosts, error);
    /* A change that fails may have been made all the same. */
    g_clear_pointer(&session->hosts, g_free);
    if (!berth_workspace_change_hosts(session->workspace, BERTH_HOSTS_REPLACE, (const char *const *)hosts,
                                      request->cancellable, error))
        return false;
    session->hosts = g_steal_pointer(&joined);
    return true;
}

/* `key` is a member's name in additionalMounts. */
static char *target_of(const Process *process, const char *key, GError **error)
{
    g_autofree char *name = member_name_text(key);
    if (name)
        return mount_target(process_session(process)->home, name, error);
    g_set_error(error, BERTH_ERROR, BERTH_ERROR_INVALID, "a mount's name cannot hold NUL");
    return nullptr;
}

[[nodiscard]] static bool give_mount(Request *request, const char *key, GError **error)
{
    g_autofree char *target = target_of(request->process, key, error);
    if (!target)
        return false;
    JsonObject *description = member_object(member_object(request->params, "additionalMounts"), key);
    Mount *mount = mount_read(description, "path", error);
    if (!mount)
        return false;
    g_hash_table_insert(process_mounts(request->process), g_steal_pointer(&target), mount);
    return true;
}

[[nodiscard]] static bool give_cli(Request *request, GError **error)
{
    g_autofree char *cli = copy_text(request->server, &request->server->cli);
    if (!cli)
        return true;
    Mount *mount = mount_parse(cli, "ro", error);
    if (!mount)
        return false;
    g_hash_table_insert(process_mounts(request->process), g_strdup(CLI_TARGET), mount);
    return true;
}

/* The protocol lets a spawn go ahead without a mount that fails. The reply lists those. */
static void give_mounts(Request *request, const GPtrArray *keys)
{
    g_autoptr(GError) error = nullptr;
    FOR_EACH (const char, key, keys) {
        if (!give_mount(request, key, &error))
            server_log(key, error->message);
        g_clear_error(&error);
    }
    if (!give_cli(request, &error))
        server_log(CLI_TARGET, error->message);
}

static void report_failed_mounts(Request *request, const GPtrArray *keys)
{
    JsonArray *failed = object_add_array(request->result, "failedMounts");
    FOR_EACH (const char, key, keys) {
        /* give_mounts() has logged why a name is refused. */
        g_autofree char *target = target_of(request->process, key, nullptr);
        /* The key is still in the form that strings have in a tree. */
        if (!target || !g_hash_table_contains(process_mounts(request->process), target))
            json_array_add_string_element(failed, key);
    }
}

static GPtrArray *read_argv(JsonObject *params, GError **error)
{
    g_autofree char *command = member_text(params, "command", error);
    if (!command)
        return nullptr;
    GPtrArray *argv = member_texts(params, "args", error);
    if (argv)
        g_ptr_array_insert(argv, 0, g_steal_pointer(&command));
    return argv;
}

static BerthOptions *read_options(JsonObject *params, const char *home, GError **error)
{
    g_autoptr(GPtrArray) variables = params_environment(params, home, error);
    if (!variables)
        return nullptr;
    g_autofree char *cwd = member_text_or(params, "cwd", "", error);
    if (!cwd)
        return nullptr;
    g_autoptr(BerthOptions) options = berth_options_new();
    FOR_EACH (const char, variable, variables)
        if (!berth_options_set(options, "env", variable, error))
            return nullptr;
    g_autofree char *workdir = g_canonicalize_filename(cwd, home);
    if (!berth_options_set(options, "workdir", workdir, error))
        return nullptr;
    /* Arguments carry prompts, and the tokens of MCP servers. */
    if (!berth_options_set(options, "secret-arguments", nullptr, error))
        return nullptr;
    return g_steal_pointer(&options);
}

static bool spawn_in_thread(Request *request, GError **error)
{
    Process *process = request->process;
    Session *session = process_session(process);
    g_autoptr(GPtrArray) argv = read_argv(request->params, error);
    if (!argv)
        return false;
    g_autoptr(BerthOptions) options = read_options(request->params, session->home, error);
    if (!options)
        return false;
    g_auto(GStrv) hosts = gather_hosts(request, error);
    if (!hosts)
        return false;
    g_autoptr(GPtrArray) mount_keys = member_names(request->params, "additionalMounts", error);
    if (!mount_keys)
        return false;

    [[maybe_unused]] g_autoptr(GMutexLocker) busy = g_mutex_locker_new(&session->busy);
    give_mounts(request, mount_keys);
    if (!session_open(session, true, request->cancellable, error))
        return false;
    if (!session_mount_for(session, process, options, request->cancellable, error))
        return false;
    if (!set_hosts(request, hosts, options, error))
        return false;
    if (!session_start(session, request->cancellable, error))
        return false;
    BerthProcess *handle = berth_workspace_exec(
        session->workspace, options, (const char *const *)strings_get(argv), request->cancellable, error);
    if (!handle)
        return false;
    process_set_handle(process, handle);
    object_set_text(request->result, "id", process_id(process));
    report_failed_mounts(request, mount_keys);
    return true;
}

static void attach(Request *request)
{
    process_attach(request->process);
}

/* The process is known from here on, so input and signals that overtake the reply are not lost. */
bool method_spawn(Request *request, GError **error)
{
    g_autofree char *id = member_text(request->params, "id", error);
    if (!id)
        return false;
    g_autofree char *name = member_text(request->params, "name", error);
    if (!name)
        return false;
    Session *session = session_get(request->server, name, error);
    if (!session)
        return false;
    request->process = processes_add(request->server->processes, id, session, error);
    if (!request->process)
        return false;
    request->work = spawn_in_thread;
    request->after_reply = attach;
    return true;
}

static bool mount_in_thread(Request *request, GError **error)
{
    Session *session = process_session(request->process);
    g_autofree char *name = member_text(request->params, "mountName", error);
    if (!name)
        return false;
    g_autofree char *target = mount_target(session->home, name, error);
    if (!target)
        return false;
    [[maybe_unused]] g_autoptr(GMutexLocker) busy = g_mutex_locker_new(&session->busy);
    if (!session_open(session, false, request->cancellable, error))
        return false;
    g_autoptr(Mount) mount = mount_read(request->params, "subpath", error);
    if (!mount)
        return false;
    if (!session_mount(session, target, mount, false, request->cancellable, error))
        return false;
    g_hash_table_insert(process_mounts(request->process), g_steal_pointer(&target), g_steal_pointer(&mount));
    return true;
}

bool method_mount_path(Request *request, GError **error)
{
    g_autofree char *id = member_text(request->params, "processId", error);
    if (!id)
        return false;
    Process *process = processes_find(request->server->processes, id);
    if (!process)
        return fail(error, BERTH_ERROR_NOT_FOUND, "there is no such process");
    request->process = process_ref(process);
    request->work = mount_in_thread;
    return true;
}
