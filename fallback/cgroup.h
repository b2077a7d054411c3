/*
 * Limits for the namespace backend. An unprivileged user can set them only in a cgroup v2 that was delegated
 * to them, as systemd does for a session, so each sandbox gets a cgroup of its own in the nearest such one.
 */
#pragma once

#include "backend/backend.h"

/* The nearest cgroup above this process in which one with these limits can be made. Changes nothing. */
char *cgroup_find_parent(const Limits *limits, GError **error);
/* The path of a new, empty cgroup. */
char *cgroup_create(const Limits *limits, GError **error);
/* If that fails, as it does while the cgroup has members, the next cgroup_create() tries again. */
void cgroup_remove(const char *path);
