/*
 * `berth mcp` gives an agent a shell and file tools in one workspace, by the Model Context Protocol on stdin
 * and stdout.
 *
 * server.c reads lines in the main thread, and protocol.c answers them or hands a tool call to calls.c, which
 * gives each a thread. There tool-call.c runs it: plan.c turns the arguments into a call of libberth,
 * approval.c asks a person where that is needed, and result.c words the outcome.
 */
#pragma once

#include "base/base.h"
#include "berth.h"

/*
 * Returns when the client has gone. With `options`, the workspace is created from them when it is first
 * needed, and again if it disappears; the caller removes it. Without, it must exist.
 */
[[nodiscard]] bool mcp_serve(BerthWorkspace *workspace, BerthOptions *options, GError **error);
