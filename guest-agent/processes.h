/* Lists the processes of the mounted /proc, which is that of the workspace's own scope or of the caller's. */
#pragma once

#include "base/base.h"

typedef void (*ProcessFunc)(int pid, int proc_dir, gpointer data);
/* Calls `func` for each but PID 1. Fails, with errno set, if one may have been missed. */
[[nodiscard]] bool processes_foreach(ProcessFunc func, gpointer data);
