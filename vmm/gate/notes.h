/*
 * Small files in the state folder by which one launch tells the next what it has learnt about this host.
 * Their names end with the host's, because a home folder can be shared between hosts.
 */
#pragma once

#include "base/base.h"

/* NULL when it is absent or cannot be read. */
char *note_read(const char *name);
/* True only when it is known not to exist. */
[[nodiscard]] bool note_is_absent(const char *name);
[[nodiscard]] bool note_write(const char *name, const char *text, GError **error);
/* An absent one is no error. */
[[nodiscard]] bool note_remove(const char *name, GError **error);
