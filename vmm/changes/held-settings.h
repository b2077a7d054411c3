/*
 * Git settings that were taken out of a file. git goes on changing the rest of that file, so what is stored
 * is only the settings. The held file is made anew whenever it is looked at: the host's, with them at its
 * end.
 */
#pragma once

#include "changes/change.h"

/* Each of `texts` is one setting in git's syntax. `path` is relative to the share. */
[[nodiscard]] bool held_settings_add(int state, const char *path, GPtrArray *texts, GError **error);
/* Writes the held files into the upper folder. Call before a scan. */
[[nodiscard]] bool held_settings_render(const ChangeSet *set, GError **error);
/* Forgets the settings of the selected changes. */
[[nodiscard]] bool held_settings_forget(const ChangeSet *set, GError **error);
