#include "git/config-text.h"

static void append_quoted(GString *text, const char *from, const char *to)
{
    g_string_append_c(text, '"');
    for (; from < to; from++) {
        if (strchr("\"\\\n", *from))
            g_string_append_c(text, '\\');
        g_string_append_c(text, *from == '\n' ? 'n' : *from);
    }
    g_string_append_c(text, '"');
}

void git_config_append(GString *text, const char *key, const char *value)
{
    const char *first_dot = strchr(key, '.');
    const char *last_dot = strrchr(key, '.');
    if (first_dot) {
        g_string_append_printf(text, "[%.*s", (int)(first_dot - key), key);
        if (last_dot != first_dot)
            append_quoted(g_string_append_c(text, ' '), first_dot + 1, last_dot);
        g_string_append(text, "]\n");
    }
    g_string_append_printf(text, "\t%s", last_dot ? last_dot + 1 : key);
    if (value)
        append_quoted(g_string_append(text, " = "), value, strchr(value, '\0'));
    g_string_append_c(text, '\n');
}
