/*
 * Editors save by renaming a new file over the old one, which undoes any mount on it. The watcher tells,
 * through inotify, when the host has replaced a file that a mount lies on or comes from, so that it can be
 * made again.
 */
#pragma once

#include "base/watch.h"

typedef struct Watcher Watcher;

Watcher *watcher_new(WatchFunc replaced, gpointer data);
void watcher_free(Watcher *watcher);
/* Watches every step of the way from `folder` to `relative`, as far as it exists. */
[[nodiscard]] bool watcher_add(Watcher *watcher, const char *folder, const char *relative, GError **error);
/* Where something could not be watched, reports a replacement, as it does ten times a second. */
void watcher_poll(Watcher *watcher);
