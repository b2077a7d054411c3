/*
 * The changes in a review share: the upper folder of an overlay, read against the user's folder. A running
 * command can alter the upper folder at any moment, so no link is followed in either.
 */
#pragma once

#include "state/store.h"

typedef struct {
    mode_t mode; /* 0 when there is no such file */
    gint64 size, changed_at;
} Side;

typedef struct {
    char *path; /* relative to the share */
    Side old, new;
    bool conflict; /* the host has changed it meanwhile */
    bool selected;
} Change;

/* What is known of a path that was applied or discarded. */
typedef struct {
    gint64 applied; /* the stamp of the upper file that was applied, or NOT_IN_UPPER */
    gint64 host;    /* when the host's file had last changed then, or 0 if there was none */
} JournalEntry;
#define NOT_IN_UPPER (-1)

/* overlayfs marks a folder with this when it hides the one below. */
#define OPAQUE_ATTRIBUTE "user.overlay.opaque"

typedef struct {
    const Share *share;
    int folder, upper, lower; /* `lower` is -1 when the user's folder is gone */
    gint64 baseline;
    GHashTable *journal;
    GPtrArray *changes; /* a deleted folder comes after its contents, a new one before them */
} Review;

/* scan.c */

/* Locks the share's changes against other berth processes. `share` must outlive the review. */
Review *review_open(const Store *store, const Share *share, GError **error);
void review_free(Review *review);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Review, review_free)
[[nodiscard]] bool review_scan(Review *review, GError **error);
/* Fails with BERTH_ERROR_CONFLICT when there are unapplied changes. */
[[nodiscard]] bool review_check_settled(const Store *store, const Share *share, GError **error);

Side side_of(int dir, const char *name);
gint64 side_stamp(const Side *side);
[[nodiscard]] bool is_whiteout(int dir, const char *name);
[[nodiscard]] bool is_opaque(int dir);
/* Sorted; empty for -1. */
GPtrArray *list_folder(int dir, GError **error);
/* The target of a link, or the bytes of a file. */
GBytes *read_side(int root, const char *path, const Side *side, GError **error);

/* journal.c */

void journal_load(Review *review);
void journal_put(Review *review, const char *path, JournalEntry entry);
[[nodiscard]] bool journal_save(const Review *review, GError **error);

/* select.c */

/*
 * Opens and scans each review share of `spec`, and selects the changes at or below `paths`, or all of them.
 * `unmatched` gets the first path that selects nothing.
 */
GPtrArray *reviews_select(const Store *store, const Spec *spec, const char *const *paths,
                          const char **unmatched, GError **error);
void review_select(Review *review, const char *const *paths, bool *matched);
/* Also selects the folders above the selected changes that were `made`, or else those that were deleted. */
void review_select_folders_above(Review *review, bool made);

/* apply.c */

/* Appends a sentence to `refusals` for each selected change that it leaves unapplied. */
[[nodiscard]] bool review_apply(Review *review, const Spec *spec, bool force, GPtrArray *refusals,
                                GError **error);

/* settle.c: these edit the upper folder, which must not be mounted. */

/* Removes the selected changes, and all that is no change. */
[[nodiscard]] bool review_discard(Review *review, GError **error);
/* Makes the folders that a mount needs, and clears out what has been applied. */
[[nodiscard]] bool review_prepare(const Store *store, const Share *share, GError **error);
