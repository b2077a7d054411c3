/*
 * Held files are triggers that a sandbox has made, kept out of the host's way until a person releases them.
 * They are stored like a review share's changes, in an upper folder for each shared folder, so that diff,
 * apply and discard serve both.
 */
#pragma once

#include "changes/change.h"
#include "state/store.h"

/* The review share that stands for the files held back from `share`. */
Share *held_share_new(const Share *share);
[[nodiscard]] bool share_is_held(const Share *share);
/* All that the store has, also of folders that are no longer shared. */
GPtrArray *held_shares(const Store *store);

/* Makes the folder for such a share's state if need be, and opens and locks it. */
int held_lock(const Store *store, const Share *held, GError **error);
/* Opens a folder of the upper one. What is missing of it gets the modes that `host` has. Sets errno. */
int held_make_folder(int state, int host, const char *path);

/* What an overlay needs to keep the writes to one folder of a share among its held files. */
typedef struct {
    char *upper, *work;
    guint64 generation; /* changes when the overlay must be mounted again */
} HeldOverlay;
void held_overlay_clear(HeldOverlay *overlay);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(HeldOverlay, held_overlay_clear)
/* `path` is relative to the share. */
[[nodiscard]] bool held_prepare_overlay(const Store *store, const Share *share, const char *path,
                                        HeldOverlay *overlay, GError **error);
[[nodiscard]] bool held_has_folder(const Store *store, const Share *share, const char *path);

/* Takes the folders that nothing is held in out of a scanned set. */
void held_drop_empty_folders(ChangeSet *set);
/* Removes the selected changes, and the files that equal the host's. `linked` is from the scan. */
[[nodiscard]] bool held_prune(ChangeSet *set, const GPtrArray *linked, GError **error);
