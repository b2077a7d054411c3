/* Reports hold names that a sandbox chose, so every control character in them is escaped. */
#include "json/report.h"

#include "json/writer.h"

char *json_text(GVariant *value, bool pretty)
{
    g_autoptr(JsonNode) root = json_gvariant_serialize(value);
    g_autofree char *text = json_to_string(root, pretty);
    return g_string_free(escape_json_controls(text), false);
}

void print_json_value(GVariant *value)
{
    g_autofree char *text = json_text(value, true);
    puts(text);
}

char *printable_member(GVariant *object, const char *key)
{
    const char *text;
    if (!g_variant_lookup(object, key, "&s", &text))
        return g_strdup("");
    return printable(text);
}
