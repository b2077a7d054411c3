/*
 * A scope is a set of namespaces with a runner in it. The workspace's own has only a PID namespace. That of a
 * command with a grant also has its own mounts, network and IPC, so that no other command can use the grant.
 */
#pragma once

#include "guest-agent/root.h"

/*
 * Starts a runner, and returns the descriptor of its channel or -1. `command` is NULL for the workspace's own
 * scope.
 */
int scope_start(Root *root, const Setup *setup, const Command *command, pid_t *pid, GError **error);
/* Returns once everything in the scope is dead, and its files are gone. `number` is 0 for the workspace's
 * own. */
void scope_end(Root *root, guint number, pid_t pid);
