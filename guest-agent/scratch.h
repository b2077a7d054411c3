/*
 * The one tmpfs of a sandbox. It holds the root folder, and with that /tmp, /var/tmp, /dev/shm and a
 * throwaway HOME, and also what a scope writes to its private copies of those. So one size limits all of them
 * together.
 */
#pragma once

#include "base/base.h"

/* These lie outside the root that commands have, and are there only until the agent enters that. */
#define SCRATCH_PATH "/scratch"
#define SCRATCH_ROOT SCRATCH_PATH "/root"

/* `size` is in bytes, or 0 for half of the memory. Returns the folder for the scopes' folders, or -1. */
int scratch_mount(guint64 size, GError **error);
/* Makes a scope's folder, and returns a descriptor of it or -1. */
int scratch_add_scope(int scopes, guint scope, GError **error);
/* Gives back the memory of a scope whose processes have ended. Sets errno. */
[[nodiscard]] bool scratch_remove_scope(int scopes, guint scope);
