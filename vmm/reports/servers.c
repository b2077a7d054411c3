/* mcp and serve. */
#include "reports/actions.h"

#include "desktop/desktop.h"
#include "mcp/mcp.h"

#include <signal.h>

int do_mcp(Invocation *call, GError **error)
{
    bool named = berth_workspace_get_name(call->workspace) != nullptr;
    g_autoptr(GVariant) existing = named ? berth_workspace_inspect(call->workspace, nullptr, error) : nullptr;
    if (named && existing && call->has_options)
        return !fail(error, BERTH_ERROR_INVALID,
                     "a workspace that exists keeps its own options; give a name or options");
    if (named && !existing)
        return EXIT_FAILURE;
    g_autoptr(GHashTable) reported = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, nullptr);
    Place place = {call->workspace, named ? nullptr : call->options, .reported = reported};
    berth_options_set(call->options, "temporary", nullptr, nullptr);
    signal(SIGPIPE, SIG_IGN);
    mcp_serve(&place);
    if (!named && place.ready)
        remove_unless_changed(call->workspace);
    return EXIT_SUCCESS;
}

int do_serve(Invocation *call, GError **error)
{
    return !desktop_serve(option_value(call, "socket"), call->options, has_option(call, "with-parent"),
                          error);
}
