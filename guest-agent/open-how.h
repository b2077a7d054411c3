/*
 * openat2() has its mode in a struct, where no filter can see a setuid bit. So a seccomp listener checks it:
 * the keeper's guard where that is in front of the sandbox, and otherwise the runner, with this file.
 */
#pragma once

#include "base/base.h"

/* Answers from the thread's main context. Under a listener that is not berth's, the call fails with ENOSYS.
 */
[[nodiscard]] bool open_how_listen(void);
