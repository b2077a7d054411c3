/*
 * The model is not trusted. Whatever would widen the sandbox is planned together with the option "ask", so
 * the keeper holds it until a person has approved.
 */
#include "mcp/plan.h"

#include "mcp/result.h"

void tool_plan_free(ToolPlan *plan)
{
    g_ptr_array_unref(plan->options);
    g_ptr_array_unref(plan->argv);
    g_bytes_unref(plan->input);
    g_free(plan);
}

/* `value` is nullptr for an option that takes none. */
static void add_option(ToolPlan *plan, const char *option, const char *value)
{
    g_ptr_array_add(plan->options, g_strjoin("=", option, value, nullptr));
}

static void add_flag(ToolPlan *plan, JsonObject *arguments, const char *parameter, const char *option)
{
    if (member_flag(arguments, parameter))
        add_option(plan, option, nullptr);
}

/* The parameter and the option have the same name. 0 stands for `otherwise`, which may be nullptr. */
static void add_number(ToolPlan *plan, JsonObject *arguments, const char *name, const char *otherwise)
{
    double number = member_number(arguments, name, 0);
    char text[G_ASCII_DTOSTR_BUF_SIZE];
    if (number != 0)
        add_option(plan, name, g_ascii_formatd(text, sizeof text, "%.12g", number));
    else if (otherwise)
        add_option(plan, name, otherwise);
}

/* Adds a parameter, if it is given, as an option, or for a nullptr `option` as an argument. */
[[nodiscard]] static bool add_text(ToolPlan *plan, JsonObject *arguments, const char *parameter,
                                   const char *option, GError **error)
{
    if (!member_node(arguments, parameter))
        return true;
    g_autofree char *value = member_text(arguments, parameter, error);
    if (!value)
        return false;
    if (option)
        add_option(plan, option, value);
    else
        strings_add(plan->argv, value, nullptr);
    return true;
}

/* Returns with only the options that widen the sandbox in the plan. */
[[nodiscard]] static bool add_grants(ToolPlan *plan, const char *tool, JsonObject *arguments, GError **error)
{
    static const struct {
        const char *parameter, *option;
    } lists[] = {{"allow_read", "allow-read"}, {"allow_write", "allow-write"}, {"allow_hosts", "allow-host"}};
    for (gsize i = 0; i < G_N_ELEMENTS(lists); i++) {
        g_autoptr(GPtrArray) values = member_texts(arguments, lists[i].parameter, error);
        if (!values)
            return false;
        FOR_EACH (const char, value, values)
            add_option(plan, lists[i].option, value);
    }
    add_flag(plan, arguments, "escalate", "escalate");
    if (!g_str_equal(tool, "request_folder"))
        return true;
    const char *option = member_flag(arguments, "writable") ? "allow-write" : "allow-read";
    return add_text(plan, arguments, "path", option, error);
}

[[nodiscard]] static bool add_request(ToolPlan *plan, JsonObject *arguments, GError **error)
{
    if (!member_node(arguments, "justification"))
        return fail(error, BERTH_ERROR_INVALID,
                    "asking for more access needs a 'justification', which the user will read");
    add_option(plan, "no-wait", nullptr);
    /* An approval covers the arguments and variables but not stdin, so the content goes in as a digest. */
    if (plan->input) {
        g_autofree char *digest = g_compute_checksum_for_bytes(G_CHECKSUM_SHA256, plan->input);
        g_autofree char *variable = g_strconcat("CONTENT_SHA256=", digest, nullptr);
        add_option(plan, "env", variable);
    }
    return add_text(plan, arguments, "justification", "ask", error);
}

[[nodiscard]] static bool add_command(ToolPlan *plan, JsonObject *arguments, const WorkspaceTraits *traits,
                                      GError **error)
{
    strings_add(plan->argv, traits->has_bash ? "bash" : "sh", "-c", nullptr);
    add_option(plan, "merge-stderr", nullptr);
    if (!add_text(plan, arguments, "command", nullptr, error))
        return false;
    return add_text(plan, arguments, "workdir", "workdir", error);
}

static bool names_an_image(const char *path)
{
    return g_regex_match_simple("\\.(png|jpe?g|gif|webp)$", path, G_REGEX_CASELESS | G_REGEX_RAW, 0);
}

[[nodiscard]] static bool add_file_tool(ToolPlan *plan, const char *tool, JsonObject *arguments,
                                        GError **error)
{
    static const struct {
        const char *parameter, *option;
    } texts[] = {
        {"pattern", nullptr}, {"path", nullptr}, {"old", "old"}, {"new", "new"}, {"include", "include"},
    };
    strings_add(plan->argv, tool, nullptr);
    for (gsize i = 0; i < G_N_ELEMENTS(texts); i++)
        if (!add_text(plan, arguments, texts[i].parameter, texts[i].option, error))
            return false;
    add_flag(plan, arguments, "all", "all");
    add_flag(plan, arguments, "ignore_case", "ignore-case");
    bool is_read = g_str_equal(tool, "read");
    if (is_read && names_an_image(plan->argv->pdata[1])) {
        plan->max_output = MAX_IMAGE_SIZE;
    } else {
        add_number(plan, arguments, "offset", nullptr);
        add_number(plan, arguments, "limit", is_read ? "2000" : "500");
    }
    g_autofree char *max_bytes = g_strdup_printf("%zuK", plan->max_output / 1024);
    add_option(plan, "max-bytes", max_bytes);
    return true;
}

[[nodiscard]] static bool fill(ToolPlan *plan, const char *tool, JsonObject *arguments,
                               const WorkspaceTraits *traits, GError **error)
{
    if (!add_grants(plan, tool, arguments, error))
        return false;
    bool widens_sandbox = plan->options->len > 0;
    if (widens_sandbox && !add_request(plan, arguments, error))
        return false;
    if (g_str_equal(tool, "request_folder"))
        return true;
    add_number(plan, arguments, "timeout", traits->has_timeout ? nullptr : "120s");
    if (g_str_equal(tool, "bash"))
        return add_command(plan, arguments, traits, error);
    return add_file_tool(plan, tool, arguments, error);
}

ToolPlan *tool_plan_new(const char *tool, JsonObject *arguments, const WorkspaceTraits *traits,
                        GError **error)
{
    g_autoptr(ToolPlan) plan = g_new(ToolPlan, 1);
    *plan = (ToolPlan){
        .options = strings_new(),
        .argv = strings_new(),
        .input = node_bytes(member_node(arguments, "content")),
        .max_output = MAX_TEXT_SIZE,
    };
    return fill(plan, tool, arguments, traits, error) ? g_steal_pointer(&plan) : nullptr;
}

BerthOptions *tool_plan_options(const ToolPlan *plan, GError **error)
{
    g_autoptr(BerthOptions) options = berth_options_new();
    FOR_EACH (const char, option, plan->options) {
        g_auto(GStrv) parts = g_strsplit(option, "=", 2);
        if (!berth_options_set(options, parts[0], parts[1], error))
            return nullptr;
    }
    return g_steal_pointer(&options);
}
