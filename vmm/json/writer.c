/* Gets any bytes into a json-glib tree, and corrects what json-glib's generator writes for them. */
#include "json/writer.h"

#include "json/nul-escape.h"

static constexpr gunichar REPLACEMENT_CHARACTER = 0xfffd;

static void append_escaped(GString *out, char digit)
{
    g_string_append_c(out, NUL_ESCAPE);
    g_string_append_c(out, digit);
}

static void append_valid_text(GString *out, const char *text, const char *end)
{
    for (const char *escape; (escape = memchr(text, NUL_ESCAPE, (gsize)(end - text))); text = escape + 1) {
        g_string_append_len(out, text, escape - text);
        append_escaped(out, '1');
    }
    g_string_append_len(out, text, end - text);
}

/* The form that strings have in a tree; see nul-escape.h. */
static char *tree_string(const char *data, gsize size)
{
    GString *out = g_string_sized_new(size);
    while (size > 0) {
        /* The valid text ends at a NUL too. */
        const char *stop;
        bool all_valid = g_utf8_validate_len(data, size, &stop);
        append_valid_text(out, data, stop);
        if (all_valid)
            break;
        if (*stop == '\0')
            append_escaped(out, '0');
        else
            g_string_append_unichar(out, REPLACEMENT_CHARACTER);
        size -= (gsize)(stop + 1 - data);
        data = stop + 1;
    }
    return g_string_free(out, false);
}

void object_set_bytes(JsonObject *object, const char *key, const char *data, gsize size)
{
    g_autofree char *name = tree_string(key, strlen(key));
    g_autofree char *value = tree_string(data, size);
    json_object_set_string_member(object, name, value);
}

void object_set_text(JsonObject *object, const char *key, const char *text)
{
    object_set_bytes(object, key, text, strlen(text));
}

void array_add_text(JsonArray *array, const char *text)
{
    g_autofree char *value = tree_string(text, strlen(text));
    json_array_add_string_element(array, value);
}

JsonObject *object_add_object(JsonObject *object, const char *key)
{
    JsonObject *child = json_object_new();
    json_object_set_object_member(object, key, child);
    return child;
}

JsonArray *object_add_array(JsonObject *object, const char *key)
{
    JsonArray *child = json_array_new();
    json_object_set_array_member(object, key, child);
    return child;
}

JsonObject *array_add_object(JsonArray *array)
{
    JsonObject *child = json_object_new();
    json_array_add_object_element(array, child);
    return child;
}

/* json-glib 1.6 leaves 0x1f as it is, which is not JSON. Every version leaves the C1 controls. */
GString *escape_json_controls(const char *json)
{
    GString *out = g_string_sized_new(strlen(json));
    while (true) {
        /* In UTF-8 the C1 controls begin with 0xc2. */
        gsize plain = strcspn(json, "\x1f\xc2");
        g_string_append_len(out, json, (gssize)plain);
        json += plain;
        if (!*json)
            return out;
        gunichar c = g_utf8_get_char(json);
        if (g_unichar_iscntrl(c))
            g_string_append_printf(out, "\\u%04x", c);
        else
            g_string_append_unichar(out, c);
        json = g_utf8_next_char(json);
    }
}

/* The generator has written each NUL_ESCAPE as \u0001. Its digit takes the place of that 1. */
static void restore_nuls(char *json)
{
    static const char written[] = "\\u0001";
    constexpr gsize length = sizeof written - 1;
    char *out = json;
    const char *next = json;
    while (*next) {
        if (strncmp(next, written, length) == 0) {
            char digit = next[length];
            out = mempcpy(out, written, length - 1);
            *out++ = digit;
            next += length + 1;
            continue;
        }
        /* An escape is copied with its second byte, which may be another backslash. */
        gsize count = *next == '\\' ? 2 : strcspn(next, "\\");
        memmove(out, next, count);
        out += count;
        next += count;
    }
    *out = '\0';
}

GString *node_to_json(JsonNode *node)
{
    g_autofree char *json = json_to_string(node, false);
    restore_nuls(json);
    return escape_json_controls(json);
}

GString *object_to_json(JsonObject *object)
{
    g_autoptr(JsonNode) node = json_node_init_object(json_node_alloc(), object);
    return node_to_json(node);
}
