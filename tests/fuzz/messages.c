/*
 * Fuzzes the JSON that the clients of `berth mcp` and `berth serve` send: the parser, the accessors, and the
 * way from a tool's arguments to libberth's options.
 */
#include "fuzz.h"

#include "mcp/catalogue.h"
#include "mcp/plan.h"
#include "json/writer.h"

/* What berth writes, it reads back the same. */
static void check_round_trip(GBytes *bytes)
{
    g_autoptr(JsonObject) object = json_object_new();
    object_set_bytes(object, "text", g_bytes_get_data(bytes, nullptr), g_bytes_get_size(bytes));
    g_autoptr(GString) written = object_to_json(object);
    g_autoptr(JsonNode) again = message_parse(written->str, written->len, nullptr);
    g_autoptr(GBytes) bytes_again = node_bytes(member_node(node_object(again), "text"));
    g_assert_nonnull(bytes_again);
    g_assert_true(g_bytes_equal(bytes, bytes_again));
}

static int depth_of(JsonNode *node)
{
    g_autoptr(GList) children = nullptr;
    if (node_object(node))
        children = json_object_get_values(node_object(node));
    else if (node_array(node))
        children = json_array_get_elements(node_array(node));
    else
        return 0;
    int deepest = 0;
    for (const GList *child = children; child; child = child->next) {
        int depth = depth_of(child->data);
        deepest = MAX(deepest, depth);
    }
    return deepest + 1;
}

static void check_member(JsonObject *object, const char *key, JsonNode *node, gpointer unused)
{
    [[maybe_unused]] g_autoptr(GPtrArray) texts = member_texts(object, key, nullptr);
    [[maybe_unused]] g_autofree char *name = member_name_text(key);
    g_autoptr(JsonNode) id = node_copy_id(node);
    [[maybe_unused]] g_autoptr(GString) echoed = id ? node_to_json(id) : nullptr;
    g_autoptr(GBytes) bytes = node_bytes(node);
    if (bytes)
        check_round_trip(bytes);
    if (node_object(node))
        json_object_foreach_member(node_object(node), check_member, nullptr);
}

static bool has_option(const ToolPlan *plan, const char *prefix)
{
    FOR_EACH (const char, option, plan->options)
        if (g_str_has_prefix(option, prefix))
            return true;
    return false;
}

/* No arguments widen the sandbox without asking a person. */
static void check_call(JsonObject *params)
{
    g_autofree char *tool = node_text(member_node(params, "name"));
    JsonObject *arguments = member_object(params, "arguments");
    if (!tool || !arguments || !catalogue_has(tool) || !catalogue_check(tool, arguments, nullptr))
        return;
    g_autoptr(ToolPlan) plan = tool_plan_new(tool, arguments, &(WorkspaceTraits){}, nullptr);
    if (plan && (has_option(plan, "allow-") || has_option(plan, "escalate")))
        g_assert_true(has_option(plan, "ask="));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    g_log_set_always_fatal(G_LOG_LEVEL_CRITICAL | G_LOG_LEVEL_WARNING);
    g_autoptr(JsonNode) root = message_parse((const char *)data, size, nullptr);
    g_assert_cmpint(depth_of(root), <=, MAX_JSON_DEPTH);
    JsonObject *message = node_object(root);
    if (!message)
        return 0;
    json_object_foreach_member(message, check_member, nullptr);
    check_call(member_object(message, "params"));
    return 0;
}
