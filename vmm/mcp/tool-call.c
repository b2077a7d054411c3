/* Runs one tool: checks its arguments, plans the call of libberth, gets any approval, and builds the result.
 */
#include "mcp/tool-call.h"

#include "console/print.h"
#include "mcp/approval.h"
#include "mcp/catalogue.h"
#include "mcp/plan.h"
#include "mcp/result.h"
#include "util/values.h"

typedef struct {
    ToolCall *call;
    const ToolPlan *plan;
    BerthOptions *options;
    ToolOutput output;
} Run;

static bool attempt_process(BerthWorkspace *workspace, gpointer data, GError **error)
{
    Run *run = data;
    GCancellable *cancellable = run->call->cancellable;
    const char *const *argv = (const char *const *)strings_get(run->plan->argv);
    g_autoptr(BerthProcess) process = nullptr;
    if (g_str_equal(run->call->tool, "bash"))
        process = berth_workspace_exec(workspace, run->options, argv, cancellable, error);
    else
        process = berth_workspace_fs(workspace, run->options, argv, cancellable, error);
    if (!process)
        return false;
    if (!berth_process_communicate(process, run->plan->input, run->plan->max_output, &run->output.output,
                                   nullptr, &run->output.status, cancellable, error))
        return false;
    run->output.was_cut = berth_process_was_cut(process);
    return true;
}

static bool attempt_folder(BerthWorkspace *workspace, gpointer data, GError **error)
{
    const Run *run = data;
    return berth_workspace_request_folders(workspace, run->options, run->call->cancellable, error);
}

[[nodiscard]] static bool run_process(Run *run, BerthWorkspace *workspace, JsonArray *content, GError **error)
{
    ToolCall *call = run->call;
    run->output.tool = call->tool;
    run->output.first_line = (gint64)CLAMP(member_number(call->arguments, "offset", 1), 1, G_MAXUINT);
    run->output.written = run->plan->input ? g_bytes_get_size(run->plan->input) : 0;
    bool ran = attempt_with_approval(call, workspace, attempt_process, run, error);
    [[maybe_unused]] g_autoptr(GBytes) owned = run->output.output;
    if (!ran)
        return false;
    return content_add_output(content, call->remarks, &run->output, error);
}

[[nodiscard]] static bool request_folder(Run *run, BerthWorkspace *workspace, GError **error)
{
    ToolCall *call = run->call;
    g_autofree char *path = member_text(call->arguments, "path", error);
    if (!path)
        return false;
    if (!attempt_with_approval(call, workspace, attempt_folder, run, error))
        return false;
    g_autofree char *expanded = expand_home(path, g_get_home_dir());
    g_autofree char *real = path_resolve(expanded);
    g_string_append_printf(call->remarks, "%s is shared now", real ? real : path);
    return true;
}

[[nodiscard]] static bool perform(ToolCall *call, JsonArray *content, int *status, GError **error)
{
    if (!catalogue_check(call->tool, call->arguments, error))
        return false;
    WorkspaceTraits traits;
    call->activity = "starting the sandbox";
    g_autoptr(BerthWorkspace) workspace =
        lazy_workspace_open(call->workspace, &traits, call->cancellable, error);
    if (!workspace)
        return false;
    g_autoptr(ToolPlan) plan = tool_plan_new(call->tool, call->arguments, &traits, error);
    if (!plan)
        return false;
    g_autoptr(BerthOptions) options = tool_plan_options(plan, error);
    if (!options)
        return false;
    Run run = {.call = call, .plan = plan, .options = options};
    if (g_str_equal(call->tool, "request_folder"))
        return request_folder(&run, workspace, error);
    if (!run_process(&run, workspace, content, error))
        return false;
    *status = run.output.status;
    return true;
}

JsonObject *tool_call_run(ToolCall *call)
{
    g_autoptr(GError) error = nullptr;
    g_autoptr(JsonObject) result = json_object_new();
    JsonArray *content = object_add_array(result, "content");
    int status = 0;
    bool performed = perform(call, content, &status, &error);
    /* Never the arguments or the message, which can hold secrets. */
    g_debug("tool %s: %s, status %d", call->tool, performed ? "done" : error_code(error), status);
    if (call->input_required)
        return g_steal_pointer(&call->input_required);
    if (!performed)
        g_string_append_printf(call->remarks, "%s: %s", error_code(error), error->message);
    const char *remarks = g_strchomp(call->remarks->str);
    if (*remarks)
        content_add_text(content, remarks, strlen(remarks));
    json_object_set_boolean_member(result, "isError", !performed || status != 0);
    return g_steal_pointer(&result);
}
