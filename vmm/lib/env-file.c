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

static const char *skip_blanks(const char *text)
{
    return text + strspn(text, BLANKS);
}

/* Moves `next` to the end of the entry's last line. No error repeats the line, which may hold a secret. */
static bool read_entry(const char **next, GPtrArray *env, GError **error)
{
    const char *text = *next;
    if (g_str_has_prefix(text, "export ") || g_str_has_prefix(text, "export\t"))
        text = skip_blanks(text + strlen("export"));
    g_autofree char *name = g_strndup(text, strspn(text, VARIABLE_NAME_CHARACTERS));
    text = skip_blanks(text + strlen(name));

    bool is_assignment = *text == '=';
    g_autoptr(GString) value = g_string_new(nullptr);
    if (is_assignment) {
        text = skip_blanks(text + 1);
        if (g_str_has_prefix(text, "\u00a0") || g_str_has_prefix(text, "\u201c") ||
            g_str_has_prefix(text, "\u2018"))
            return fail(error, BERTH_ERROR_INVALID,
                        "the value starts with a curly quote or a no-break space; type plain ones, or put "
                        "plain quotes around it");
        text = *text == '"' || *text == '\'' ? read_quoted(text, value) : read_bare(text, value);
        if (!text)
            return fail(error, BERTH_ERROR_INVALID, "a quote is not closed");
        text = skip_blanks(text);
    }
    if (!*name || (*text && *text != '\n' && *text != '#'))
        return fail(error, BERTH_ERROR_INVALID,
                    "write KEY=VALUE, with quotes around the whole value or none of it");

    const char *result = is_assignment ? value->str : g_getenv(name);
    if (result)
        g_ptr_array_add(env, g_strconcat(name, "=", result, nullptr));
    *next = text + strcspn(text, "\n");
    return true;
}

static guint line_number(const char *text, const char *place)
{
    guint line = 1;
    for (; text < place; text++)
        line += *text == '\n';
    return line;
}

bool env_file_read(const char *path, GPtrArray *env, GError **error)
{
    g_autofree char *text = read_text_file(path, error);
    if (!text)
        return false;
    for (const char *next = text; *next;) {
        if (strchr(BLANKS "\n", *next)) {
            next++;
        } else if (*next == '#') {
            next += strcspn(next, "\n");
        } else if (!read_entry(&next, env, error)) {
            g_prefix_error(error, "%s, line %u: ", path, line_number(text, next));
            return false;
        }
    }
    return true;
}
