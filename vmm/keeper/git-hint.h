/* Git says only that a file system is read-only. After such a failure, this gives the option that lifts it.
 */
#pragma once

#include "keeper/grants.h"

/* `is_lasting` says that the workspace outlives the command. */
void git_hint_give(const Shares *shares, const Grants *grants, const Command *command, int status,
                   bool is_lasting, Client *client);
