/*
 * Notices when a store's folder, or any folder above it, is removed or renamed. No command could reach its
 * keeper after that, so the keeper must end by itself. It looks once a second: inotify would need a watch on
 * every folder of the path, and one of the few instances that a user may have.
 */
#pragma once

#include "keeper/async.h"
#include "state/store.h"

typedef struct StoreWatch StoreWatch;

/* `gone` is run at most once, with the error of store_check_in_place(). */
StoreWatch *store_watch_new(const Store *store, Callback gone);
void store_watch_free(StoreWatch *watch);
