/*
 * The stored changes of one review share: its folder in the workspace, locked against berth's other
 * processes, and the change set that a scan of it gives. Only the worker uses this.
 */
#pragma once

#include "changes/change.h"
#include "state/store.h"

typedef struct {
    ChangeSet set;
    const Share *share;
    int shared_state;    /* the folder above all of the workspace's review shares */
    GPtrArray *linked;   /* as overlay_scan() gives it */
    GPtrArray *paths;    /* relative to the share: those that the caller named, or "" for all */
    char *recovery;      /* what became of an interrupted apply, or NULL */
    GPtrArray *warnings; /* of what that made berth hold */
} ReviewShare;

/* Waits for the lock, deals with an interrupted apply, and scans. `share` must outlive the result. */
ReviewShare *review_share_open(const Store *store, const Share *share, GError **error);
void review_share_free(ReviewShare *review);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(ReviewShare, review_share_free)
[[nodiscard]] bool review_share_lock(const ReviewShare *review, bool locked, GError **error);

/*
 * Makes the share ready to be mounted. All but the unapplied changes leaves the upper folder, and the host's
 * folder as it is now becomes the baseline.
 */
[[nodiscard]] bool review_share_restart(ReviewShare *review, gint64 moment, GError **error);

/* A typed path as a path in the share, or NULL if it is none. */
char *review_share_resolve(const Share *share, const char *typed);
