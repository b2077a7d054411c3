/* ls, inspect, log, grants, image ls and doctor. Each prints a report of libberth, as JSON or as text for
 * people. */
#include "reports/actions.h"

#include "json/report.h"
#include "json/request-text.h"

static char *summarise_shares(GVariant *workspace)
{
    GString *text = g_string_new(nullptr);
    g_autoptr(GVariantIter) shares = nullptr;
    g_variant_lookup(workspace, "shares", "aa{sv}", &shares);
    for (GVariant *share; shares && g_variant_iter_loop(shares, "@a{sv}", &share);) {
        g_autofree char *target = printable_member(share, "target");
        g_autofree char *mode = printable_member(share, "mode");
        g_string_append_printf(text, "%s%s:%s", text->len ? " " : "", target, mode);
    }
    return g_string_free(text, false);
}

int do_ls(Invocation *call, GError **error)
{
    g_autoptr(GVariant) list = berth_host_list_workspaces(call->host, nullptr, error);
    if (!list)
        return EXIT_FAILURE;
    if (has_option(call, "json")) {
        print_json_value(list);
        return EXIT_SUCCESS;
    }
    GVariantIter iter;
    GVariant *workspace;
    int width = (int)strlen("NAME");
    for (g_variant_iter_init(&iter, list); g_variant_iter_loop(&iter, "@a{sv}", &workspace);) {
        g_autofree char *name = printable_member(workspace, "name");
        width = MAX(width, (int)strlen(name));
        if (has_option(call, "quiet"))
            puts(name);
    }
    if (has_option(call, "quiet"))
        return EXIT_SUCCESS;
    printf("%-*s  %-7s  %-9s  %s\n", width, "NAME", "STATE", "BACKEND", "SHARES");
    for (g_variant_iter_init(&iter, list); g_variant_iter_loop(&iter, "@a{sv}", &workspace);) {
        g_autofree char *name = printable_member(workspace, "name");
        g_autofree char *state = printable_member(workspace, "state");
        g_autofree char *backend = printable_member(workspace, "backend");
        g_autofree char *shares = summarise_shares(workspace);
        printf("%-*s  %-7s  %-9s  %s\n", width, name, state, backend, shares);
    }
    return EXIT_SUCCESS;
}

int do_grants(Invocation *call, GError **error)
{
    g_autoptr(GVariant) list = berth_host_list_requests(call->host, nullptr, error);
    if (!list)
        return EXIT_FAILURE;
    if (has_option(call, "json")) {
        print_json_value(list);
        return EXIT_SUCCESS;
    }
    for (gsize i = 0; i < g_variant_n_children(list); i++) {
        g_autoptr(GVariant) request = g_variant_get_child_value(list, i);
        g_autofree char *text = request_text(request);
        printf("%s%s", i ? "\n" : "", text);
    }
    return EXIT_SUCCESS;
}

int do_image_ls(Invocation *call, GError **error)
{
    g_autoptr(GVariant) list = berth_host_list_images(call->host, nullptr, error);
    if (!list)
        return EXIT_FAILURE;
    if (has_option(call, "json")) {
        print_json_value(list);
        return EXIT_SUCCESS;
    }
    printf("%-24s %10s  %s\n", "NAME", "SIZE", "SOURCE");
    for (gsize i = 0; i < g_variant_n_children(list); i++) {
        g_autoptr(GVariant) image = g_variant_get_child_value(list, i);
        gint64 bytes = 0;
        g_variant_lookup(image, "size", "x", &bytes);
        g_autofree char *name = printable_member(image, "name");
        g_autofree char *source = printable_member(image, "source");
        printf("%-24s %9.1fM  %s\n", name, (double)bytes / 0x1p20, source);
    }
    return EXIT_SUCCESS;
}

/* The values in a node, in order and on one line. */
static void append_values(GString *text, JsonNode *node, const char *separator)
{
    g_autoptr(GList) items = nullptr;
    if (JSON_NODE_HOLDS_ARRAY(node))
        items = json_array_get_elements(json_node_get_array(node));
    else if (JSON_NODE_HOLDS_OBJECT(node))
        items = json_object_get_values(json_node_get_object(node));
    for (const GList *item = items; item; item = item->next) {
        g_string_append(text, item == items ? "" : separator);
        append_values(text, item->data, ":");
    }
    if (!JSON_NODE_HOLDS_VALUE(node))
        return;
    g_autofree char *value = json_node_get_value_type(node) == G_TYPE_STRING
                                 ? printable(json_node_get_string(node))
                                 : json_to_string(node, false);
    g_string_append(text, value);
}

static void print_field(JsonObject *object, const char *key, JsonNode *node, gpointer unused)
{
    g_autoptr(GString) text = g_string_new(nullptr);
    append_values(text, node, "\n             ");
    if (text->len)
        printf("%-12s %s\n", key, text->str);
}

int do_inspect(Invocation *call, GError **error)
{
    g_autoptr(GVariant) workspace = berth_workspace_inspect(call->workspace, nullptr, error);
    if (!workspace)
        return EXIT_FAILURE;
    if (has_option(call, "json")) {
        print_json_value(workspace);
        return EXIT_SUCCESS;
    }
    g_autoptr(JsonNode) root = json_gvariant_serialize(workspace);
    json_object_foreach_member(json_node_get_object(root), print_field, nullptr);
    return EXIT_SUCCESS;
}

static void print_log_member(JsonObject *object, const char *key, JsonNode *node, gpointer unused)
{
    g_autoptr(GString) text = g_string_new(nullptr);
    append_values(text, node, " ");
    if (g_str_equal(key, "time") || g_str_equal(key, "event"))
        printf("%s%-7s", *key == 't' ? "" : " ", text->str);
    else if (!g_str_equal(key, "workspace"))
        printf(strchr(text->str, ' ') ? " %s=[%s]" : " %s=%s", key, text->str);
}

int do_log(Invocation *call, GError **error)
{
    g_autofree char *log = berth_workspace_read_log(call->workspace, nullptr, error);
    for (char *line, *rest = log; (line = strsep(&rest, "\n"));) {
        /* A full disk can cut a line short. */
        g_autoptr(JsonNode) root = json_from_string(line, nullptr);
        if (!root || !JSON_NODE_HOLDS_OBJECT(root))
            continue;
        if (!has_option(call, "json"))
            json_object_foreach_member(json_node_get_object(root), print_log_member, nullptr);
        puts(has_option(call, "json") ? line : "");
    }
    return !log;
}

static const char *colour_of(const char *status)
{
    if (g_str_equal(status, "pass"))
        return "\033[32m";
    if (g_str_equal(status, "warn"))
        return "\033[33m";
    if (g_str_equal(status, "fail"))
        return "\033[1;31m";
    return "\033[2m";
}

static void print_check(GVariant *check, bool colour)
{
    g_autofree char *id = printable_member(check, "id");
    g_autofree char *status = printable_member(check, "status");
    g_autofree char *remedy = printable_member(check, "remedy");
    const char *detail = "";
    g_variant_lookup(check, "detail", "&s", &detail);
    const char *code = colour_of(status);
    printf("%s%s%s  %-18s  ", colour ? code : "", status, colour ? "\033[m" : "", id);
    g_auto(GStrv) lines = g_strsplit(detail, BERTH_ERROR_DETAIL, -1);
    for (char **line = lines; *line; line++) {
        g_autofree char *safe = printable(*line);
        printf("%s%s\n", line == lines ? "" : "        | ", safe);
    }
    if (*remedy)
        printf("%26sremedy: %s\n", "", remedy);
}

static void print_diagnosis(GVariant *report)
{
    g_autofree char *host = printable_member(report, "host");
    g_autofree char *backend = printable_member(report, "backend");
    g_autofree char *reason = printable_member(report, "reason");
    g_autoptr(GVariantIter) checks = nullptr;
    g_variant_lookup(report, "checks", "aa{sv}", &checks);
    printf("%s\n\n", host);
    for (GVariant *check; g_variant_iter_loop(checks, "@a{sv}", &check);)
        print_check(check, wants_colour(STDOUT_FILENO));
    printf("\nbackend: %s\nreason:  %s\n", backend, reason);
}

/* With --boot, the boots decide: a smoke test must fail when the backend that it asked for does. */
static bool is_healthy(GVariant *report, bool booted)
{
    g_autoptr(GVariant) checks = g_variant_lookup_value(report, "checks", nullptr);
    g_autoptr(GVariant) boot = g_variant_get_child_value(checks, g_variant_n_children(checks) - 1);
    g_autofree char *answer = booted ? printable_member(boot, "status") : printable_member(report, "backend");
    return booted ? g_str_equal(answer, "pass") : !g_str_equal(answer, "none");
}

int do_doctor(Invocation *call, GError **error)
{
    g_autoptr(GVariant) report =
        berth_host_diagnose(call->host, call->options, has_option(call, "boot"), nullptr, error);
    if (!report)
        return EXIT_FAILURE;
    if (has_option(call, "json"))
        print_json_value(report);
    else
        print_diagnosis(report);
    return is_healthy(report, has_option(call, "boot")) ? EXIT_SUCCESS : EXIT_FAILURE;
}
