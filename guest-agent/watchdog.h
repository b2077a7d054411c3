/*
 * Notices that a virtiofsd has stopped answering. Whatever touches its files then sleeps for good, and that
 * can be the agent itself, so the watchdog is a process of its own. Every two seconds it asks each virtiofsd
 * for the statistics of its root, which is a tmpfs. While a question is unanswered it says so on the console.
 * Only the host can tell a stall from a slow disk, and it decides (vmm/qemu/stall.h).
 *
 * The watchdog runs from the host's next message until nothing runs in the guest, so an idle VM is never
 * woken.
 */
#pragma once

#include "base/base.h"

/* Call after guest_boot(), which gives `host_fd`, and before the main loop runs. */
[[nodiscard]] bool watchdog_start(int host_fd, bool (*is_idle)(gpointer), gpointer data, GError **error);
