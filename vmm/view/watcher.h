/* Tells when the host replaces a file that a mount lies on or comes from, which undoes that mount. */
#pragma once

#include "base/watch.h"

typedef struct Watcher Watcher;

Watcher *watcher_new(WatchFunc replaced, gpointer data);
void watcher_free(Watcher *watcher);
/* Watches every step of the way from `folder` to `relative`, as far as it exists. */
[[nodiscard]] bool watcher_add(Watcher *watcher, const char *folder, const char *relative, GError **error);
