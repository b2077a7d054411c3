/* The questions that the client has been asked and has not answered yet. Any thread may call in. */
#include "mcp/elicitation.h"

/* As long as a request for access lasts. */
static constexpr gint64 QUESTION_LIFETIME_US = (gint64)300 * G_USEC_PER_SEC;
static constexpr gint64 CANCEL_CHECK_US = 100'000;

#define INPUT_KEY "approval"

typedef struct {
    char *state, *request_id;
} OpenQuestion;

struct Elicitations {
    Output *output;
    GMutex lock;
    GCond answered;
    guint sent;
    GHashTable *waiting; /* from the id of a request that was sent to the Answer of the thread that waits */
    GPtrArray *open;     /* of OpenQuestion, oldest first */
};

static void open_question_free(gpointer data)
{
    OpenQuestion *question = data;
    g_free(question->state);
    g_free(question->request_id);
    g_free(question);
}

Elicitations *elicitations_new(Output *output)
{
    Elicitations *elicitations = g_new(Elicitations, 1);
    *elicitations = (Elicitations){
        .output = output,
        .waiting = g_hash_table_new(g_str_hash, g_str_equal),
        .open = g_ptr_array_new_with_free_func(open_question_free),
    };
    g_mutex_init(&elicitations->lock);
    g_cond_init(&elicitations->answered);
    return elicitations;
}

void elicitations_free(Elicitations *elicitations)
{
    g_hash_table_unref(elicitations->waiting);
    g_ptr_array_unref(elicitations->open);
    g_cond_clear(&elicitations->answered);
    g_mutex_clear(&elicitations->lock);
    g_free(elicitations);
}

/* The parameters of `elicitation/create`: a form with one check box. */
static JsonObject *form_new(const char *question)
{
    JsonObject *params = json_object_new();
    object_set_text(params, "message", question);
    JsonObject *schema = object_add_object(params, "requestedSchema");
    object_set_text(schema, "type", "object");
    JsonObject *approve = object_add_object(object_add_object(schema, "properties"), "approve");
    object_set_text(approve, "type", "boolean");
    object_set_text(approve, "title", "Allow this");
    array_add_text(object_add_array(schema, "required"), "approve");
    return params;
}

/* Only an accepted form with its box checked is a yes. */
static Answer read_answer(JsonObject *result)
{
    g_autofree char *action = node_text(member_node(result, "action"));
    /* Clients that run without a user answer "cancel". */
    if (g_strcmp0(action, "cancel") == 0)
        return ANSWER_DISMISSED;
    if (g_strcmp0(action, "accept") == 0 && member_flag(member_object(result, "content"), "approve"))
        return ANSWER_YES;
    return ANSWER_NO;
}

/* Returns the id for the request, whose response will be stored in `answer`. */
static char *expect_answer(Elicitations *elicitations, Answer *answer)
{
    [[maybe_unused]] g_autoptr(GMutexLocker) lock = g_mutex_locker_new(&elicitations->lock);
    char *id = g_strdup_printf("berth-%u", ++elicitations->sent);
    *answer = ANSWER_MISSING;
    g_hash_table_insert(elicitations->waiting, id, answer);
    return id;
}

static void await_answer(Elicitations *elicitations, const char *id, const Answer *answer,
                         GCancellable *cancellable)
{
    gint64 deadline = g_get_monotonic_time() + QUESTION_LIFETIME_US;
    [[maybe_unused]] g_autoptr(GMutexLocker) lock = g_mutex_locker_new(&elicitations->lock);
    while (*answer == ANSWER_MISSING) {
        gint64 now = g_get_monotonic_time();
        if (now >= deadline || g_cancellable_is_cancelled(cancellable))
            break;
        g_cond_wait_until(&elicitations->answered, &elicitations->lock, now + CANCEL_CHECK_US);
    }
    g_hash_table_remove(elicitations->waiting, id);
}

bool elicitations_ask(Elicitations *elicitations, const char *question, GCancellable *cancellable,
                      Answer *answer, GError **error)
{
    g_autofree char *id = expect_answer(elicitations, answer);
    output_send(elicitations->output, id, "elicitation/create", form_new(question));
    await_answer(elicitations, id, answer, cancellable);
    if (*answer != ANSWER_MISSING)
        return true;
    JsonObject *withdrawal = json_object_new();
    object_set_text(withdrawal, "requestId", id);
    output_send(elicitations->output, nullptr, "notifications/cancelled", withdrawal);
    if (g_cancellable_set_error_if_cancelled(cancellable, error))
        return false;
    return fail(error, BERTH_ERROR_EXPIRED, "the user has not answered in five minutes; ask again");
}

void elicitations_take_response(Elicitations *elicitations, JsonNode *id, JsonObject *result)
{
    g_autofree char *key = node_text(id);
    [[maybe_unused]] g_autoptr(GMutexLocker) lock = g_mutex_locker_new(&elicitations->lock);
    Answer *answer = key ? g_hash_table_lookup(elicitations->waiting, key) : nullptr;
    if (!answer || *answer != ANSWER_MISSING)
        return;
    *answer = result ? read_answer(result) : ANSWER_DISMISSED;
    g_cond_broadcast(&elicitations->answered);
}

JsonObject *elicitations_require_input(Elicitations *elicitations, const char *request_id,
                                       const char *question)
{
    /* Random and not counted, so that a state from an earlier run of the server matches nothing. */
    OpenQuestion *open = g_new(OpenQuestion, 1);
    *open = (OpenQuestion){g_uuid_string_random(), g_strdup(request_id)};

    JsonObject *result = json_object_new();
    JsonObject *input = object_add_object(object_add_object(result, "inputRequests"), INPUT_KEY);
    JsonObject *form = form_new(question);
    object_set_text(form, "mode", "form");
    object_set_text(input, "method", "elicitation/create");
    json_object_set_object_member(input, "params", form);
    object_set_text(result, "requestState", open->state);

    [[maybe_unused]] g_autoptr(GMutexLocker) lock = g_mutex_locker_new(&elicitations->lock);
    if (elicitations->open->len == MAX_OPEN_QUESTIONS)
        g_ptr_array_remove_index(elicitations->open, 0);
    g_ptr_array_add(elicitations->open, open);
    return result;
}

/* Returns the id of the request for access that the question was about, or nullptr. */
static char *close_question(Elicitations *elicitations, const char *state)
{
    [[maybe_unused]] g_autoptr(GMutexLocker) lock = g_mutex_locker_new(&elicitations->lock);
    for (guint i = 0; i < elicitations->open->len; i++) {
        OpenQuestion *question = elicitations->open->pdata[i];
        if (!g_str_equal(question->state, state))
            continue;
        char *request_id = g_steal_pointer(&question->request_id);
        g_ptr_array_remove_index(elicitations->open, i);
        return request_id;
    }
    return nullptr;
}

bool elicitations_redeem(Elicitations *elicitations, JsonObject *params, GivenAnswer *given, GError **error)
{
    *given = (GivenAnswer){};
    /* An answer without a state answers nothing that was shown. */
    if (!member_node(params, "requestState"))
        return true;
    g_autofree char *state = member_text(params, "requestState", error);
    if (!state)
        return false;
    given->request_id = close_question(elicitations, state);
    if (!given->request_id)
        return fail(error, BERTH_ERROR_INVALID,
                    "'requestState' is unknown or has been used; repeat the call without it");
    JsonObject *response = member_object(member_object(params, "inputResponses"), INPUT_KEY);
    given->answer = response ? read_answer(response) : ANSWER_MISSING;
    return true;
}
