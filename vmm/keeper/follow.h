/*
 * Makes each share follow its path when the host has put another file or folder there. A replaced file is
 * mounted again as soon as the watcher reports it, because editors save in that way. A replaced folder is
 * mounted again before the next command starts, and that command is refused if this cannot be done.
 */
#pragma once

#include "keeper/definition.h"
#include "keeper/shares.h"

/* Sets `is_needed` if a source was replaced. Fails, naming the share, if one is missing. */
[[nodiscard]] bool follow_check(const Shares *shares, bool *is_needed, GError **error);
/* Mounts every replaced source. */
void follow_all(Definition *definition, Shares *shares, Callback done);
/* Mounts the replaced files. What fails is tried again for the next command, and reported to that. */
void follow_files(Definition *definition, Shares *shares);
/* Warns of each folder that is mounted and no longer at its path. */
void follow_warn(const Shares *shares, Client *client);
