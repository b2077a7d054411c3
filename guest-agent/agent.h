/*
 * The agent is PID 1 of a guest or of a bubblewrap sandbox. It keeps its privileges, to mount shares, and
 * runs no command itself. Commands run in scopes: the workspace has one, and each command with a grant gets
 * another. A scope has a runner, which is PID 1 of a nested namespace and has no privileges.
 */
#pragma once

#include "base/mounts.h"
#include "guest-agent/guest.h"
#include "wire/link.h"

/* Ends the sandbox, and tells the host why. */
[[noreturn]] void agent_die(const char *reason);
