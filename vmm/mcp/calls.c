/*
 * Keeps the running tool calls by their ids, for cancellation and progress. A client that asks for progress
 * gets a notification each second, which lets it keep a long command from timing out.
 */
#include "mcp/calls.h"

#include "mcp/approval.h"
#include "mcp/catalogue.h"

static constexpr int MAX_PARALLEL_CALLS = 64;
static constexpr gint64 PROGRESS_INTERVAL_US = G_USEC_PER_SEC;

struct Calls {
    Output *output;
    LazyWorkspace *workspace;
    Elicitations *elicitations;
    Approvals *approvals;
    GThreadPool *pool;
    GPtrArray *queued; /* of Job */

    GMutex lock;
    GHashTable *running; /* from a Job's key to it; queued ones too */
};

typedef struct {
    ToolCall call;
    Responses *responses;
    JsonNode *id;
    char *key;
    JsonNode *progress_token; /* or nullptr */
    gint64 progress_due, progress_sent;
} Job;

static void job_free(Job *job)
{
    g_free(job->call.tool);
    g_free(job->call.given.request_id);
    json_object_unref(job->call.arguments);
    g_object_unref(job->call.cancellable);
    g_string_free(job->call.remarks, true);
    g_clear_pointer(&job->progress_token, json_node_unref);
    json_node_unref(job->id);
    g_free(job->key);
    responses_unref(job->responses);
    g_free(job);
}
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Job, job_free)

/* As JSON, so that the ids 1 and "1" stay apart. */
static char *key_of(JsonNode *id)
{
    return g_string_free(node_to_json(id), false);
}

static void run_job(gpointer data, gpointer owner)
{
    g_autoptr(Job) job = data;
    Calls *calls = owner;
    g_autoptr(JsonObject) result = tool_call_run(&job->call);
    /* Before the response: no progress may follow it, and the client may use the id again at once. */
    g_mutex_lock(&calls->lock);
    g_hash_table_remove(calls->running, job->key);
    g_mutex_unlock(&calls->lock);
    if (g_cancellable_is_cancelled(job->call.cancellable))
        return;
    revision_finish_result(&job->call.client, result);
    responses_add_result(job->responses, job->id, g_steal_pointer(&result));
}

Calls *calls_new(Output *output, LazyWorkspace *workspace, Elicitations *elicitations)
{
    Calls *calls = g_new(Calls, 1);
    *calls = (Calls){
        .output = output,
        .workspace = workspace,
        .elicitations = elicitations,
        .approvals = approvals_new(elicitations),
        /* Only an exclusive pool can fail here. */
        .pool = g_thread_pool_new(run_job, calls, MAX_PARALLEL_CALLS, false, nullptr),
        .queued = g_ptr_array_new(),
        .running = g_hash_table_new(g_str_hash, g_str_equal),
    };
    g_mutex_init(&calls->lock);
    return calls;
}

static void cancel_job(gpointer key, gpointer job, gpointer unused)
{
    g_cancellable_cancel(((Job *)job)->call.cancellable);
}

void calls_free(Calls *calls)
{
    g_mutex_lock(&calls->lock);
    g_hash_table_foreach(calls->running, cancel_job, nullptr);
    g_mutex_unlock(&calls->lock);
    g_thread_pool_free(calls->pool, false, true);
    approvals_free(calls->approvals);
    g_ptr_array_unref(calls->queued);
    g_hash_table_unref(calls->running);
    g_mutex_clear(&calls->lock);
    g_free(calls);
}

static char *read_tool(JsonObject *params, GError **error)
{
    g_autofree char *tool = member_text(params, "name", error);
    if (!tool)
        return nullptr;
    if (!catalogue_has(tool))
        g_set_error(error, BERTH_ERROR, BERTH_ERROR_NOT_FOUND, "Unknown tool: %.200s", tool);
    else if (member_node(params, "arguments") && !member_object(params, "arguments"))
        g_set_error(error, BERTH_ERROR, BERTH_ERROR_INVALID, "'arguments' must be an object");
    else
        return g_steal_pointer(&tool);
    return nullptr;
}

static bool is_running(Calls *calls, const char *key)
{
    [[maybe_unused]] g_autoptr(GMutexLocker) lock = g_mutex_locker_new(&calls->lock);
    return g_hash_table_contains(calls->running, key);
}

void calls_add(Calls *calls, Responses *responses, JsonNode *id, JsonObject *params, const ClientInfo *client)
{
    g_autofree char *key = key_of(id);
    if (is_running(calls, key)) {
        responses_add_error(responses, id, RPC_INVALID_REQUEST, "A call with this id is under way", nullptr);
        return;
    }
    g_autoptr(GError) error = nullptr;
    g_autofree char *tool = read_tool(params, &error);
    GivenAnswer given = {};
    if (!tool || !elicitations_redeem(calls->elicitations, params, &given, &error)) {
        responses_add_error(responses, id, RPC_INVALID_PARAMS, error->message, nullptr);
        return;
    }
    JsonObject *arguments = member_object(params, "arguments");
    Job *job = g_new(Job, 1);
    *job = (Job){
        .call.workspace = calls->workspace,
        .call.approvals = calls->approvals,
        .call.tool = g_steal_pointer(&tool),
        .call.arguments = arguments ? json_object_ref(arguments) : json_object_new(),
        .call.client = *client,
        .call.given = given,
        .call.cancellable = g_cancellable_new(),
        .call.activity = "waiting for other calls",
        .call.remarks = g_string_new(nullptr),
        .responses = responses_ref(responses),
        .id = node_copy_id(id),
        .key = g_steal_pointer(&key),
        .progress_token = node_copy_id(member_node(member_object(params, "_meta"), "progressToken")),
        .progress_due = g_get_monotonic_time() + PROGRESS_INTERVAL_US,
    };
    g_ptr_array_add(calls->queued, job);
    [[maybe_unused]] g_autoptr(GMutexLocker) lock = g_mutex_locker_new(&calls->lock);
    g_hash_table_insert(calls->running, job->key, job);
}

void calls_start(Calls *calls)
{
    FOR_EACH (Job, job, calls->queued) {
        g_autoptr(GError) error = nullptr;
        /* The job is in the pool's queue even so, and runs when a thread is free. */
        if (!g_thread_pool_push(calls->pool, job, &error))
            fprintf(stderr, "berth: a tool call has to wait: %s\n", error->message);
    }
    g_ptr_array_set_size(calls->queued, 0);
}

void calls_cancel(Calls *calls, JsonNode *id)
{
    g_autofree char *key = key_of(id);
    [[maybe_unused]] g_autoptr(GMutexLocker) lock = g_mutex_locker_new(&calls->lock);
    Job *job = g_hash_table_lookup(calls->running, key);
    if (job)
        g_cancellable_cancel(job->call.cancellable);
}

bool calls_are_running(Calls *calls)
{
    [[maybe_unused]] g_autoptr(GMutexLocker) lock = g_mutex_locker_new(&calls->lock);
    return g_hash_table_size(calls->running) > 0;
}

static void send_progress(Output *output, Job *job)
{
    JsonObject *params = json_object_new();
    json_object_set_member(params, "progressToken", node_copy_id(job->progress_token));
    json_object_set_int_member(params, "progress", ++job->progress_sent);
    object_set_text(params, "message", job->call.activity);
    output_send(output, nullptr, "notifications/progress", params);
}

int calls_send_progress(Calls *calls)
{
    gint64 now = g_get_monotonic_time();
    gint64 next = G_MAXINT64;
    [[maybe_unused]] g_autoptr(GMutexLocker) lock = g_mutex_locker_new(&calls->lock);
    g_autoptr(GList) jobs = g_hash_table_get_values(calls->running);
    for (const GList *item = jobs; item; item = item->next) {
        Job *job = item->data;
        if (!job->progress_token || g_cancellable_is_cancelled(job->call.cancellable))
            continue;
        if (job->progress_due <= now) {
            send_progress(calls->output, job);
            job->progress_due = now + PROGRESS_INTERVAL_US;
        }
        next = MIN(next, job->progress_due);
    }
    return next == G_MAXINT64 ? -1 : (int)((next - now) / 1000) + 1;
}
