/* Limits for the namespace backend, through a cgroup v2 that is delegated to the user. */
#pragma once

#include "base/base.h"

#define CGROUP_REMEDY "systemd-run --user --scope berth ..."

/* 0 is no limit. */
typedef struct {
    guint64 memory;
    guint cpus, pids;
} Limits;

/* The nearest cgroup above this process in which one with these limits can be made. Changes nothing. */
char *cgroup_find_parent(const Limits *limits, GError **error);
/* The path of a new, empty cgroup. rmdir() removes it. */
char *cgroup_create(const Limits *limits, GError **error);
