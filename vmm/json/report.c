#include "json/report.h"

char *json_text(GVariant *value, bool pretty)
{
    g_autoptr(JsonNode) root = json_gvariant_serialize(value);
    g_autofree char *text = json_to_string(root, pretty);
    /* json-glib leaves 0x1f and the C1 controls as they are. They occur only inside strings. */
    GString *safe = g_string_new(nullptr);
    for (const char *next = text; *next; next = g_utf8_next_char(next)) {
        gunichar c = g_utf8_get_char(next);
        if (c != '\n' && g_unichar_iscntrl(c))
            g_string_append_printf(safe, "\\u%04x", c);
        else
            g_string_append_unichar(safe, c);
    }
    return g_string_free(safe, false);
}

void print_json_value(GVariant *value)
{
    g_autofree char *text = json_text(value, true);
    puts(text);
}

char *printable_member(GVariant *object, const char *key)
{
    const char *text = "";
    g_variant_lookup(object, key, "&s", &text);
    return printable(text);
}
