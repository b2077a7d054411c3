#include "lib/env-file.h"

#include "util/values.h"

#define BLANKS " \t"

/* Returns what follows the closing quote, or NULL. Single quotes take everything as it is. */
static const char *read_quoted(const char *next, GString *value)
{
    char quote = *next++;
    for (; *next && *next != quote; next++) {
        bool escape = quote == '"' && *next == '\\' && next[1] && strchr("\"\\$n", next[1]);
        next += escape;
        g_string_append_c(value, escape && *next == 'n' ? '\n' : *next);
    }
    return *next ? next + 1 : nullptr;
}

static const char *read_bare(const char *next, GString *value)
{
    gsize length = 0;
    while (next[length] && next[length] != '\n' && !(next[length] == '#' && strchr(BLANKS, next[length - 1])))
        length++;
    g_autofree char *text = g_strndup(next, length);
    g_string_append(value, g_strchomp(text));
    return next + length;
}

/* Returns the end of the entry's last line, or NULL. */
static const char *read_entry(const char *next, GPtrArray *env, GError **error)
{
    if (g_str_has_prefix(next, "export ") || g_str_has_prefix(next, "export\t"))
        next += strlen("export") + strspn(next + strlen("export"), BLANKS);
    g_autofree char *name = g_strndup(next, strspn(next, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_.-"));
    next += strlen(name);
    next += strspn(next, BLANKS);
    g_autoptr(GString) value = g_string_new(*next == '=' ? "" : g_getenv(name));
    bool has_value = *next == '=' || g_getenv(name);
    if (*next == '=') {
        next += 1 + strspn(next + 1, BLANKS);
        next = *next == '"' || *next == '\'' ? read_quoted(next, value) : read_bare(next, value);
    }
    if (next)
        next += strspn(next, BLANKS);
    if (!next || !*name || (*next && *next != '\n' && *next != '#')) {
        g_set_error(error, BERTH_ERROR, BERTH_ERROR_INVALID, "%s",
                    next ? "write KEY=VALUE, with quotes around the whole value or none of it"
                         : "a quote is not closed");
        return nullptr;
    }
    if (has_value)
        g_ptr_array_add(env, g_strconcat(name, "=", value->str, nullptr));
    return next + strcspn(next, "\n");
}

bool env_file_read(const char *path, GPtrArray *env, GError **error)
{
    g_autofree char *text = read_text_file(path, error);
    if (!text)
        return false;
    for (const char *next = text; *(next += strspn(next, BLANKS "\n"));) {
        const char *end = *next == '#' ? next + strcspn(next, "\n") : read_entry(next, env, error);
        if (!end) {
            guint line = 1;
            for (const char *c = text; c < next; c++)
                line += *c == '\n';
            g_prefix_error(error, "%s, line %u: ", path, line);
            return false;
        }
        next = end;
    }
    return true;
}
