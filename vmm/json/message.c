/* Typed access to a parsed message. Whatever a peer has put in it, no call here logs or aborts. */
#include "json/message.h"

#include "json/nul-escape.h"

#include <math.h>

static bool holds(JsonNode *node, GType type)
{
    return node && json_node_get_value_type(node) == type;
}

static bool holds_number(JsonNode *node)
{
    return holds(node, G_TYPE_INT64) || holds(node, G_TYPE_DOUBLE);
}

JsonObject *node_object(JsonNode *node)
{
    return node && JSON_NODE_HOLDS_OBJECT(node) ? json_node_get_object(node) : nullptr;
}

JsonArray *node_array(JsonNode *node)
{
    return node && JSON_NODE_HOLDS_ARRAY(node) ? json_node_get_array(node) : nullptr;
}

static GString *unescape(const char *text)
{
    GString *bytes = g_string_new(nullptr);
    const char *escape = strchr(text, NUL_ESCAPE);
    while (escape && escape[1]) {
        g_string_append_len(bytes, text, escape - text);
        g_string_append_c(bytes, escape[1] == '0' ? '\0' : NUL_ESCAPE);
        text = escape + 2;
        escape = strchr(text, NUL_ESCAPE);
    }
    return g_string_append(bytes, text);
}

GBytes *node_bytes(JsonNode *node)
{
    if (!holds(node, G_TYPE_STRING))
        return nullptr;
    return g_string_free_to_bytes(unescape(json_node_get_string(node)));
}

char *member_name_text(const char *name)
{
    GString *bytes = unescape(name);
    bool has_nul = strlen(bytes->str) != bytes->len;
    return g_string_free(bytes, has_nul);
}

char *node_text(JsonNode *node)
{
    return holds(node, G_TYPE_STRING) ? member_name_text(json_node_get_string(node)) : nullptr;
}

JsonNode *node_copy_id(JsonNode *node)
{
    if (holds(node, G_TYPE_STRING))
        return json_node_init_string(json_node_alloc(), json_node_get_string(node));
    if (holds(node, G_TYPE_INT64))
        return json_node_init_int(json_node_alloc(), json_node_get_int(node));
    /* 1e999 is read as infinity, which JSON cannot spell. */
    if (holds(node, G_TYPE_DOUBLE) && isfinite(json_node_get_double(node)))
        return json_node_init_double(json_node_alloc(), json_node_get_double(node));
    return nullptr;
}

JsonNode *member_node(JsonObject *object, const char *key)
{
    JsonNode *node = object ? json_object_get_member(object, key) : nullptr;
    return node && !JSON_NODE_HOLDS_NULL(node) ? node : nullptr;
}

JsonObject *member_object(JsonObject *object, const char *key)
{
    return node_object(member_node(object, key));
}

bool member_flag(JsonObject *object, const char *key)
{
    JsonNode *node = member_node(object, key);
    return holds(node, G_TYPE_BOOLEAN) && json_node_get_boolean(node);
}

double member_number(JsonObject *object, const char *key, double otherwise)
{
    JsonNode *node = member_node(object, key);
    return holds_number(node) ? json_node_get_double(node) : otherwise;
}

static void set_type_error(GError **error, const char *key, const char *type)
{
    g_set_error(error, BERTH_ERROR, BERTH_ERROR_INVALID, "'%s' must be %s", key, type);
}

char *member_text(JsonObject *object, const char *key, GError **error)
{
    char *text = node_text(member_node(object, key));
    if (!text)
        set_type_error(error, key, "a string, without NUL");
    return text;
}

char *member_text_or(JsonObject *object, const char *key, const char *otherwise, GError **error)
{
    return member_node(object, key) ? member_text(object, key, error) : g_strdup(otherwise);
}

static GPtrArray *array_texts(JsonArray *array)
{
    g_autoptr(GPtrArray) texts = strings_new();
    for (guint i = 0; i < json_array_get_length(array); i++) {
        char *text = node_text(json_array_get_element(array, i));
        if (!text)
            return nullptr;
        g_ptr_array_add(texts, text);
    }
    return g_steal_pointer(&texts);
}

GPtrArray *member_texts(JsonObject *object, const char *key, GError **error)
{
    JsonNode *node = member_node(object, key);
    if (!node)
        return strings_new();
    GPtrArray *texts = node_array(node) ? array_texts(node_array(node)) : nullptr;
    if (!texts)
        set_type_error(error, key, "an array of strings, without NUL");
    return texts;
}

GPtrArray *member_names(JsonObject *object, const char *key, GError **error)
{
    JsonNode *node = member_node(object, key);
    if (node && !node_object(node)) {
        set_type_error(error, key, "an object");
        return nullptr;
    }
    GPtrArray *names = g_ptr_array_new();
    g_autoptr(GList) members = node ? json_object_get_members(node_object(node)) : nullptr;
    for (const GList *member = members; member; member = member->next)
        g_ptr_array_add(names, member->data);
    return names;
}

bool member_amount(JsonObject *object, const char *key, double *amount, GError **error)
{
    *amount = member_node(object, key) ? member_number(object, key, -1) : 0;
    if (*amount >= 0)
        return true;
    set_type_error(error, key, "a number that is not negative");
    return false;
}
