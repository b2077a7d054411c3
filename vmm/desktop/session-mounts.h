/* Changes a session's mounts. These wait, and the caller must hold the session's `busy` and have opened it.
 */
#pragma once

#include "desktop/mount.h"
#include "desktop/session.h"

/* Adds a mount, or replaces the one at `target`. `force` ends the processes that would lose access. */
[[nodiscard]] bool session_mount(Session *session, const char *target, const Mount *mount, bool force,
                                 GCancellable *cancellable, GError **error);
/*
 * Mounts what the process was given, and sets the `options` that keep every other mount from it. A mount that
 * fails is logged and dropped from the process's table.
 */
[[nodiscard]] bool session_mount_for(Session *session, Process *process, BerthOptions *options,
                                     GCancellable *cancellable, GError **error);
/* A stopped workspace does not start with a share whose folder is gone. */
void session_drop_missing_mounts(Session *session, GCancellable *cancellable);
