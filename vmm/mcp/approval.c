/* Gets a request before a person: through the client where it can ask, else through `berth approve`. */
#include "mcp/mcp.h"

#include "json/request-text.h"

/* Less than the minute after which clients give a call up. */
#define REPEATED_CALL_WAIT_US ((gint64)45 * G_USEC_PER_SEC)
#define POLL_US 100000

static void on_notice(BerthWorkspace *workspace, BerthNotice kind, const char *text, gpointer data)
{
    ToolCall *call = data;
    if (kind == BERTH_NOTICE_REQUESTED)
        g_strlcpy(call->request, text, sizeof call->request);
    else if (kind == BERTH_NOTICE_WARNING || kind == BERTH_NOTICE_REFUSED)
        g_string_append_printf(call->remarks, "[%s]\n", text);
}

/* The keeper's own account of the request, not the model's. */
static char *question_about(BerthHost *host, const char *id)
{
    g_autoptr(GVariant) requests = berth_host_list_requests(host, nullptr, nullptr);
    for (gsize i = 0; i < g_variant_n_children(requests); i++) {
        g_autoptr(GVariant) request = g_variant_get_child_value(requests, i);
        const char *own_id;
        if (g_variant_lookup(request, "id", "&s", &own_id) && g_str_equal(own_id, id))
            return request_text(request);
    }
    return nullptr;
}

/* Whether the request is decided now. */
static bool ask_through_client(ToolCall *call)
{
    g_autoptr(BerthHost) host = berth_host_new();
    g_autofree char *question = question_about(host, call->request);
    Answer answer = question ? peer_elicit(call->peer, question, call->cancellable) : ANSWER_NONE;
    if (answer != ANSWER_NONE)
        berth_host_decide(host, call->request, answer == ANSWER_YES, nullptr, nullptr);
    return !question || answer != ANSWER_NONE;
}

/* The first call returns at once, so that the model can tell the user. A repeated one waits for the user. */
static bool is_repeated(const ToolCall *call)
{
    [[maybe_unused]] g_autoptr(GMutexLocker) lock = g_mutex_locker_new(&call->place->lock);
    return !g_hash_table_add(call->place->reported, g_strdup(call->request));
}

bool attempt_with_approval(ToolCall *call, Attempt attempt, gpointer data, GError **error)
{
    g_autoptr(BerthWorkspace) workspace = berth_workspace_new(berth_workspace_get_name(call->place->handle));
    g_signal_connect(workspace, "notice", G_CALLBACK(on_notice), call);
    if (attempt(workspace, data, error) || !g_error_matches(*error, BERTH_ERROR, BERTH_ERROR_PENDING))
        return !*error;
    bool decided = ask_through_client(call);
    gint64 deadline = g_get_monotonic_time() + REPEATED_CALL_WAIT_US;
    for (bool again = decided || is_repeated(call); again;) {
        g_usleep(decided ? 0 : POLL_US);
        g_clear_error(error);
        again = !attempt(workspace, data, error) && !decided &&
                g_error_matches(*error, BERTH_ERROR, BERTH_ERROR_PENDING) &&
                g_get_monotonic_time() < deadline;
    }
    return !*error;
}
