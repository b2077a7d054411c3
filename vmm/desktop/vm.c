/*
 * The app believes in one VM for all of its sessions. berth gives each session a sandbox of its own, so
 * starting "the VM" runs `true` in a throwaway sandbox to show that one works, and stopping it stops them
 * all.
 */
#include "desktop/methods.h"

#include "console/print.h"
#include "desktop/connection.h"
#include "desktop/params.h"
#include "desktop/session.h"

/* To one connection, or for nullptr to every subscriber. */
static void emit_status(Server *server, Connection *only, const char *type, const char *status)
{
    g_autoptr(JsonObject) event = event_new(type);
    object_set_text(event, "status", status);
    if (only)
        connection_emit(only, event);
    else
        connections_emit(server->connections, event);
}

/* berth does not probe the API: this says that its proxy is there. */
static void report_network(Server *server, Connection *only)
{
    emit_status(server, only, "networkStatus", server->connected ? "CONNECTED" : "NOT_CONNECTED");
    emit_status(server, only, "apiReachability", server->connected ? "REACHABLE" : "UNREACHABLE");
}

static void report_step(Server *server, const char *status)
{
    g_autoptr(JsonObject) event = event_new("startupStep");
    object_set_text(event, "step", "sandbox");
    object_set_text(event, "status", status);
    connections_emit(server->connections, event);
}

/* The app subscribes and starts the VM at the same time, so a late subscriber is told the status again. */
static void subscribe(Request *request)
{
    connection_subscribe(request->connection);
    if (request->server->connected)
        report_network(request->server, request->connection);
}

bool method_subscribe_events(Request *request, GError **error)
{
    json_object_set_boolean_member(request->result, "subscribed", true);
    request->after_reply = subscribe;
    return true;
}

typedef struct {
    Server *server;
    GCancellable *cancellable;
} SelfTest;

/* Frees `test`. */
static void end_self_test(SelfTest *test, const GError *error)
{
    Server *server = test->server;
    if (!g_cancellable_is_cancelled(test->cancellable)) {
        /* The server goes on, so the exit status has no use. */
        if (error)
            (void)report_failure(error);
        server->running = server->connected = !error;
        report_step(server, error ? "failed" : "completed");
        report_network(server, nullptr);
    }
    g_object_unref(test->cancellable);
    g_free(test);
}

static void on_self_test_exited(GObject *process, GAsyncResult *result, gpointer test)
{
    g_autoptr(GError) error = nullptr;
    int status;
    if (berth_process_wait_finish(BERTH_PROCESS(process), result, &status, &error) && status != 0)
        g_set_error(&error, BERTH_ERROR, BERTH_ERROR_FAILED, "'true' has exited with %d in a new sandbox",
                    status);
    end_self_test(test, error);
}

static void on_self_test_started(GObject *workspace, GAsyncResult *result, gpointer data)
{
    SelfTest *test = data;
    g_autoptr(GError) error = nullptr;
    g_autoptr(BerthProcess) process = berth_workspace_run_finish(BERTH_WORKSPACE(workspace), result, &error);
    if (process)
        berth_process_wait_async(process, test->cancellable, on_self_test_exited, test);
    else
        end_self_test(test, error);
}

static void start_self_test(Request *request)
{
    g_autoptr(BerthWorkspace) workspace = berth_workspace_new(nullptr);
    SelfTest *test = g_new(SelfTest, 1);
    *test = (SelfTest){request->server, g_object_ref(request->cancellable)};
    report_step(request->server, "started");
    g_signal_connect(workspace, "notice", G_CALLBACK(print_notice), nullptr);
    berth_workspace_run_async(workspace, request->server->options, (const char *[]){"true", nullptr},
                              test->cancellable, on_self_test_started, test);
}

/* Takes `text`. */
static void replace_text(Server *server, char **member, char *text)
{
    [[maybe_unused]] g_autoptr(GMutexLocker) lock = g_mutex_locker_new(&server->lock);
    g_free(*member);
    *member = text;
}

/* It answers at once, because the app gives a request 30 seconds. The app then polls isGuestConnected. */
bool method_start_vm(Request *request, GError **error)
{
    Server *server = request->server;
    replace_text(server, &server->probe_host, params_url_rule(request->params, "apiProbeURL"));
    if (!server->running)
        request->after_reply = start_self_test;
    server->running = true;
    return true;
}

/* Returns a GError, or nullptr. */
static gpointer stop_in_thread(gpointer data)
{
    Session *session = data;
    GError *error = nullptr;
    [[maybe_unused]] g_autoptr(GMutexLocker) busy = g_mutex_locker_new(&session->busy);
    if (!session_stop(session, &error))
        g_prefix_error(&error, "cannot stop session '%s': ", session->name);
    return error;
}

/* All at once, because a VM takes a while to stop. */
static bool stop_sessions(Request *request, GError **error)
{
    g_autoptr(GPtrArray) sessions = sessions_stored(request->server, error);
    if (!sessions)
        return false;
    g_autoptr(GPtrArray) threads = g_ptr_array_new();
    FOR_EACH (Session, session, sessions)
        if (berth_workspace_get_state(session->workspace) != BERTH_STATE_STOPPED)
            g_ptr_array_add(threads, g_thread_new("stop", stop_in_thread, session));
    FOR_EACH (GThread, thread, threads) {
        g_autoptr(GError) failure = g_thread_join(thread);
        if (failure && !*error)
            g_propagate_error(error, g_steal_pointer(&failure));
        else if (failure)
            server_log("stopVM", failure->message);
    }
    return !*error;
}

bool method_stop_vm(Request *request, GError **error)
{
    Server *server = request->server;
    g_cancellable_cancel(server->stopping);
    g_object_unref(server->stopping);
    server->stopping = g_cancellable_new();
    server->running = server->connected = false;
    request->work = stop_sessions;
    return true;
}

bool method_is_running(Request *request, GError **error)
{
    json_object_set_boolean_member(request->result, "running", request->server->running);
    return true;
}

bool method_is_guest_connected(Request *request, GError **error)
{
    json_object_set_boolean_member(request->result, "connected", request->server->connected);
    return true;
}

/* The app may not have downloaded the program yet, so only a spawn looks for it. */
bool method_install_sdk(Request *request, GError **error)
{
    g_autofree char *subpath = member_text(request->params, "sdkSubpath", error);
    if (!subpath)
        return false;
    g_autofree char *version = member_text(request->params, "version", error);
    if (!version)
        return false;
    Server *server = request->server;
    replace_text(server, &server->cli, g_strconcat(subpath, "/", version, "/claude", nullptr));
    return true;
}
