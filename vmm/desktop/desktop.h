/*
 * `berth serve` is the helper through which Claude Desktop runs its Cowork sessions: JSON requests and events
 * in frames on a Unix socket. Each session of the app is a workspace.
 *
 * The main loop has the connections and the streams of the processes. A method that can wait runs in a
 * thread, where it holds up only its own session.
 */
#pragma once

#include "base/base.h"
#include "berth.h"

/* Returns on SIGTERM, SIGINT or SIGHUP. `socket` is nullptr for the path that the app uses. */
[[nodiscard]] bool desktop_serve(const char *socket, BerthOptions *options, bool with_parent, GError **error);
