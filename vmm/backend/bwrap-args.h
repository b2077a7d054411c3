/* Builders of bubblewrap command lines. They look at nothing but their arguments. */
#pragma once

#include "base/base.h"

/* The namespace sandbox, with the agent as its PID 1. */
void bwrap_args_for_agent(GPtrArray *argv, const char *bwrap, const char *agent);
/*
 * The start of a command line that confines `tool` of the VM backend to the host's programs and libraries.
 * Those include `software`, a list of Software, since the loader may find a library there.
 */
void bwrap_args_for_tool(GPtrArray *argv, const char *bwrap, const char *tool, const GPtrArray *software);
/* Whether such a tool sees the path. */
[[nodiscard]] bool bwrap_tool_sees(const char *path, const GPtrArray *software);
