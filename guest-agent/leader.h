/*
 * The kernel drops Ctrl-Z for a process group whose parents are all outside its session. So a command that
 * can be suspended is started by a leader, which stays in the session, as a shell would.
 */
#pragma once

#include "base/base.h"

/* Leads until `command` has ended, and then ends as it did. Writes a byte to `stops` whenever it stops. */
[[noreturn]] void leader_follow(pid_t command, int stops);
