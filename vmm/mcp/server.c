/* JSON-RPC, a message on each line, and the methods of MCP. */
#include "mcp/mcp.h"

#include "config.h"
#include "console/print.h"

#include <poll.h>

#define MAX_MESSAGE_SIZE ((gsize)64 * 1024 * 1024)
#define MAX_PARALLEL_CALLS 64
/* For a client that closes its end and still reads, as a shell pipeline does. */
#define LAST_CALLS_US ((gint64)10 * G_USEC_PER_SEC)
#define CANCEL_CHECK_US 100000
#define QUESTION_LIFETIME_US ((gint64)300 * G_USEC_PER_SEC)

enum {
    PARSE_ERROR = -32700,
    INVALID_REQUEST = -32600,
    METHOD_NOT_FOUND = -32601,
    INVALID_PARAMS = -32602
};

static const char *const protocol_versions[] = {"2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05",
                                                nullptr};

struct Peer {
    Place *place;
    GThreadPool *pool;
    GMutex writing;
    GMutex lock; /* of the rest */
    GCond answered;
    GHashTable *calls;     /* by id */
    GHashTable *questions; /* by id, to an Answer that is negative until it has come */
    guint questions_asked;
    bool can_elicit;
};

/* The responses to one line, which are sent when the last reference goes. */
typedef struct {
    Peer *peer;
    bool is_batch;
    GString *text;
    GPtrArray *jobs; /* only while the line is being read */
} Responses;

typedef struct {
    ToolCall call;
    Responses *responses;
    char *id, *tool;
} Job;

static void send_line(Peer *peer, GString *json)
{
    [[maybe_unused]] g_autoptr(GMutexLocker) lock = g_mutex_locker_new(&peer->writing);
    g_string_append_c(json, '\n');
    write_all(STDOUT_FILENO, json->str, json->len);
}

static void send_responses(gpointer data)
{
    Responses *responses = data;
    g_autoptr(GString) text = responses->text;
    if (text->len > 0 && responses->is_batch)
        g_string_append_c(g_string_prepend_c(text, '['), ']');
    if (text->len > 0)
        send_line(responses->peer, text);
}

static void responses_release(Responses *responses)
{
    g_atomic_rc_box_release_full(responses, send_responses);
}
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Responses, responses_release)

static void respond(Responses *responses, const char *id, const char *member, const GString *value)
{
    [[maybe_unused]] g_autoptr(GMutexLocker) lock = g_mutex_locker_new(&responses->peer->lock);
    json_append(responses->text, "%j{'jsonrpc':'2.0','id':%j,%s:%j}", responses->text->len ? "," : "",
                id ? id : "null", member, value->str);
}

static void respond_error(Responses *responses, const char *id, gint64 code, const char *message)
{
    g_autoptr(GString) error = g_string_new(nullptr);
    json_append(error, "{'code':%d,'message':%s}", code, message);
    respond(responses, id, "error", error);
}

Answer peer_elicit(Peer *peer, const char *question, GCancellable *cancellable)
{
    g_autoptr(GString) json = g_string_new(nullptr);
    int answer = -1;
    g_mutex_lock(&peer->lock);
    g_autofree char *id =
        peer->can_elicit ? g_strdup_printf("\"berth-%u\"", ++peer->questions_asked) : nullptr;
    if (id)
        g_hash_table_insert(peer->questions, id, &answer);
    g_mutex_unlock(&peer->lock);
    if (!id)
        return ANSWER_NONE;
    json_append(json,
                "{'jsonrpc':'2.0','id':%j,'method':'elicitation/"
                "create','params':{'message':%s,'requestedSchema':{'type':'object',"
                "'properties':{'approve':{'type':'boolean','title':'Allow this'}},'required':['approve']}}}",
                id, question);
    send_line(peer, json);

    g_mutex_lock(&peer->lock);
    gint64 deadline = g_get_monotonic_time() + QUESTION_LIFETIME_US;
    while (answer < 0 && !g_cancellable_is_cancelled(cancellable) && g_get_monotonic_time() < deadline)
        g_cond_wait_until(&peer->answered, &peer->lock, g_get_monotonic_time() + CANCEL_CHECK_US);
    g_hash_table_remove(peer->questions, id);
    g_mutex_unlock(&peer->lock);
    if (answer >= 0)
        return (Answer)answer;
    json_append(g_string_truncate(json, 0),
                "{'jsonrpc':'2.0','method':'notifications/cancelled','params':{'requestId':%j}}", id);
    send_line(peer, json);
    return ANSWER_NO;
}

static void take_answer(Peer *peer, const char *id, JsonObject *result)
{
    [[maybe_unused]] g_autoptr(GMutexLocker) lock = g_mutex_locker_new(&peer->lock);
    g_autofree char *action = member_text(result, "action", nullptr);
    int *answer = id ? g_hash_table_lookup(peer->questions, id) : nullptr;
    bool agreed =
        g_strcmp0(action, "accept") == 0 && member_flag(member_object(result, "content"), "approve");
    /* Clients that run without a user answer "cancel". */
    if (answer && *answer < 0)
        *answer = !result || g_strcmp0(action, "cancel") == 0 ? ANSWER_NONE : agreed ? ANSWER_YES : ANSWER_NO;
    g_cond_broadcast(&peer->answered);
}

static void run_job(gpointer data, gpointer unused)
{
    g_autofree Job *job = data;
    ToolCall *call = &job->call;
    g_autoptr(GString) result = g_string_new(nullptr);
    tool_call(job->tool, call);
    json_append(result, "{'content':[%j],'isError':%j}", call->content->str, truth(call->failed));
    if (!g_cancellable_is_cancelled(call->cancellable))
        respond(job->responses, job->id, "result", result);
    g_mutex_lock(&call->peer->lock);
    g_hash_table_remove(call->peer->calls, job->id);
    g_mutex_unlock(&call->peer->lock);
    responses_release(job->responses);
    g_string_free(call->content, true);
    json_object_unref(call->arguments);
    g_free(job->tool);
}

static void start_job(Responses *responses, const char *id, JsonObject *params)
{
    Peer *peer = responses->peer;
    g_autofree char *tool = member_text(params, "name", nullptr);
    JsonObject *arguments = member_object(params, "arguments");
    if (!tool || !catalogue_has(tool) || (!arguments && member_node(params, "arguments"))) {
        g_autofree char *message =
            g_strdup_printf("Unknown tool, or arguments that are no object: %s", tool ? tool : "");
        respond_error(responses, id, INVALID_PARAMS, message);
        return;
    }
    g_mutex_lock(&peer->lock);
    Job *job = g_hash_table_contains(peer->calls, id) ? nullptr : g_new(Job, 1);
    if (job) {
        *job = (Job){{peer, peer->place, arguments ? json_object_ref(arguments) : json_object_new(),
                      g_cancellable_new(), g_string_new(nullptr)},
                     g_atomic_rc_box_acquire(responses),
                     g_strdup(id),
                     g_steal_pointer(&tool)};
        g_hash_table_insert(peer->calls, job->id, job->call.cancellable);
        g_ptr_array_add(responses->jobs, job);
    }
    g_mutex_unlock(&peer->lock);
    if (!job)
        respond_error(responses, id, INVALID_REQUEST, "A call with this id is under way");
}

static void initialize(Peer *peer, JsonObject *params, GString *result)
{
    g_autofree char *version = member_text(params, "protocolVersion", nullptr);
    JsonObject *elicitation = member_object(member_object(params, "capabilities"), "elicitation");
    [[maybe_unused]] g_autoptr(GMutexLocker) lock = g_mutex_locker_new(&peer->lock);
    /* An empty object stands for forms. */
    peer->can_elicit =
        elicitation && (json_object_get_size(elicitation) == 0 || member_object(elicitation, "form"));
    json_append(
        result,
        "{'protocolVersion':%s,'capabilities':{'tools':{}},'serverInfo':{'name':'berth','version':%s},'"
        "instructions':%s}",
        version && g_strv_contains(protocol_versions, version) ? version : protocol_versions[0],
        BERTH_VERSION,
        "These tools work in a sandbox that has only the folders and hosts which the user chose. To reach "
        "anything else, "
        "repeat the call with allow_read, allow_write or allow_hosts and a justification; the user decides.");
}

static void serve_request(Responses *responses, const char *id, const char *method, JsonObject *params)
{
    g_autoptr(GString) result = g_string_new(nullptr);
    if (g_str_equal(method, "tools/call"))
        start_job(responses, id, params);
    else if (g_str_equal(method, "initialize"))
        initialize(responses->peer, params, result);
    else if (g_str_equal(method, "tools/list"))
        catalogue_append(result);
    else if (g_str_equal(method, "ping"))
        g_string_append(result, "{}");
    else
        respond_error(responses, id, METHOD_NOT_FOUND, "Method not found");
    if (result->len > 0)
        respond(responses, id, "result", result);
}

static void cancel_call(Peer *peer, JsonObject *params)
{
    g_autofree char *id = id_to_json(member_node(params, "requestId"));
    [[maybe_unused]] g_autoptr(GMutexLocker) lock = g_mutex_locker_new(&peer->lock);
    g_cancellable_cancel(id ? g_hash_table_lookup(peer->calls, id) : nullptr);
}

static void serve_message(Responses *responses, JsonNode *node)
{
    JsonObject *message = JSON_NODE_HOLDS_OBJECT(node) ? json_node_get_object(node) : nullptr;
    g_autofree char *id = id_to_json(member_node(message, "id"));
    g_autofree char *method = member_text(message, "method", nullptr);
    if (method && id)
        serve_request(responses, id, method, member_object(message, "params"));
    else if (!method && (member_node(message, "result") || member_node(message, "error")))
        take_answer(responses->peer, id, member_object(message, "result"));
    else if (!method || json_object_has_member(message, "id"))
        respond_error(responses, id, INVALID_REQUEST, "Invalid request");
    else if (g_str_equal(method, "notifications/cancelled"))
        cancel_call(responses->peer, member_object(message, "params"));
}

static void serve_line(Peer *peer, const char *line, gsize size, bool whole)
{
    g_autoptr(GError) error = nullptr;
    g_autoptr(GPtrArray) jobs = g_ptr_array_new();
    g_autoptr(Responses) responses = g_atomic_rc_box_new(Responses);
    JsonNode *root = whole ? message_parse(line, size, &error) : nullptr;
    guint batch = root && JSON_NODE_HOLDS_ARRAY(root) ? json_array_get_length(json_node_get_array(root)) : 0;
    *responses = (Responses){peer, batch > 0, g_string_new(nullptr), jobs};
    if (!root)
        respond_error(responses, nullptr, PARSE_ERROR,
                      error ? error->message : "a message can have at most 64 MiB");
    else if (batch == 0)
        serve_message(responses, root);
    for (guint i = 0; i < batch; i++)
        serve_message(responses, json_array_get_element(json_node_get_array(root), i));
    /* Before they start, because json-glib's counts of references are not for threads to share. */
    g_clear_pointer(&root, json_node_unref);
    FOR_EACH (Job, job, jobs)
        g_thread_pool_push(peer->pool, job, nullptr);
}

static void read_lines(Peer *peer)
{
    g_autoptr(GString) line = g_string_new(nullptr);
    bool whole = true;
    char chunk[65536];
    for (ssize_t count = 1; count > 0;) {
        count = TEMP_FAILURE_RETRY(read(STDIN_FILENO, chunk, sizeof chunk));
        /* The end of the input also ends a line. */
        const char *end = count > 0 ? chunk + count : (char *)memset(chunk, '\n', 1) + 1;
        for (const char *start = chunk, *stop; start < end; start = stop + 1) {
            stop = memchr(start, '\n', (gsize)(end - start));
            stop = stop ? stop : end;
            whole &= line->len + (gsize)(stop - start) <= MAX_MESSAGE_SIZE;
            g_string_append_len(line, start, whole ? stop - start : 0);
            if (stop == end)
                break;
            if (line->str[strspn(line->str, " \t\r")])
                serve_line(peer, line->str, line->len, whole);
            g_string_truncate(line, 0);
            whole = true;
        }
    }
}

static void cancel_one(gpointer id, gpointer cancellable, gpointer unused)
{
    g_cancellable_cancel(cancellable);
}

static void finish_calls(Peer *peer)
{
    struct pollfd reader = {STDOUT_FILENO, 0, 0};
    gint64 deadline = g_get_monotonic_time() + LAST_CALLS_US;
    g_mutex_lock(&peer->lock);
    for (bool gone = false;
         !gone && g_hash_table_size(peer->calls) > 0 && g_get_monotonic_time() < deadline;) {
        g_mutex_unlock(&peer->lock);
        gone = poll(&reader, 1, 5) > 0;
        g_mutex_lock(&peer->lock);
    }
    g_hash_table_foreach(peer->calls, cancel_one, nullptr);
    g_mutex_unlock(&peer->lock);
    g_thread_pool_free(peer->pool, false, true);
}

typedef struct {
    Place *place;
    GCancellable *cancellable;
} HeadStart;

static gpointer prepare_early(gpointer data)
{
    const HeadStart *start = data;
    g_autoptr(GError) error = nullptr;
    if (!place_prepare(start->place, start->cancellable, &error) && error->domain == BERTH_ERROR)
        report_failure(error);
    return nullptr;
}

void mcp_serve(Place *place)
{
    g_autoptr(GHashTable) calls = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_object_unref);
    g_autoptr(GHashTable) questions = g_hash_table_new(g_str_hash, g_str_equal);
    g_autoptr(GCancellable) leaving = g_cancellable_new();
    Peer peer = {place, g_thread_pool_new(run_job, nullptr, MAX_PARALLEL_CALLS, false, nullptr),
                 .calls = calls, .questions = questions};
    /* A first VM downloads its kernel, for longer than a client waits for the handshake. */
    HeadStart start = {place, leaving};
    GThread *starter = g_thread_new("start", prepare_early, &start);
    read_lines(&peer);
    finish_calls(&peer);
    g_cancellable_cancel(leaving);
    g_thread_join(starter);
}
