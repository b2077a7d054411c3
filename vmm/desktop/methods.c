/* The table of methods, a request's way from its frame to its reply, and the methods that need few lines. */
#include "desktop/methods.h"

#include "desktop/connection.h"
#include "desktop/params.h"
#include "desktop/process.h"

static bool acknowledge(Request *request, GError **error)
{
    return true;
}

static Process *find_process(const Request *request)
{
    g_autofree char *id = node_text(member_node(request->params, "id"));
    return id ? processes_find(request->server->processes, id) : nullptr;
}

static bool write_stdin(Request *request, GError **error)
{
    Process *process = find_process(request);
    if (!process)
        return fail(error, BERTH_ERROR_NOT_FOUND, "there is no such process");
    g_autoptr(GBytes) data = node_bytes(member_node(request->params, "data"));
    if (!data)
        return fail(error, BERTH_ERROR_INVALID, "'data' must be a string");
    return process_write(process, data, error);
}

/* The app also kills processes that have ended, so an unknown id is no error. */
static bool kill_process(Request *request, GError **error)
{
    int number;
    if (!params_signal(request->params, &number, error))
        return false;
    Process *process = find_process(request);
    if (process)
        process_signal(process, number);
    return true;
}

static bool is_process_running(Request *request, GError **error)
{
    const Process *process = find_process(request);
    int status;
    bool has_exited = process && process_has_exited(process, &status);
    json_object_set_boolean_member(request->result, "running", process && !has_exited);
    if (has_exited)
        json_object_set_int_member(request->result, "exitCode", status);
    return true;
}

static bool set_debug_logging(Request *request, GError **error)
{
    request->server->logs_calls = member_flag(request->params, "enabled");
    return true;
}

static bool get_network_drives(Request *request, GError **error)
{
    object_add_array(request->result, "drives");
    return true;
}

typedef struct {
    const char *name;
    RequestStep in_main_loop, in_thread; /* one of them */
} Method;

static const Method methods[] = {
    {"configure", acknowledge},
    {"createVM", acknowledge},
    {"addApprovedOauthToken", acknowledge},
    {"sendGuestResponse", acknowledge},
    {"subscribeEvents", method_subscribe_events},
    {"startVM", method_start_vm},
    {"stopVM", method_stop_vm},
    {"isRunning", method_is_running},
    {"isGuestConnected", method_is_guest_connected},
    {"installSdk", method_install_sdk},
    {"spawn", method_spawn},
    {"writeStdin", write_stdin},
    {"kill", kill_process},
    {"isProcessRunning", is_process_running},
    {"mountPath", method_mount_path},
    {"setDebugLogging", set_debug_logging},
    {"getNetworkDrives", get_network_drives},
    {"readFile", .in_thread = method_read_file},
    {"getSessionsDiskInfo", .in_thread = method_get_disk_info},
    {"deleteSessionDirs", .in_thread = method_delete_sessions},
    {"pruneSessionCaches", .in_thread = method_prune_caches},
};

static const Method *find_method(const char *name)
{
    for (gsize i = 0; i < G_N_ELEMENTS(methods); i++)
        if (g_str_equal(methods[i].name, name))
            return &methods[i];
    return nullptr;
}

/* Sends the reply, and frees the request. */
static gboolean finish(gpointer data)
{
    Request *request = data;
    connection_reply(request->connection, request->message, request->result, request->error);
    if (request->after_reply)
        request->after_reply(request);
    connection_end_request(request->connection);
    g_clear_pointer(&request->process, process_unref);
    g_clear_error(&request->error);
    g_object_unref(request->cancellable);
    json_object_unref(request->result);
    json_node_unref(request->message);
    g_free(request);
    return G_SOURCE_REMOVE;
}

void methods_work(gpointer data, gpointer unused)
{
    Request *request = data;
    /* The error alone decides the reply. */
    (void)request->work(request, &request->error);
    g_idle_add_full(G_PRIORITY_DEFAULT, finish, request, nullptr);
}

[[nodiscard]] static bool begin(Request *request, GError **error)
{
    g_autofree char *name = node_text(member_node(node_object(request->message), "method"));
    const Method *method = name ? find_method(name) : nullptr;
    /* The app recognises these words as "not supported". */
    if (!method)
        return fail(error, BERTH_ERROR_NOT_FOUND, "Unknown method: %.200s (handler not registered)",
                    name ? name : "");
    /* Never the parameters, which hold tokens. */
    if (request->server->logs_calls)
        server_log("call", name);
    else
        g_debug("call: %s", name);
    request->work = method->in_thread;
    return method->in_thread || method->in_main_loop(request, error);
}

void methods_serve(Connection *connection, JsonNode *message, gpointer data)
{
    Server *server = data;
    Request *request = g_new(Request, 1);
    *request = (Request){
        .server = server,
        .connection = connection,
        .message = message,
        .params = member_object(node_object(message), "params"),
        .result = json_object_new(),
        .cancellable = g_object_ref(server->stopping),
    };
    bool begun = begin(request, &request->error);
    if (!begun || !request->work) {
        finish(request);
        return;
    }
    g_autoptr(GError) error = nullptr;
    /* The request is in the pool's queue even so, and runs when a thread is free. */
    if (!g_thread_pool_push(server->pool, request, &error))
        server_log("a call has to wait", error->message);
}
