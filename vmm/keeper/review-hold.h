/*
 * Keeps a review share unmounted while a client edits its changes, as `berth discard` does: overlayfs does
 * not allow its upper folder to change under a mount. The client is answered once when the share is down. Its
 * next request, or its end, mounts the share again, and `done` is run after that.
 */
#pragma once

#include "keeper/definition.h"
#include "keeper/shares.h"

void review_hold_start(Definition *definition, Shares *shares, Client *client, const char *target, bool force,
                       Callback done);
