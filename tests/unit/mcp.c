/* What `berth mcp` decides without a sandbox: arguments, plans, results, revisions and answers to questions.
 */
#include "json-literal.h"
#include "support.h"

#include "mcp/catalogue.h"
#include "mcp/elicitation.h"
#include "mcp/plan.h"
#include "mcp/result.h"
#include "mcp/revision.h"

#include <sys/socket.h>

static void test_arguments(void)
{
    static const char *const cases[][3] = {
        {"bash", "{'command':'x','timeout':1.5,'escalate':null,'allow_hosts':[]}", nullptr},
        {"bash", "{}", "'command' must be a string"},
        {"bash", "{'command':'x','escalate':'no'}", "'escalate' must be true or false"},
        {"bash", "{'command':'x','allow_read':'/'}", "'allow_read' must be an array"},
        {"read", "{'path':'x','limit':1.5}", "'limit' must be a whole number"},
        {"read", "{'path':'x','allow_write':['/']}", "read has no parameter 'allow_write'; it has path, "},
    };
    for (gsize i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(GError) error = nullptr;
        g_autoptr(JsonObject) arguments = object_from(cases[i][1]);
        g_assert_cmpint(catalogue_check(cases[i][0], arguments, &error), ==, !cases[i][2]);
        if (cases[i][2])
            assert_error_says(error, BERTH_ERROR_INVALID, cases[i][2]);
    }
}

static ToolPlan *plan_of(const char *tool, const char *literal, WorkspaceTraits traits, GError **error)
{
    g_autoptr(JsonObject) arguments = object_from(literal);
    g_assert_true(catalogue_check(tool, arguments, nullptr));
    return tool_plan_new(tool, arguments, &traits, error);
}

static void test_plans(void)
{
    static const char *const cases[][4] = {
        {"bash", "{'command':'ls','allow_read':[],'justification':'idle'}", "bash -c ls",
         "timeout=120s merge-stderr"},
        {"bash", "{'command':'ls','timeout':0.5,'allow_hosts':['a.test'],'justification':'a=b'}",
         "bash -c ls", "allow-host=a.test no-wait ask=a=b timeout=0.5 merge-stderr"},
        {"read", "{'path':'f','offset':3}", "read f", "timeout=120s offset=3 limit=2000 max-bytes=64K"},
        {"read", "{'path':'f.JPG','offset':3}", "read f.JPG", "timeout=120s max-bytes=3600K"},
        {"grep", "{'path':'d','pattern':'p','ignore_case':true}", "grep p d",
         "timeout=120s ignore-case limit=500 max-bytes=64K"},
        {"edit", "{'path':'f','old':'a','new':''}", "edit f",
         "timeout=120s old=a new= limit=500 max-bytes=64K"},
        {"write", "{'path':'/f','content':'','allow_write':['/f'],'justification':'j'}", "write /f",
         "allow-write=/f no-wait "
         "env=CONTENT_SHA256=e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855 "
         "ask=j timeout=120s limit=500 max-bytes=64K"},
        {"request_folder", "{'path':'/d','justification':'j'}", "", "allow-read=/d no-wait ask=j"},
        {"request_folder", "{'path':'/d','writable':true,'justification':'j'}", "",
         "allow-write=/d no-wait ask=j"},
    };
    for (gsize i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(ToolPlan) plan =
            plan_of(cases[i][0], cases[i][1], (WorkspaceTraits){.has_bash = true}, nullptr);
        g_assert_nonnull(plan);
        assert_list_is(plan->argv, cases[i][2]);
        assert_list_is(plan->options, cases[i][3]);
    }
    g_autoptr(ToolPlan) plan =
        plan_of("bash", "{'command':'ls'}", (WorkspaceTraits){.has_timeout = true}, nullptr);
    assert_list_is(plan->argv, "sh -c ls");
    assert_list_is(plan->options, "merge-stderr");
}

static void test_more_access_needs_a_justification(void)
{
    static const char *const members[] = {"'allow_read':['/']", "'allow_write':['/']",
                                          "'allow_hosts':['a.test']", "'escalate':true"};
    for (gsize i = 0; i < G_N_ELEMENTS(members); i++) {
        g_autoptr(GError) error = nullptr;
        g_autofree char *arguments = g_strdup_printf("{'command':'ls',%s}", members[i]);
        g_assert_null(plan_of("bash", arguments, (WorkspaceTraits){}, &error));
        assert_error_says(error, BERTH_ERROR_INVALID, "needs a 'justification'");
    }
}

static void test_results(void)
{
    static const struct {
        const char *tool, *data;
        int status;
        bool was_cut;
        const char *shown, *remarks; /* without `shown`, no content */
    } cases[] = {
        {"bash", "", .shown = "", .remarks = ""},
        {"bash", "said", .status = 3, .shown = "said", .remarks = "[exit status 3]\n"},
        {"read", "", .remarks = "[no lines]"},
        {"read", "a\nb\nc", .was_cut = true, .shown = "a\nb\n", .remarks = "[cut: read on with offset 12]"},
        {"read", "long", .was_cut = true, .shown = "long",
         .remarks = "[cut within a long line: read on with offset 11]"},
        {"glob", "", .remarks = "[no matches]"},
        {"grep", "a\nb", .was_cut = true, .shown = "a\n",
         .remarks = "[cut: there are more results; narrow the search]"},
        {"write", "", .remarks = "wrote 7 bytes"},
        {"write", "", .status = 124, .remarks = "[exit status 124]\n"},
    };
    for (gsize i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(GBytes) data = g_bytes_new(cases[i].data, strlen(cases[i].data));
        g_autoptr(JsonArray) content = json_array_new();
        g_autoptr(GString) remarks = g_string_new(nullptr);
        ToolOutput output = {cases[i].tool,    data,        cases[i].status, cases[i].was_cut,
                             .first_line = 10, .written = 7};
        g_assert_true(content_add_output(content, remarks, &output, nullptr));
        g_assert_cmpstr(remarks->str, ==, cases[i].remarks);
        g_assert_cmpuint(json_array_get_length(content), ==, cases[i].shown != nullptr);
        if (cases[i].shown)
            g_assert_cmpstr(json_object_get_string_member(json_array_get_object_element(content, 0), "text"),
                            ==, cases[i].shown);
    }
}

static void test_images(void)
{
    g_autoptr(GError) error = nullptr;
    g_autoptr(GBytes) data = g_bytes_new_static("RIFF\0\0\0\0WEBPVP8 ", 16);
    g_autoptr(JsonArray) content = json_array_new();
    g_autoptr(GString) remarks = g_string_new(nullptr);
    g_assert_true(content_add_output(content, remarks, &(ToolOutput){"read", data}, nullptr));
    assert_object_is(json_array_get_object_element(content, 0),
                     "{'type':'image','mimeType':'image/webp','data':'UklGRgAAAABXRUJQVlA4IA=='}");
    g_assert_false(
        content_add_output(content, remarks, &(ToolOutput){"read", data, .was_cut = true}, &error));
    assert_error_says(error, BERTH_ERROR_TOO_LARGE, "at most 3600K");
}

/* An Output whose messages the test can read. */
typedef struct {
    int ends[2];
    Output *output;
    Elicitations *elicitations;
} Wire;

static void wire_set_up(Wire *wire, gconstpointer unused)
{
    g_assert_cmpint(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, wire->ends), ==, 0);
    wire->output = output_new(wire->ends[0]);
    wire->elicitations = elicitations_new(wire->output);
}

static void wire_tear_down(Wire *wire, gconstpointer unused)
{
    elicitations_free(wire->elicitations);
    output_free(wire->output);
    close_fd(&wire->ends[0]);
    close_fd(&wire->ends[1]);
}

static JsonNode *wire_receive(Wire *wire)
{
    char line[4096];
    ssize_t size = read(wire->ends[1], line, sizeof line);
    g_assert_cmpint(size, >, 0);
    return message_parse(line, (gsize)size, nullptr);
}

#define REVISION "'io.modelcontextprotocol/protocolVersion':"
#define CAPABILITIES "'io.modelcontextprotocol/clientCapabilities':"

static void test_revisions(Wire *wire, gconstpointer unused)
{
    static const struct {
        const char *meta;
        int code;
        bool is_stateless, can_elicit;
    } cases[] = {
        {"'progressToken':1", .can_elicit = true},
        {REVISION "'2026-07-28'," CAPABILITIES "{}", .is_stateless = true},
        {REVISION "'2026-07-28'," CAPABILITIES "{'elicitation':{'url':{}}}", .is_stateless = true},
        {REVISION "'2026-07-28'," CAPABILITIES "{'elicitation':{}}", .is_stateless = true,
         .can_elicit = true},
        {REVISION "'2026-07-28'", RPC_INVALID_PARAMS},
        {REVISION "2026," CAPABILITIES "{}", RPC_INVALID_PARAMS},
        {REVISION "'2025-11-25'," CAPABILITIES "{}", RPC_UNSUPPORTED_VERSION},
    };
    for (gsize i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *literal = g_strdup_printf("{'_meta':{%s}}", cases[i].meta);
        g_autoptr(JsonObject) params = object_from(literal);
        ClientInfo client = {.can_elicit = true};
        Responses *responses = responses_new(wire->output, false);
        g_assert_cmpint(revision_read_request(params, &client, responses, nullptr), ==, cases[i].code == 0);
        responses_unref(responses);
        if (cases[i].code == 0) {
            g_assert_cmpint(client.is_stateless, ==, cases[i].is_stateless);
            g_assert_cmpint(client.can_elicit, ==, cases[i].can_elicit);
            continue;
        }
        g_autoptr(JsonNode) response = wire_receive(wire);
        g_assert_cmpint(member_number(member_object(node_object(response), "error"), "code", 0), ==,
                        cases[i].code);
    }
}

static char *open_question(Wire *wire, const char *request_id)
{
    g_autoptr(JsonObject) result = elicitations_require_input(wire->elicitations, request_id, "May it?");
    return member_text(result, "requestState", nullptr);
}

/* Returns the id of the request that was answered, or nullptr when the state is refused. */
static char *redeem(Wire *wire, const char *state, const char *response, Answer expected)
{
    g_autofree char *literal =
        g_strdup_printf("{'requestState':'%s','inputResponses':{'approval':%s}}", state, response);
    g_autoptr(JsonObject) params = object_from(literal);
    GivenAnswer given;
    bool accepted = elicitations_redeem(wire->elicitations, params, &given, nullptr);
    g_assert_cmpint(accepted, ==, given.request_id != nullptr);
    g_assert_cmpint(given.answer, ==, expected);
    return given.request_id;
}

#define YES "{'action':'accept','content':{'approve':true}}"

static void test_answers(Wire *wire, gconstpointer unused)
{
    static const struct {
        const char *response;
        Answer answer;
    } cases[] = {
        {YES, ANSWER_YES},
        {"{'action':'accept','content':{'approve':'true'}}", ANSWER_NO},
        {"{'action':'accept'}", ANSWER_NO},
        {"{'action':'decline','content':{'approve':true}}", ANSWER_NO},
        {"{'action':'cancel','content':{'approve':true}}", ANSWER_DISMISSED},
        {"true", ANSWER_MISSING},
    };
    for (gsize i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *state = open_question(wire, "request");
        g_autofree char *answered = redeem(wire, state, cases[i].response, cases[i].answer);
        g_assert_cmpstr(answered, ==, "request");
        g_assert_null(redeem(wire, state, YES, ANSWER_MISSING));
    }
}

static void test_open_questions_are_bounded(Wire *wire, gconstpointer unused)
{
    g_autofree char *oldest = open_question(wire, "oldest");
    g_autofree char *second = open_question(wire, "second");
    for (guint i = 1; i < MAX_OPEN_QUESTIONS; i++)
        g_free(open_question(wire, "later"));
    g_assert_null(redeem(wire, oldest, YES, ANSWER_MISSING));
    g_autofree char *answered = redeem(wire, second, YES, ANSWER_YES);
    g_assert_cmpstr(answered, ==, "second");
}

static void test_a_cancelled_question_is_withdrawn(Wire *wire, gconstpointer unused)
{
    g_autoptr(GError) error = nullptr;
    g_autoptr(GCancellable) cancellable = g_cancellable_new();
    g_cancellable_cancel(cancellable);
    Answer answer;
    g_assert_false(elicitations_ask(wire->elicitations, "May it?", cancellable, &answer, &error));
    g_assert_error(error, G_IO_ERROR, G_IO_ERROR_CANCELLED);
    g_autoptr(JsonNode) question = wire_receive(wire);
    g_autoptr(JsonNode) withdrawal = wire_receive(wire);
    assert_object_is(node_object(withdrawal),
                     "{'jsonrpc':'2.0','method':'notifications/cancelled','params':{'requestId':'berth-1'}}");
    g_autoptr(JsonObject) late = object_from(YES);
    elicitations_take_response(wire->elicitations, member_node(node_object(question), "id"), late);
    g_assert_cmpint(answer, ==, ANSWER_MISSING);
}

static void add_wire_test(const char *path, void (*test)(Wire *wire, gconstpointer unused))
{
    g_test_add(path, Wire, nullptr, wire_set_up, test, wire_tear_down);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, nullptr);
    g_test_add_func("/mcp/arguments", test_arguments);
    g_test_add_func("/mcp/plans", test_plans);
    g_test_add_func("/mcp/more-access-needs-a-justification", test_more_access_needs_a_justification);
    g_test_add_func("/mcp/results", test_results);
    g_test_add_func("/mcp/images", test_images);
    add_wire_test("/mcp/revisions", test_revisions);
    add_wire_test("/mcp/answers", test_answers);
    add_wire_test("/mcp/open-questions-are-bounded", test_open_questions_are_bounded);
    add_wire_test("/mcp/a-cancelled-question-is-withdrawn", test_a_cancelled_question_is_withdrawn);
    return g_test_run();
}
