/* What the clients of `berth mcp` and `berth serve` send. */
#include "fuzz.h"

#include "mcp/mcp.h"

static void check_strings(JsonObject *object, const char *key, JsonNode *node, gpointer unused)
{
    g_autoptr(GBytes) bytes = node_bytes(node);
    [[maybe_unused]] g_autoptr(GPtrArray) texts = member_texts(object, key, nullptr);
    g_autofree char *id = id_to_json(node);
    member_number(object, key, 0);
    if (JSON_NODE_HOLDS_OBJECT(node))
        json_object_foreach_member(json_node_get_object(node), check_strings, nullptr);
    if (!bytes)
        return;
    /* What berth writes, it reads back the same. */
    g_autofree char *written = g_strconcat("[", id, "]", nullptr);
    g_autoptr(JsonNode) again = message_parse(written, strlen(written), nullptr);
    g_autoptr(GBytes) bytes_again = node_bytes(json_array_get_element(json_node_get_array(again), 0));
    g_assert_true(g_bytes_equal(bytes, bytes_again));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    g_log_set_always_fatal(G_LOG_LEVEL_CRITICAL | G_LOG_LEVEL_WARNING);
    g_autoptr(JsonNode) root = message_parse((const char *)data, size, nullptr);
    JsonObject *message = root && JSON_NODE_HOLDS_OBJECT(root) ? json_node_get_object(root) : nullptr;
    JsonObject *params = member_object(message, "params");
    g_autofree char *tool = member_text(params, "name", nullptr);
    if (message)
        json_object_foreach_member(message, check_strings, nullptr);
    if (tool && catalogue_has(tool) && member_object(params, "arguments"))
        catalogue_check(tool, member_object(params, "arguments"), nullptr);
    return 0;
}
