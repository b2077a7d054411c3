/*
 * Changes a lasting workspace's allowlist, as `berth allow` and `berth deny` ask. The new list is enforced
 * before it is saved, and the old one again if either fails.
 */
#pragma once

#include "keeper/definition.h"
#include "keeper/egress.h"

/* `egress` is NULL for a workspace that is not started. Copies `rules`. */
void host_change_start(Definition *definition, Egress *egress, const AuditLog *audit, Client *client,
                       BerthHostChange kind, const char *const *rules, Callback done);
