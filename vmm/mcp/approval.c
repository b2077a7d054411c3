/*
 * Every attempt that needs an approval and has none makes the keeper name its request. The keeper gives the
 * same name only to the same call, so comparing names binds an answer to what the person was shown.
 */
#include "mcp/approval.h"

#include "json/request-text.h"

/* Less than the minute after which clients give a call up. */
static constexpr gint64 TERMINAL_WAIT_US = (gint64)45 * G_USEC_PER_SEC;
static constexpr gulong POLL_US = 100'000;

struct Approvals {
    Elicitations *elicitations;
    GMutex lock;
    GHashTable *reported; /* ids of the requests for which a call has failed as pending */
};

typedef struct {
    ToolCall *call;
    BerthWorkspace *workspace;
    Attempt attempt;
    gpointer data;
    char request_id[32]; /* of the request that the last attempt waits for */
} Operation;

typedef enum {
    OUTCOME_DONE,
    OUTCOME_FAILED,
    OUTCOME_PENDING, /* the error is set too */
} Outcome;

Approvals *approvals_new(Elicitations *elicitations)
{
    Approvals *approvals = g_new(Approvals, 1);
    *approvals = (Approvals){
        .elicitations = elicitations,
        .reported = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, nullptr),
    };
    g_mutex_init(&approvals->lock);
    return approvals;
}

void approvals_free(Approvals *approvals)
{
    g_hash_table_unref(approvals->reported);
    g_mutex_clear(&approvals->lock);
    g_free(approvals);
}

static void on_notice(BerthWorkspace *workspace, BerthNotice kind, const char *text, gpointer data)
{
    Operation *operation = data;
    if (kind == BERTH_NOTICE_REQUESTED)
        g_strlcpy(operation->request_id, text, sizeof operation->request_id);
    else if (kind == BERTH_NOTICE_WARNING || kind == BERTH_NOTICE_REFUSED)
        g_string_append_printf(operation->call->remarks, "[%s]\n", text);
}

/* Replaces the error of the attempt before. */
static Outcome try_once(Operation *operation, GError **error)
{
    g_clear_error(error);
    *operation->request_id = '\0';
    operation->call->activity = "running";
    if (operation->attempt(operation->workspace, operation->data, error))
        return OUTCOME_DONE;
    if (!g_error_matches(*error, BERTH_ERROR, BERTH_ERROR_PENDING))
        return OUTCOME_FAILED;
    operation->call->activity = "waiting for the user's approval";
    return OUTCOME_PENDING;
}

/* The keeper's own account of the request, not the model's. nullptr without an error when it has gone. */
static char *describe_request(const Operation *operation, GError **error)
{
    g_autoptr(BerthHost) host = berth_host_new();
    g_autoptr(GVariant) requests = berth_host_list_requests(host, operation->call->cancellable, error);
    for (gsize i = 0; requests && i < g_variant_n_children(requests); i++) {
        g_autoptr(GVariant) request = g_variant_get_child_value(requests, i);
        const char *id;
        if (g_variant_lookup(request, "id", "&s", &id) && g_str_equal(id, operation->request_id))
            return request_text(request);
    }
    return nullptr;
}

/* BERTH_ERROR_NOT_FOUND when the request has gone: it has expired, or was decided in a terminal. */
static bool decide(const char *request_id, bool agreed, GError **error)
{
    g_autoptr(BerthHost) host = berth_host_new();
    g_debug("the client's user %s request %s", agreed ? "approves" : "rejects", request_id);
    return berth_host_decide(host, request_id, agreed, nullptr, error);
}

static bool approve(const char *request_id, GError **error)
{
    if (decide(request_id, true, error))
        return true;
    if (!g_error_matches(*error, BERTH_ERROR, BERTH_ERROR_NOT_FOUND))
        return false;
    /* The next attempt learns what became of it. */
    g_clear_error(error);
    return true;
}

/* After a success the next attempt fails as rejected. After a failure there must be no attempt. */
static bool reject(const char *request_id, GError **error)
{
    if (decide(request_id, false, error))
        return true;
    if (!g_error_matches(*error, BERTH_ERROR, BERTH_ERROR_NOT_FOUND))
        return false;
    /* It may have been approved in a terminal. A no still holds for this call. */
    g_clear_error(error);
    return fail(error, BERTH_ERROR_REJECTED, "request %s was rejected", request_id);
}

static bool is_repeated(const Operation *operation)
{
    Approvals *approvals = operation->call->approvals;
    [[maybe_unused]] g_autoptr(GMutexLocker) lock = g_mutex_locker_new(&approvals->lock);
    return !g_hash_table_add(approvals->reported, g_strdup(operation->request_id));
}

/* The first call fails at once, so that the model can tell the user what to run. A repeated one waits. */
static Outcome wait_for_terminal(Operation *operation, GError **error)
{
    if (!is_repeated(operation))
        return OUTCOME_PENDING;
    gint64 deadline = g_get_monotonic_time() + TERMINAL_WAIT_US;
    Outcome outcome = OUTCOME_PENDING;
    while (outcome == OUTCOME_PENDING && g_get_monotonic_time() < deadline) {
        g_usleep(POLL_US);
        if (g_cancellable_is_cancelled(operation->call->cancellable))
            break;
        outcome = try_once(operation, error);
    }
    return outcome;
}

/* Acts on the answer to the request that the last attempt waits for. */
static Outcome follow_answer(Operation *operation, Answer answer, GError **error)
{
    if (answer == ANSWER_DISMISSED)
        return wait_for_terminal(operation, error);
    g_clear_error(error);
    if (answer == ANSWER_YES && !approve(operation->request_id, error))
        return OUTCOME_FAILED;
    if (answer == ANSWER_NO && !reject(operation->request_id, error))
        return OUTCOME_FAILED;
    return try_once(operation, error);
}

/* `error` is that of the pending attempt, and stays if nobody decides. */
static Outcome ask_client(Operation *operation, GError **error)
{
    ToolCall *call = operation->call;
    Elicitations *elicitations = call->approvals->elicitations;
    g_autoptr(GError) failure = nullptr;
    g_autofree char *question = describe_request(operation, &failure);
    if (!question && !failure)
        return try_once(operation, error);
    if (question && call->client.is_stateless) {
        call->input_required = elicitations_require_input(elicitations, operation->request_id, question);
        return OUTCOME_PENDING;
    }
    Answer answer;
    if (question && elicitations_ask(elicitations, question, call->cancellable, &answer, &failure))
        return follow_answer(operation, answer, error);
    g_clear_error(error);
    g_propagate_error(error, g_steal_pointer(&failure));
    return OUTCOME_FAILED;
}

static Outcome run(Operation *operation, GError **error)
{
    const GivenAnswer *given = &operation->call->given;
    if (given->answer == ANSWER_NO && !reject(given->request_id, error))
        return OUTCOME_FAILED;
    Outcome outcome = try_once(operation, error);
    if (outcome != OUTCOME_PENDING)
        return outcome;
    /* With other arguments, or after the request has expired, the answer was to another question. */
    if (given->answer != ANSWER_MISSING && g_str_equal(given->request_id, operation->request_id))
        return follow_answer(operation, given->answer, error);
    if (operation->call->client.can_elicit)
        return ask_client(operation, error);
    return wait_for_terminal(operation, error);
}

bool attempt_with_approval(ToolCall *call, BerthWorkspace *workspace, Attempt attempt, gpointer data,
                           GError **error)
{
    Operation operation = {.call = call, .workspace = workspace, .attempt = attempt, .data = data};
    gulong handler = g_signal_connect(workspace, "notice", G_CALLBACK(on_notice), &operation);
    Outcome outcome = run(&operation, error);
    g_signal_handler_disconnect(workspace, handler);
    return outcome == OUTCOME_DONE;
}
