/*
 * The view helper is PID 1 of its own user, mount and PID namespaces. It builds the view, a tree of mounts
 * with all that a sandbox may reach, and starts bubblewrap, QEMU and virtiofsd. When it ends, the kernel ends
 * those.
 */
#pragma once

#include "base/base.h"

/* In the new process. Serves the requests of view.h on `fd`. */
[[noreturn]] void helper_main(int fd, uid_t uid, gid_t gid);
