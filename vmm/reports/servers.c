/* The subcommands `mcp` and `serve`, which hand the command line over to the two servers. */
#include "reports/actions.h"

#include "desktop/desktop.h"
#include "mcp/mcp.h"

#include <signal.h>

[[nodiscard]] static bool check_named_workspace(Invocation *call, GError **error)
{
    g_autoptr(GVariant) report = berth_workspace_inspect(call->workspace, nullptr, error);
    if (!report)
        return false;
    if (call->has_options)
        return fail(error, BERTH_ERROR_INVALID,
                    "a workspace that exists keeps its own options; give a name or options");
    return true;
}

int do_mcp(Invocation *call, GError **error)
{
    bool named = berth_workspace_get_name(call->workspace) != nullptr;
    if (named && !check_named_workspace(call, error))
        return EXIT_FAILURE;
    if (!berth_options_set(call->options, "temporary", nullptr, error))
        return EXIT_FAILURE;
    /* It fails only for a number that is no signal. */
    (void)signal(SIGPIPE, SIG_IGN);
    bool served = mcp_serve(call->workspace, named ? nullptr : call->options, error);
    if (!named && berth_workspace_get_state(call->workspace) != BERTH_STATE_ABSENT)
        remove_unless_changed(call->workspace);
    return served ? EXIT_SUCCESS : EXIT_FAILURE;
}

int do_serve(Invocation *call, GError **error)
{
    return !desktop_serve(option_value(call, "socket"), call->options, has_option(call, "with-parent"),
                          error);
}
