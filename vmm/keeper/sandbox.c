#include "keeper/sandbox.h"

#include "base/watch.h"

#include <sys/timerfd.h>

#define CALL_DEADLINE_MS 60000
#define SHUTDOWN_DEADLINE_MS 5000
/* The agent's last words take a slower way than the end of its stream. */
#define EXPLANATION_DELAY_MS 300

typedef struct {
    AnswerFunc answer;
    gpointer data;
} Request;

typedef struct {
    bool answered;
    GError *error;
} Outcome;

struct Sandbox {
    Backend backend;
    const BackendType *type;
    const bool *interrupted;
    Link *agent;
    GHashTable *requests;
    void (*serve)(Message *, gpointer);
    gpointer serve_data;
    guint32 last_id;
    Outcome setup;
    guint explanation_timer;
    int clock_fd;
    Watch *clock_watch;
    gint64 clock_sent;
};

Sandbox *sandbox_new(const Backend *backend, const bool *interrupted)
{
    Sandbox *sandbox = g_new(Sandbox, 1);
    *sandbox =
        (Sandbox){*backend, backend_type(backend->verdict), interrupted,
                  .requests = g_hash_table_new_full(nullptr, nullptr, nullptr, g_free), .clock_fd = -1};
    sandbox->backend.agent_fd = sandbox->backend.guard_listener = -1;
    sandbox->backend.setup = record_new(&setup_type);
    return sandbox;
}

void sandbox_free(Sandbox *sandbox)
{
    Backend *backend = &sandbox->backend;
    view_free(backend->view);
    if (backend->state)
        sandbox->type->clean_up(backend);
    g_clear_handle_id(&sandbox->explanation_timer, g_source_remove);
    g_clear_pointer(&sandbox->agent, link_free);
    watch_clear(&sandbox->clock_watch);
    close_fd(&sandbox->clock_fd);
    close_fd(&backend->agent_fd);
    close_fd(&backend->guard_listener);
    record_free(backend->setup);
    g_clear_error(&backend->failure);
    g_clear_error(&sandbox->setup.error);
    g_hash_table_unref(sandbox->requests);
    g_free(sandbox);
}

Backend *sandbox_backend(Sandbox *sandbox)
{
    return &sandbox->backend;
}

const GError *sandbox_failure(Sandbox *sandbox)
{
    return sandbox->backend.failure ? sandbox->backend.failure : sandbox->setup.error;
}

static void make_error_printable(Message *message)
{
    g_autoptr(GError) error = error_from_body(message->body);
    char *safe = printable(error->message);
    g_free(error->message);
    error->message = safe;
    g_variant_unref(message->body);
    message->body = g_variant_ref_sink(error_to_body(error));
}

/* What answers no open request is dropped. */
static void on_agent_message(Link *link, Message *message, gpointer data)
{
    Sandbox *sandbox = data;
    if (message->type == MSG_LOOK_UP || message->type == MSG_CONNECT) {
        if (sandbox->serve)
            sandbox->serve(message, sandbox->serve_data);
        return;
    }
    const Request *request = g_hash_table_lookup(sandbox->requests, GUINT_TO_POINTER(message->id));
    if (request && message->type == MSG_ERROR)
        make_error_printable(message);
    if (request && request->answer(message, request->data))
        g_hash_table_remove(sandbox->requests, GUINT_TO_POINTER(message->id));
}

static gboolean explain_closing(gpointer data)
{
    Sandbox *sandbox = data;
    sandbox->explanation_timer = 0;
    backend_fail(&sandbox->backend, sandbox->type->explain(&sandbox->backend));
    return G_SOURCE_REMOVE;
}

static void on_agent_closed(Link *link, const GError *reason, gpointer data)
{
    Sandbox *sandbox = data;
    if (reason->code == BERTH_ERROR_BROKEN)
        sandbox->explanation_timer = g_timeout_add(EXPLANATION_DELAY_MS, explain_closing, sandbox);
    else
        backend_fail(&sandbox->backend, g_error_new(BERTH_ERROR, BERTH_ERROR_BROKEN,
                                                    "the agent was cut off: %s", reason->message));
}

/* The kernel cancels this timer whenever the host's clock jumps, as it does on waking from sleep. */
static void send_clock(gpointer data)
{
    Sandbox *sandbox = data;
    const struct itimerspec never = {.it_value.tv_sec = G_MAXINT32 * 2L};
    timerfd_settime(sandbox->clock_fd, TFD_TIMER_ABSTIME | TFD_TIMER_CANCEL_ON_SET, &never, nullptr);
    sandbox->clock_sent = g_get_monotonic_time();
    sandbox_send(sandbox, MSG_SET_CLOCK, 0, g_variant_new_int64(g_get_real_time()));
}

guint32 sandbox_request(Sandbox *sandbox, MessageType type, GVariant *body, const int *fds, guint n_fds,
                        AnswerFunc answer, gpointer data)
{
    /* A guest's clock drifts, while the host stamps its files. */
    if (type == MSG_SPAWN && sandbox->clock_watch &&
        g_get_monotonic_time() > sandbox->clock_sent + G_USEC_PER_SEC)
        send_clock(sandbox);
    Request *request = g_new(Request, 1);
    *request = (Request){answer, data};
    g_hash_table_insert(sandbox->requests, GUINT_TO_POINTER(++sandbox->last_id), request);
    link_send_fds(sandbox->agent, type, sandbox->last_id, body, fds, n_fds);
    return sandbox->last_id;
}

void sandbox_on_request(Sandbox *sandbox, void (*serve)(Message *, gpointer), gpointer data)
{
    sandbox->serve = serve;
    sandbox->serve_data = data;
}

void sandbox_send(Sandbox *sandbox, MessageType type, guint32 id, GVariant *body)
{
    link_send(sandbox->agent, type, id, body);
}

static bool record_outcome(Message *message, gpointer data)
{
    Outcome *outcome = data;
    outcome->answered = true;
    outcome->error = message->type == MSG_ERROR ? error_from_body(message->body) : nullptr;
    return true;
}

static gboolean set_true(gpointer flag)
{
    *(bool *)flag = true;
    return G_SOURCE_CONTINUE;
}

static bool is_usable(Sandbox *sandbox, GError **error)
{
    if (sandbox_failure(sandbox))
        g_propagate_error(error, g_error_copy(sandbox_failure(sandbox)));
    else if (*sandbox->interrupted)
        g_set_error(error, BERTH_ERROR, BERTH_ERROR_STOPPED, "the workspace was stopped");
    return !sandbox_failure(sandbox) && !*sandbox->interrupted;
}

static bool wait_for(Sandbox *sandbox, const Outcome *outcome, guint deadline_ms, GError **error)
{
    bool late = false;
    guint timer = g_timeout_add(deadline_ms, set_true, &late);
    while (!outcome->answered && !late && is_usable(sandbox, nullptr))
        g_main_context_iteration(nullptr, true);
    g_source_remove(timer);
    if (late && !outcome->answered)
        backend_fail(&sandbox->backend,
                     g_error_new(BERTH_ERROR, BERTH_ERROR_BROKEN, "the agent did not answer within %u s",
                                 deadline_ms / 1000));
    if (outcome->error)
        g_propagate_error(error, g_error_copy(outcome->error));
    return !outcome->error && is_usable(sandbox, error);
}

static bool call(Sandbox *sandbox, MessageType type, GVariant *body, guint deadline_ms, GError **error)
{
    Outcome outcome = {0};
    guint32 id = sandbox_request(sandbox, type, body, nullptr, 0, record_outcome, &outcome);
    bool done = wait_for(sandbox, &outcome, deadline_ms, error);
    g_hash_table_remove(sandbox->requests, GUINT_TO_POINTER(id));
    g_clear_error(&outcome.error);
    return done;
}

bool sandbox_call(Sandbox *sandbox, MessageType type, GVariant *body, GError **error)
{
    return call(sandbox, type, body, CALL_DEADLINE_MS, error);
}

void sandbox_shut_down(Sandbox *sandbox)
{
    static const bool never = false;
    sandbox->interrupted = &never;
    if (sandbox->agent)
        call(sandbox, MSG_SHUTDOWN, nullptr, SHUTDOWN_DEADLINE_MS, nullptr);
}

bool sandbox_start(Sandbox *sandbox, GError **error)
{
    return sandbox->type->start(&sandbox->backend, error);
}

bool sandbox_connect(Sandbox *sandbox, GPtrArray *mounts, GError **error)
{
    static const LinkHandlers handlers = {on_agent_message, on_agent_closed};
    Backend *backend = &sandbox->backend;
    while (backend->agent_fd < 0 && is_usable(sandbox, nullptr))
        g_main_context_iteration(nullptr, true);
    if (!is_usable(sandbox, error))
        return false;
    sandbox->agent =
        link_new(channel_new(g_steal_fd(&backend->agent_fd), backend->shares_kernel), &handlers, sandbox);
    if (!backend->shares_kernel) {
        sandbox->clock_fd = timerfd_create(CLOCK_REALTIME, TFD_CLOEXEC);
        sandbox->clock_watch = watch_new(sandbox->clock_fd, G_IO_IN, send_clock, sandbox);
        send_clock(sandbox);
    }
    backend->setup->has_image = backend->has_image;
    backend->setup->uid = geteuid();
    backend->setup->gid = getegid();
    FOR_EACH (const char, path, mounts)
        strings_add(backend->setup->mounts, path, nullptr);
    sandbox_request(sandbox, MSG_SETUP, record_pack(backend->setup), nullptr, 0, record_outcome,
                    &sandbox->setup);
    return true;
}

bool sandbox_wait_ready(Sandbox *sandbox, GError **error)
{
    return wait_for(sandbox, &sandbox->setup, CALL_DEADLINE_MS, error);
}
