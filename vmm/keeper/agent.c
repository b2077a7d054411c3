#include "keeper/agent.h"

#include "base/watch.h"
#include "wire/link.h"

#include <sys/timerfd.h>

static constexpr guint CALL_DEADLINE_MS = 60'000;

struct Agent {
    Link *link;           /* NULL once it is closed */
    GError *close_reason; /* from then on */
    const AgentHandlers *handlers;
    gpointer data;
    GHashTable *requests; /* a Request for each open id */
    guint32 last_id;
    GQueue calls;
    void (*serve)(Message *, gpointer);
    gpointer serve_data;
    void (*idle)(gpointer data);
    gpointer idle_data;

    /* For a guest. */
    int clock_fd;
    Watch *clock_watch;
    gint64 clock_sent_at;
};

typedef struct {
    AnswerFunc answer;
    gpointer data;
} Request;

typedef struct {
    Agent *agent;
    guint deadline_ms, timer;
    Callback done;
} Call;

static void make_error_printable(Message *message)
{
    g_autoptr(GError) error = error_from_body(message->body);
    char *safe = printable(error->message);
    g_free(error->message);
    error->message = safe;
    g_variant_unref(message->body);
    message->body = g_variant_ref_sink(error_to_body(error));
}

static void on_message(Link *link, Message *message, gpointer data)
{
    Agent *agent = data;
    MessageType type = message->type;
    if (type == MSG_LOOK_UP || type == MSG_CONNECT || type == MSG_RECORDS || type == MSG_PROBE) {
        if (agent->serve)
            agent->serve(message, agent->serve_data);
        return;
    }
    if (message->type == MSG_IDLE) {
        if (agent->idle)
            agent->idle(agent->idle_data);
        return;
    }
    const Request *request = g_hash_table_lookup(agent->requests, GUINT_TO_POINTER(message->id));
    if (!request)
        return;
    if (message->type == MSG_ERROR)
        make_error_printable(message);
    if (request->answer(message, request->data))
        g_hash_table_remove(agent->requests, GUINT_TO_POINTER(message->id));
}

static void on_closed(Link *link, const GError *reason, gpointer data)
{
    const Agent *agent = data;
    if (reason->code == BERTH_ERROR_BROKEN) {
        agent->handlers->hung_up(agent->data);
        return;
    }
    g_autoptr(GError) error =
        g_error_new(BERTH_ERROR, BERTH_ERROR_BROKEN, "the agent was cut off: %s", reason->message);
    agent->handlers->misbehaved(error, agent->data);
}

/* The kernel cancels this timer whenever the host's clock jumps, as it does on waking from sleep. */
static void send_clock(gpointer data)
{
    Agent *agent = data;
    const struct itimerspec never = {.it_value.tv_sec = G_MAXINT32 * 2L};
    /* After a jump this reports ECANCELED, and sets the timer all the same. */
    (void)timerfd_settime(agent->clock_fd, TFD_TIMER_ABSTIME | TFD_TIMER_CANCEL_ON_SET, &never, nullptr);
    agent->clock_sent_at = g_get_monotonic_time();
    agent_send(agent, MSG_SET_CLOCK, 0, g_variant_new_int64(g_get_real_time()));
}

static bool follow_clock(Agent *agent, GError **error)
{
    agent->clock_fd = timerfd_create(CLOCK_REALTIME, TFD_CLOEXEC);
    if (agent->clock_fd < 0)
        return fail_errno(error, "cannot watch the host's clock");
    agent->clock_watch = watch_new(agent->clock_fd, G_IO_IN, send_clock, agent);
    send_clock(agent);
    return true;
}

Agent *agent_new(int fd, bool shares_kernel, const AgentHandlers *handlers, gpointer data, GError **error)
{
    static const LinkHandlers link_handlers = {on_message, on_closed};
    Agent *agent = g_new(Agent, 1);
    *agent = (Agent){
        .handlers = handlers,
        .data = data,
        .requests = g_hash_table_new_full(nullptr, nullptr, nullptr, g_free),
        .clock_fd = -1,
    };
    agent->link = link_new(channel_new(fd, shares_kernel), &link_handlers, agent);
    if (!shares_kernel && !follow_clock(agent, error))
        g_clear_pointer(&agent, agent_free);
    return agent;
}

static void finish_call(Call *call, const GError *error)
{
    Callback done = call->done;
    g_queue_remove(&call->agent->calls, call);
    g_clear_handle_id(&call->timer, g_source_remove);
    g_free(call);
    callback_run(done, error);
}

void agent_close(Agent *agent, const GError *reason)
{
    if (!agent->link)
        return;
    g_clear_pointer(&agent->link, link_free);
    watch_clear(&agent->clock_watch);
    agent->close_reason = g_error_copy(reason);
    while (agent->calls.length > 0)
        finish_call(g_queue_peek_head(&agent->calls), reason);
}

void agent_free(Agent *agent)
{
    g_autoptr(GError) stopped = stopped_error_new();
    agent_close(agent, stopped);
    close_fd(&agent->clock_fd);
    g_hash_table_unref(agent->requests);
    g_error_free(agent->close_reason);
    g_free(agent);
}

void agent_on_idle(Agent *agent, void (*idle)(gpointer), gpointer data)
{
    agent->idle = idle;
    agent->idle_data = data;
}

void agent_set_server(Agent *agent, void (*serve)(Message *, gpointer), gpointer data)
{
    agent->serve = serve;
    agent->serve_data = data;
}

static void send_with_fds(Agent *agent, MessageType type, guint32 id, GVariant *body, const int *fds,
                          guint n_fds)
{
    g_autoptr(GVariant) owned = body ? g_variant_ref_sink(body) : nullptr;
    if (agent->link) {
        link_send_fds(agent->link, type, id, owned, fds, n_fds);
        return;
    }
    for (guint i = 0; i < n_fds; i++)
        close(fds[i]);
}

void agent_send(Agent *agent, MessageType type, guint32 id, GVariant *body)
{
    send_with_fds(agent, type, id, body, nullptr, 0);
}

guint32 agent_request(Agent *agent, MessageType type, GVariant *body, const int *fds, guint n_fds,
                      AnswerFunc answer, gpointer data)
{
    /* A guest's clock drifts, while the host stamps its files. */
    if (type == MSG_SPAWN && agent->clock_watch &&
        g_get_monotonic_time() > agent->clock_sent_at + G_USEC_PER_SEC)
        send_clock(agent);
    guint32 id = ++agent->last_id;
    Request *request = g_new(Request, 1);
    *request = (Request){answer, data};
    g_hash_table_insert(agent->requests, GUINT_TO_POINTER(id), request);
    send_with_fds(agent, type, id, body, fds, n_fds);
    return id;
}

static bool on_call_answered(Message *message, gpointer call)
{
    g_autoptr(GError) error = message->type == MSG_ERROR ? error_from_body(message->body) : nullptr;
    finish_call(call, error);
    return true;
}

/* The call stays open, and fails when the handler has the agent closed. */
static gboolean on_call_late(gpointer data)
{
    Call *call = data;
    call->timer = 0;
    g_autoptr(GError) error = g_error_new(BERTH_ERROR, BERTH_ERROR_BROKEN,
                                          "the agent did not answer within %u s", call->deadline_ms / 1000);
    call->agent->handlers->misbehaved(error, call->agent->data);
    return G_SOURCE_REMOVE;
}

void agent_call_within(Agent *agent, guint deadline_ms, MessageType type, GVariant *body, Callback done)
{
    g_autoptr(GVariant) owned = body ? g_variant_ref_sink(body) : nullptr;
    if (!agent->link) {
        callback_run(done, agent->close_reason);
        return;
    }
    Call *call = g_new(Call, 1);
    *call = (Call){agent, deadline_ms, g_timeout_add(deadline_ms, on_call_late, call), done};
    g_queue_push_tail(&agent->calls, call);
    agent_request(agent, type, owned, nullptr, 0, on_call_answered, call);
}

void agent_call(Agent *agent, MessageType type, GVariant *body, Callback done)
{
    agent_call_within(agent, CALL_DEADLINE_MS, type, body, done);
}
