/* Translates a tool's arguments into the options and the argv for libberth, without running anything. */
#pragma once

#include "mcp/workspace.h"
#include "json/message.h"

typedef struct {
    GPtrArray *options; /* "NAME=VALUE" or "NAME", by the long names of the command line */
    GPtrArray *argv;
    GBytes *input; /* or nullptr */
    gsize max_output;
} ToolPlan;

/* The arguments must have passed catalogue_check(). */
[[nodiscard]] ToolPlan *tool_plan_new(const char *tool, JsonObject *arguments, const WorkspaceTraits *traits,
                                      GError **error);
void tool_plan_free(ToolPlan *plan);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(ToolPlan, tool_plan_free)

/* Fails for a value that libberth refuses. */
[[nodiscard]] BerthOptions *tool_plan_options(const ToolPlan *plan, GError **error);
