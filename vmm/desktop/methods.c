/* The table of methods, and those that concern the whole "VM". */
#include "desktop/desktop.h"

#include "console/print.h"

#include <signal.h>

/* In base64, with the rest of a reply, this just fits a frame. */
#define MAX_READ "7678K"
#define MAX_READ_SIZE ((gsize)7678 * 1024)

void server_log(const char *subject, const char *text)
{
    g_autofree char *line = g_strconcat(subject, ": ", text, nullptr);
    print_notice(nullptr, BERTH_NOTICE_INFO, line, nullptr);
}

static bool accept_only(Request *request, GError **error)
{
    return true;
}

/* berth does not probe the API: this says that its proxy is there. */
static void report_status(Server *server, Connection *only)
{
    GString *events[] = {g_string_new(nullptr), g_string_new(nullptr)};
    json_append(events[0], "{'type':'networkStatus','status':%s}",
                server->connected ? "CONNECTED" : "NOT_CONNECTED");
    json_append(events[1], "{'type':'apiReachability','status':%s}",
                server->connected ? "REACHABLE" : "UNREACHABLE");
    for (gsize i = 0; i < G_N_ELEMENTS(events); i++) {
        if (only)
            connection_emit(only, events[i]);
        else
            server_emit(server, events[i]);
    }
}

static void subscribe(Request *request)
{
    connection_subscribe(request->connection);
    if (request->server->connected)
        report_status(request->server, request->connection);
}

static bool subscribe_events(Request *request, GError **error)
{
    json_append(request->result, "'subscribed':true");
    request->then = subscribe;
    return true;
}

static void report_step(Server *server, const char *status)
{
    GString *event = g_string_new(nullptr);
    json_append(event, "{'type':'startupStep','step':'sandbox','status':%s}", status);
    server_emit(server, event);
}

typedef struct {
    Server *server;
    GCancellable *cancellable;
} Trial;

/* Takes `error`. */
static void end_trial(Trial *trial, GError *error)
{
    Server *server = trial->server;
    if (!g_cancellable_is_cancelled(trial->cancellable)) {
        if (error)
            report_failure(error);
        server->running = server->connected = !error;
        report_step(server, error ? "failed" : "completed");
        report_status(server, nullptr);
    }
    g_clear_error(&error);
    g_object_unref(trial->cancellable);
    g_free(trial);
}

static void on_trial_ended(GObject *process, GAsyncResult *result, gpointer trial)
{
    GError *error = nullptr;
    berth_process_wait_finish(BERTH_PROCESS(process), result, nullptr, &error);
    end_trial(trial, error);
}

static void on_trial_started(GObject *workspace, GAsyncResult *result, gpointer data)
{
    Trial *trial = data;
    GError *error = nullptr;
    g_autoptr(BerthProcess) process = berth_workspace_run_finish(BERTH_WORKSPACE(workspace), result, &error);
    if (process)
        berth_process_wait_async(process, trial->cancellable, on_trial_ended, trial);
    else
        end_trial(trial, error);
}

/* Each session has a sandbox of its own, so the "guest" is connected once one has been seen to run a command.
 */
static void start_trial(Request *request)
{
    g_autoptr(BerthWorkspace) workspace = berth_workspace_new(nullptr);
    Trial *trial = g_new(Trial, 1);
    *trial = (Trial){request->server, g_object_ref(request->cancellable)};
    report_step(request->server, "started");
    g_signal_connect(workspace, "notice", G_CALLBACK(print_notice), nullptr);
    berth_workspace_run_async(workspace, request->server->options, (const char *[]){"true", nullptr},
                              trial->cancellable, on_trial_started, trial);
}

static void replace_text(Server *server, char **member, char *text)
{
    [[maybe_unused]] g_autoptr(GMutexLocker) lock = g_mutex_locker_new(&server->lock);
    g_free(*member);
    *member = text;
}

static bool start_vm(Request *request, GError **error)
{
    Server *server = request->server;
    replace_text(server, &server->probe_host, endpoint_rule(request->params, "apiProbeURL"));
    request->then = server->running ? nullptr : start_trial;
    server->running = true;
    return true;
}

static gpointer stop_session(gpointer data)
{
    Session *session = data;
    [[maybe_unused]] g_autoptr(GMutexLocker) busy = g_mutex_locker_new(&session->busy);
    /* Not one that a later call has started again meanwhile. */
    if (!session->started_under || g_cancellable_is_cancelled(session->started_under))
        berth_workspace_stop(session->workspace, nullptr, nullptr);
    return nullptr;
}

static bool stop_sessions(Request *request, GError **error)
{
    g_autoptr(GPtrArray) sessions = sessions_stored(request->server);
    g_autoptr(GPtrArray) threads = g_ptr_array_new();
    FOR_EACH (Session, session, sessions)
        if (berth_workspace_get_state(session->workspace) != BERTH_STATE_STOPPED)
            g_ptr_array_add(threads, g_thread_new("stop", stop_session, session));
    FOR_EACH (GThread, thread, threads)
        g_thread_join(thread);
    return true;
}

static bool stop_vm(Request *request, GError **error)
{
    Server *server = request->server;
    g_cancellable_cancel(server->stopping);
    g_object_unref(server->stopping);
    server->stopping = g_cancellable_new();
    server->running = server->connected = false;
    request->work = stop_sessions;
    return true;
}

static bool is_running(Request *request, GError **error)
{
    json_append(request->result, "'running':%j", truth(request->server->running));
    return true;
}

static bool is_guest_connected(Request *request, GError **error)
{
    json_append(request->result, "'connected':%j", truth(request->server->connected));
    return true;
}

static bool install_sdk(Request *request, GError **error)
{
    g_autofree char *subpath = member_text(request->params, "sdkSubpath", error);
    g_autofree char *version = subpath ? member_text(request->params, "version", error) : nullptr;
    if (version)
        replace_text(request->server, &request->server->cli,
                     g_strconcat(subpath, "/", version, "/claude", nullptr));
    return version != nullptr;
}

static Process *find_process(const Request *request)
{
    g_autofree char *id = member_text(request->params, "id", nullptr);
    return id ? g_hash_table_lookup(request->server->processes, id) : nullptr;
}

static bool write_stdin(Request *request, GError **error)
{
    Process *process = find_process(request);
    GBytes *data = process ? node_bytes(member_node(request->params, "data")) : nullptr;
    return data ? process_write(process, data, error)
                : fail(error, BERTH_ERROR_NOT_FOUND, "there is no such process, or 'data' is no string");
}

static bool kill_process(Request *request, GError **error)
{
    Process *process = find_process(request);
    g_autofree char *given = member_text(request->params, "signal", nullptr);
    const char *name =
        !given || !*given ? "TERM" : given + (g_ascii_strncasecmp(given, "SIG", 3) == 0 ? 3 : 0);
    for (int number = 1; number <= SIGSYS; number++) {
        if (g_ascii_strcasecmp(name, sigabbrev_np(number)) != 0)
            continue;
        if (process)
            process_signal(process, number);
        return true;
    }
    return fail(error, BERTH_ERROR_INVALID, "there is no signal '%.40s'", given);
}

static bool is_process_running(Request *request, GError **error)
{
    const Process *process = find_process(request);
    json_append(request->result, "'running':%j", truth(process && !process->exited));
    if (process && process->exited)
        json_append(request->result, ",'exitCode':%d", (gint64)process->status);
    return true;
}

static BerthProcess *start_reading(Request *request, Session *session, const char *path, GError **error)
{
    g_autoptr(BerthOptions) options = berth_options_new();
    [[maybe_unused]] g_autoptr(GMutexLocker) busy = g_mutex_locker_new(&session->busy);
    if (!berth_options_set(options, "max-bytes", MAX_READ, error) ||
        !berth_options_set(options, "workdir", session->home, error) ||
        !session_open(session, false, request->cancellable, error))
        return nullptr;
    session_drop_missing(session, request->cancellable);
    return session_start(session, request->cancellable, error)
               ? berth_workspace_fs(session->workspace, options, (const char *[]){"read", path, nullptr},
                                    request->cancellable, error)
               : nullptr;
}

static bool read_file(Request *request, GError **error)
{
    g_autofree char *name = member_text(request->params, "processName", error);
    g_autofree char *path = name ? member_text(request->params, "filePath", error) : nullptr;
    Session *session = path ? session_get(request->server, name, error) : nullptr;
    g_autoptr(BerthProcess) process = session ? start_reading(request, session, path, error) : nullptr;
    g_autoptr(GBytes) content = nullptr;
    int status = 0;
    if (!process || !berth_process_communicate(process, nullptr, MAX_READ_SIZE, &content, nullptr, &status,
                                               request->cancellable, error))
        return false;
    if (status != 0 || berth_process_was_cut(process))
        return fail(error, BERTH_ERROR_TOO_LARGE, "%s: %s", path,
                    status ? "reading was interrupted"
                           : "a file of more than " MAX_READ " does not fit a frame");
    g_autofree char *encoded = g_base64_encode(g_bytes_get_data(content, nullptr), g_bytes_get_size(content));
    json_append(request->result, "'content':'%j'", encoded);
    return true;
}

static bool set_debug_logging(Request *request, GError **error)
{
    request->server->debugging = member_flag(request->params, "enabled");
    return true;
}

static bool get_network_drives(Request *request, GError **error)
{
    json_append(request->result, "'drives':[]");
    return true;
}

static const struct {
    const char *name;
    Step begin; /* in the main loop */
    Step work;
} methods[] = {
    {"configure", accept_only},
    {"createVM", accept_only},
    {"addApprovedOauthToken", accept_only},
    {"sendGuestResponse", accept_only},
    {"subscribeEvents", subscribe_events},
    {"startVM", start_vm},
    {"stopVM", stop_vm},
    {"isRunning", is_running},
    {"isGuestConnected", is_guest_connected},
    {"installSdk", install_sdk},
    {"spawn", spawn_begin},
    {"writeStdin", write_stdin},
    {"kill", kill_process},
    {"isProcessRunning", is_process_running},
    {"mountPath", mount_path_begin},
    {"readFile", accept_only, read_file},
    {"setDebugLogging", set_debug_logging},
    {"getSessionsDiskInfo", accept_only, disk_report},
    {"deleteSessionDirs", accept_only, disk_delete},
    {"pruneSessionCaches", accept_only, disk_prune},
    {"getNetworkDrives", get_network_drives},
};

static gboolean finish_in_main_loop(gpointer request)
{
    request_finish(request);
    return G_SOURCE_REMOVE;
}

void request_work(gpointer request, gpointer unused)
{
    Request *own = request;
    own->work(own, &own->error);
    g_idle_add_full(G_PRIORITY_DEFAULT, finish_in_main_loop, own, nullptr);
}

void request_serve(Request *request, const char *method)
{
    gsize index = 0;
    while (index < G_N_ELEMENTS(methods) && !g_str_equal(methods[index].name, method))
        index++;
    /* Never the parameters, which hold tokens. */
    if (request->server->debugging && index < G_N_ELEMENTS(methods))
        server_log("call", method);
    if (index == G_N_ELEMENTS(methods)) {
        g_set_error(&request->error, BERTH_ERROR, BERTH_ERROR_NOT_FOUND,
                    "Unknown method: %.200s (handler not registered)", method);
    } else {
        request->work = methods[index].work;
        methods[index].begin(request, &request->error);
    }
    if (request->work && !request->error)
        g_thread_pool_push(request->server->pool, request, nullptr);
    else
        request_finish(request);
}
