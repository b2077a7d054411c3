/*
 * Shows a request for access to the person who decides it. The agent chose most of its values, so each is
 * escaped and gets one labelled line.
 */
#include "json/request-text.h"

#include "util/values.h"
#include "json/report.h"

static void append_line(GString *text, const char *label, const char *value)
{
    g_autofree char *safe = printable(value);
    g_string_append_printf(text, "  %-10s %s\n", label, safe);
}

static void append_member(GString *text, GVariant *request, const char *key, const char *label)
{
    const char *value;
    g_autofree const char **values = nullptr;
    if (g_variant_lookup(request, key, "&s", &value))
        append_line(text, label, value);
    else if (g_variant_lookup(request, key, "^a&s", &values))
        for (const char **item = values; *item; item++)
            append_line(text, label, *item);
}

static void append_command(GString *text, GVariant *request)
{
    g_auto(GStrv) argv = nullptr;
    if (!g_variant_lookup(request, "argv", "^as", &argv))
        argv = g_new0(char *, 1);
    for (char **word = argv; *word; word++) {
        g_autofree char *plain = *word;
        *word = shell_word(plain);
    }
    g_autofree char *line = g_strjoinv(" ", argv);
    append_line(text, "runs", line);
    append_member(text, request, "old", "replacing");
    append_member(text, request, "new", "with");
    append_member(text, request, "workdir", "in");
    append_member(text, request, "env", "variable");
}

static const char *describe_kind(const char *kind)
{
    if (g_str_equal(kind, "folder"))
        return "for a folder, to keep";
    if (g_str_equal(kind, "escalation"))
        return "to run a command OUTSIDE the sandbox, with all of your rights";
    return "for more access, for one operation";
}

char *request_text(GVariant *request)
{
    g_autofree char *id = printable_member(request, "id");
    g_autofree char *workspace = printable_member(request, "workspace");
    g_autofree char *kind = printable_member(request, "kind");
    GString *text = g_string_new(nullptr);
    g_string_printf(text, "%s: workspace %s asks %s\n", id, workspace, describe_kind(kind));
    append_member(text, request, "read", "to read");
    append_member(text, request, "write", "to write");
    append_member(text, request, "hosts", "to reach");
    if (!g_str_equal(kind, "folder"))
        append_command(text, request);
    append_member(text, request, "justification", "it says");
    return g_string_free(text, false);
}
