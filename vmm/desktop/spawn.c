/* spawn and mountPath: what a process is given. */
#include "desktop/desktop.h"

#define API_HOST "api.anthropic.com"
#define TOKEN_VARIABLE "CLAUDE_CODE_OAUTH_TOKEN"

static const char *const credentials[] = {
    TOKEN_VARIABLE,
    "ANTHROPIC_API_KEY",
    "ANTHROPIC_AUTH_TOKEN",
    "CLAUDE_CODE_USE_BEDROCK",
    "CLAUDE_CODE_USE_VERTEX",
    "CLAUDE_CODE_USE_FOUNDRY",
    nullptr,
};

static bool set_variable(BerthOptions *options, const char *name, const char *value, GError **error)
{
    g_autofree char *assignment = g_strconcat(name, "=", value, nullptr);
    return berth_options_set(options, "env", assignment, error);
}

static bool set_environment(JsonObject *params, const Session *session, BerthOptions *options, GError **error)
{
    JsonObject *env = member_object(params, "env");
    g_autoptr(GList) names = env ? json_object_get_members(env) : nullptr;
    g_autofree char *temporary = path_join(session->home, "tmp");
    g_autofree char *token = member_text(params, "oauthToken", nullptr);
    bool has_credential = false;
    set_variable(options, "TMPDIR", temporary, nullptr);
    for (const GList *name = names; name; name = name->next) {
        g_autofree char *value = member_node(env, name->data) ? member_text(env, name->data, error) : nullptr;
        bool is_credential = g_strv_contains(credentials, name->data);
        if (*error ||
            (value && (*value || !is_credential) && !set_variable(options, name->data, value, error)))
            return false;
        has_credential |= is_credential && value && *value;
    }
    return !token || !*token || has_credential || set_variable(options, TOKEN_VARIABLE, token, error);
}

char *endpoint_rule(JsonObject *object, const char *key)
{
    g_autofree char *text = member_text(object, key, nullptr);
    g_autoptr(GUri) url = text ? g_uri_parse(text, G_URI_FLAGS_SCHEME_NORMALIZE, nullptr) : nullptr;
    const char *host = url ? g_uri_get_host(url) : nullptr;
    if (!host || g_uri_get_port(url) < 0 || strchr(host, '*'))
        return nullptr;
    /* A company's own gateway usually has a private address. */
    return g_strdup_printf(strchr(host, ':') ? "[%s]:%d" : "private:%s:%d", host, g_uri_get_port(url));
}

/* An entry that cannot be read allows nothing. */
static BerthOptions *gather_hosts(Request *request, GError **error)
{
    Server *server = request->server;
    g_autoptr(GPtrArray) hosts = member_texts(request->params, "allowedDomains", error);
    g_autofree char *endpoint = endpoint_rule(member_object(request->params, "env"), "ANTHROPIC_BASE_URL");
    if (!hosts)
        return nullptr;
    strings_add(hosts, API_HOST, endpoint, nullptr);
    g_mutex_lock(&server->lock);
    strings_add(hosts, server->probe_host, nullptr);
    g_mutex_unlock(&server->lock);
    for (const char *const *host = berth_options_get_hosts(server->options); *host; host++)
        strings_add(hosts, *host, nullptr);
    strings_sort(hosts);
    BerthOptions *gathered = berth_options_new();
    FOR_EACH (const char, host, hosts) {
        g_autoptr(GError) fault = nullptr;
        if (!berth_options_set(gathered, "allow-host", host, &fault))
            server_log("allowedDomains", fault->message);
    }
    return gathered;
}

/* While other processes rely on the session's list, one with another list gets a scope of its own. */
static bool set_hosts(Request *request, BerthOptions *options, GError **error)
{
    Session *session = request->process->session;
    g_autoptr(BerthOptions) gathered = gather_hosts(request, error);
    const char *const *hosts = gathered ? berth_options_get_hosts(gathered) : nullptr;
    g_autofree char *joined = hosts ? g_strjoinv(" ", (char **)hosts) : nullptr;
    g_autoptr(GPtrArray) others = session_processes(session, request->process);
    if (!hosts || g_strcmp0(joined, session->hosts) == 0)
        return hosts != nullptr;
    if (others->len > 0) {
        for (; *hosts; hosts++)
            berth_options_set(options, "allow-host", *hosts, nullptr);
        return berth_options_set(options, "own-hosts", nullptr, error);
    }
    if (!berth_workspace_change_hosts(session->workspace, BERTH_HOSTS_REPLACE, hosts, request->cancellable,
                                      error))
        return false;
    g_free(session->hosts);
    session->hosts = g_steal_pointer(&joined);
    return true;
}

static Mount *read_mount(JsonObject *description, const char *path_key, GError **error)
{
    g_autofree char *subpath = member_text(description, path_key, error);
    g_autofree char *mode = !member_node(description, "mode") ? g_strdup("rw")
                            : subpath                         ? member_text(description, "mode", error)
                                                              : nullptr;
    /* Its shape is not known, and a folder that shows what should be hidden is worse than none. */
    JsonNode *hidden = member_node(description, "hide");
    if (subpath && mode && hidden &&
        !(JSON_NODE_HOLDS_ARRAY(hidden) && json_array_get_length(json_node_get_array(hidden)) == 0)) {
        g_set_error(error, BERTH_ERROR, BERTH_ERROR_INVALID,
                    "the mount has a 'hide' list, which berth cannot read");
        return nullptr;
    }
    return subpath && mode ? mount_parse(subpath, mode, error) : nullptr;
}

static void read_mounts(Request *request, JsonObject *mounts, const GList *names)
{
    Process *process = request->process;
    for (const GList *name = names; name; name = name->next) {
        g_autoptr(GError) error = nullptr;
        g_autofree char *target = mount_target(process->session, name->data, &error);
        Mount *mount = target ? read_mount(member_object(mounts, name->data), "path", &error) : nullptr;
        if (mount)
            g_hash_table_insert(process->wanted, g_steal_pointer(&target), mount);
        else
            server_log(name->data, error->message);
    }
    [[maybe_unused]] g_autoptr(GMutexLocker) lock = g_mutex_locker_new(&request->server->lock);
    Mount *cli = request->server->cli ? mount_parse(request->server->cli, "ro", nullptr) : nullptr;
    if (cli)
        g_hash_table_insert(process->wanted, g_strdup(CLI_INSIDE), cli);
}

static void report_failed_mounts(Request *request, const GList *names)
{
    const char *separator = "";
    json_append(request->result, "'id':%s,'failedMounts':[", request->process->id);
    for (const GList *name = names; name; name = name->next) {
        g_autofree char *target = mount_target(request->process->session, name->data, nullptr);
        if (target && g_hash_table_contains(request->process->wanted, target))
            continue;
        json_append(request->result, "%j%s", separator, name->data);
        separator = ",";
    }
    json_append(request->result, "]");
}

static bool spawn_work(Request *request, GError **error)
{
    Process *process = request->process;
    Session *session = process->session;
    JsonObject *mounts = member_object(request->params, "additionalMounts");
    g_autoptr(GList) names = mounts ? json_object_get_members(mounts) : nullptr;
    g_autoptr(BerthOptions) options = berth_options_new();
    g_autofree char *cwd = member_text(request->params, "cwd", nullptr);
    g_autofree char *workdir = g_canonicalize_filename(cwd ? cwd : "", session->home);
    g_autofree char *command = member_text(request->params, "command", error);
    g_autoptr(GPtrArray) argv = command ? member_texts(request->params, "args", error) : nullptr;
    /* Arguments carry prompts, and the tokens of MCP servers. */
    if (!argv || !set_environment(request->params, session, options, error) ||
        !berth_options_set(options, "workdir", workdir, error) ||
        !berth_options_set(options, "secret-arguments", nullptr, error))
        return false;
    g_ptr_array_insert(argv, 0, g_steal_pointer(&command));

    [[maybe_unused]] g_autoptr(GMutexLocker) busy = g_mutex_locker_new(&session->busy);
    read_mounts(request, mounts, names);
    if (!session_open(session, true, request->cancellable, error) ||
        !session_arrange(session, process, options, request->cancellable, error) ||
        !set_hosts(request, options, error) || !session_start(session, request->cancellable, error))
        return false;
    report_failed_mounts(request, names);
    process->handle = berth_workspace_exec(
        session->workspace, options, (const char *const *)strings_get(argv), request->cancellable, error);
    [[maybe_unused]] g_autoptr(GMutexLocker) lock = g_mutex_locker_new(&request->server->lock);
    g_ptr_array_add(session->live, g_atomic_rc_box_acquire(process));
    return process->handle != nullptr;
}

static void attach(Request *request)
{
    process_attach(request->process);
}

bool spawn_begin(Request *request, GError **error)
{
    g_autofree char *id = member_text(request->params, "id", error);
    g_autofree char *name = id ? member_text(request->params, "name", error) : nullptr;
    Session *session = name ? session_get(request->server, name, error) : nullptr;
    const Process *older = session ? g_hash_table_lookup(request->server->processes, id) : nullptr;
    if (!session)
        return false;
    if ((older && !older->over) || strlen(id) > 256)
        return fail(error, BERTH_ERROR_EXISTS,
                    "a process with this id is running, or the id has more than 256 bytes");
    request->process = process_new(request->server, id, session);
    request->work = spawn_work;
    request->then = attach;
    return true;
}

static bool mount_path_work(Request *request, GError **error)
{
    Process *process = request->process;
    Session *session = process->session;
    [[maybe_unused]] g_autoptr(GMutexLocker) busy = g_mutex_locker_new(&session->busy);
    g_autofree char *name = member_text(request->params, "mountName", error);
    g_autofree char *target = name ? mount_target(session, name, error) : nullptr;
    g_autoptr(Mount) mount = target && session_open(session, false, request->cancellable, error)
                                 ? read_mount(request->params, "subpath", error)
                                 : nullptr;
    if (!mount || !session_mount(session, target, mount, false, request->cancellable, error))
        return false;
    g_hash_table_insert(process->wanted, g_steal_pointer(&target), g_steal_pointer(&mount));
    return true;
}

bool mount_path_begin(Request *request, GError **error)
{
    g_autofree char *id = member_text(request->params, "processId", error);
    Process *process = id ? g_hash_table_lookup(request->server->processes, id) : nullptr;
    if (!process)
        return id && fail(error, BERTH_ERROR_NOT_FOUND, "there is no such process");
    request->process = g_atomic_rc_box_acquire(process);
    request->work = mount_path_work;
    return true;
}
