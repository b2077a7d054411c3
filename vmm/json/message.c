/*
 * json-glib cuts a string at \u0000, mishandles half a surrogate pair, and recurses without a bound. So text
 * is rewritten before it sees it: NUL and MARK become MARK and a digit, which node_bytes() undoes.
 */
#include "json/message.h"

#define MAX_DEPTH 64
#define MARK '\001'
#define ESCAPE_LENGTH 6

/* The code unit of a \uXXXX at `text`, or -1. */
static int code_unit(const char *text, const char *end)
{
    int unit = end - text >= ESCAPE_LENGTH && text[0] == '\\' && text[1] == 'u' ? 0 : -1;
    for (int i = 2; i < ESCAPE_LENGTH && unit >= 0; i++)
        unit = g_ascii_isxdigit(text[i]) ? unit * 16 + g_ascii_xdigit_value(text[i]) : -1;
    return unit;
}

/* Returns the length of the escape, or 0 when it is none of JSON's. */
static gsize rewrite_escape(const char *text, const char *end, GString *out)
{
    int unit = code_unit(text, end);
    if (unit < 0) {
        g_string_append_len(out, text, MIN(2, end - text));
        return end - text >= 2 && text[1] && strchr("\"\\/bfnrt", text[1]) ? 2 : 0;
    }
    int low = unit >> 10 == 0xd800 >> 10 ? code_unit(text + ESCAPE_LENGTH, end) : -1;
    if (low >> 10 == 0xdc00 >> 10) {
        g_string_append_unichar(out, (gunichar)(0x10000 + (unit - 0xd800) * 0x400 + (low - 0xdc00)));
        return (gsize)2 * ESCAPE_LENGTH;
    }
    if (unit <= MARK)
        g_string_append_printf(out, "\\u%04x%d", MARK, unit);
    else if (unit < 0x80)
        g_string_append_len(out, text, ESCAPE_LENGTH);
    else
        g_string_append_unichar(out, g_unichar_validate((gunichar)unit) ? (gunichar)unit : 0xfffd);
    return ESCAPE_LENGTH;
}

/* From after the opening quote to after the closing one, or NULL. */
static const char *rewrite_string(const char *text, const char *end, GString *out)
{
    for (gsize length = 1; length > 0; text += length) {
        const char *run = text;
        while (text < end && (guchar)*text >= ' ' && *text != '"' && *text != '\\')
            text++;
        bool closed = text < end && *text == '"';
        g_string_append_len(out, run, text - run + closed);
        if (closed)
            return text + 1;
        length = text < end && *text == '\\' ? rewrite_escape(text, end, out) : 0;
    }
    return nullptr;
}

/* Also refuses the comments, single quotes and further values that json-glib would take. */
static bool rewrite(const char *text, const char *end, GString *out)
{
    int depth = 0;
    bool closed = false;
    while (text && text < end) {
        char c = *text++;
        depth += (c == '{' || c == '[') - (c == '}' || c == ']');
        if (depth > MAX_DEPTH ||
            (!g_ascii_isspace(c) && (closed || !strchr("{}[]:,\"+-.0123456789Eaeflnrstu", c))))
            return false;
        closed |= depth == 0 && !g_ascii_isspace(c);
        g_string_append_c(out, c);
        if (c == '"')
            text = rewrite_string(text, end, out);
    }
    return text && closed;
}

JsonNode *message_parse(const char *text, gsize size, GError **error)
{
    g_autoptr(GString) safe = g_string_sized_new(size);
    g_autoptr(JsonParser) parser = json_parser_new();
    /* The parser's own message can quote the text, which may hold a token. */
    JsonNode *root = g_utf8_validate_len(text, size, nullptr) && rewrite(text, text + size, safe) &&
                             json_parser_load_from_data(parser, safe->str, (gssize)safe->len, nullptr)
                         ? json_parser_steal_root(parser)
                         : nullptr;
    if (!root)
        g_set_error(error, BERTH_ERROR, BERTH_ERROR_PROTOCOL,
                    "the message is not a JSON object in UTF-8, nested at most %d deep", MAX_DEPTH);
    return root;
}

JsonNode *member_node(JsonObject *object, const char *key)
{
    JsonNode *node = object ? json_object_get_member(object, key) : nullptr;
    return node && !JSON_NODE_HOLDS_NULL(node) ? node : nullptr;
}

JsonObject *member_object(JsonObject *object, const char *key)
{
    JsonNode *node = member_node(object, key);
    return node && JSON_NODE_HOLDS_OBJECT(node) ? json_node_get_object(node) : nullptr;
}

static bool holds(JsonNode *node, GType type)
{
    return node && json_node_get_value_type(node) == type;
}

bool member_flag(JsonObject *object, const char *key)
{
    JsonNode *node = member_node(object, key);
    return holds(node, G_TYPE_BOOLEAN) && json_node_get_boolean(node);
}

double member_number(JsonObject *object, const char *key, double otherwise)
{
    JsonNode *node = member_node(object, key);
    return holds(node, G_TYPE_INT64) || holds(node, G_TYPE_DOUBLE) ? json_node_get_double(node) : otherwise;
}

GBytes *node_bytes(JsonNode *node)
{
    if (!holds(node, G_TYPE_STRING))
        return nullptr;
    const char *text = json_node_get_string(node);
    GString *bytes = g_string_new(nullptr);
    for (const char *mark; (mark = strchr(text, MARK)) && mark[1]; text = mark + 2)
        g_string_append_c(g_string_append_len(bytes, text, mark - text), (char)(mark[1] - '0'));
    return g_string_free_to_bytes(g_string_append(bytes, text));
}

char *node_text(JsonNode *node)
{
    g_autoptr(GBytes) bytes = node_bytes(node);
    gsize size = 0;
    const char *data = bytes ? g_bytes_get_data(bytes, &size) : nullptr;
    return !bytes || (size > 0 && memchr(data, '\0', size)) ? nullptr : g_strndup(size ? data : "", size);
}

char *member_text(JsonObject *object, const char *key, GError **error)
{
    char *text = node_text(member_node(object, key));
    if (!text)
        g_set_error(error, BERTH_ERROR, BERTH_ERROR_INVALID, "'%s' must be a string, without NUL", key);
    return text;
}

GPtrArray *member_texts(JsonObject *object, const char *key, GError **error)
{
    JsonNode *node = member_node(object, key);
    JsonArray *array = node && JSON_NODE_HOLDS_ARRAY(node) ? json_node_get_array(node) : nullptr;
    g_autoptr(GPtrArray) texts = strings_new();
    guint count = array ? json_array_get_length(array) : 0;
    for (char *text; texts->len < count && (text = node_text(json_array_get_element(array, texts->len)));)
        g_ptr_array_add(texts, text);
    if (!node || (array && texts->len == count))
        return g_steal_pointer(&texts);
    g_set_error(error, BERTH_ERROR, BERTH_ERROR_INVALID, "'%s' must be an array of strings, without NUL",
                key);
    return nullptr;
}

char *id_to_json(JsonNode *id)
{
    g_autoptr(GBytes) bytes = node_bytes(id);
    if (!bytes)
        return holds(id, G_TYPE_INT64) || holds(id, G_TYPE_DOUBLE) ? json_to_string(id, false) : nullptr;
    GString *json = g_string_new(nullptr);
    append_json_string(json, g_bytes_get_data(bytes, nullptr), g_bytes_get_size(bytes));
    return g_string_free(json, false);
}

void json_append(GString *json, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    for (; *format; format++) {
        if (*format != '%') {
            g_string_append_c(json, *format == '\'' ? '"' : *format);
        } else if (*++format == 'd') {
            g_string_append_printf(json, "%" G_GINT64_FORMAT, va_arg(args, gint64));
        } else if (*format == 'j') {
            g_string_append(json, va_arg(args, const char *));
        } else {
            const char *text = va_arg(args, const char *);
            append_json_string(json, text, strlen(text));
        }
    }
    va_end(args);
}
