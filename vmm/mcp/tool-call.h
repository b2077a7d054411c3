/* One `tools/call`, as the thread that runs it sees it. */
#pragma once

#include "mcp/elicitation.h"
#include "mcp/revision.h"
#include "mcp/workspace.h"

typedef struct Approvals Approvals;

typedef struct {
    LazyWorkspace *workspace;
    Approvals *approvals;

    char *tool;
    JsonObject *arguments;
    ClientInfo client;
    GivenAnswer given;
    GCancellable *cancellable;

    _Atomic(const char *) activity; /* a constant, which the main thread sends as progress */
    GString *remarks;               /* berth's own words, which end the result */
    JsonObject *input_required;     /* a question, which takes the place of the result */
} ToolCall;

/* Runs the call, and returns the result to send. A failure of the tool is a result too. */
JsonObject *tool_call_run(ToolCall *call);
