/*
 * The journal of one apply to one folder.
 *
 * Every new file and tree is first made whole under a temporary name, beside the place that it is for. It
 * then trades names with what it replaces in one rename, so the old file is still there should anything fail.
 * A step is one such rename, however large the tree that it moves.
 */
#pragma once

#include "changes/change.h"

#define JOURNAL_FILE "journal"
/* Of the temporary names, in the host's folders. */
#define TEMPORARY_PREFIX ".berth-apply-"

/* One for each change that is applied, in the order of the set. */
typedef struct {
    Stamp old;
    Stamp staged; /* the new file under its temporary name */
    guint64 source_inode;
    Version version;
    guint32
        step; /* the index of the item whose rename puts this one in place: its own, or a folder's above it */
    bool conflict; /* it is forced */
    bool done;     /* of a step; not stored, since the names on the host tell */
} Item;
static_assert(sizeof(Item) == 136, "items are stored");

typedef struct {
    const ChangeSet *set;
    Table *items;
} Journal;

/* Of the set's selected changes. `id` is the same for all folders of one apply. */
Journal *journal_new(const ChangeSet *set, guint64 id);
/* `*journal` becomes NULL when no apply was interrupted. */
[[nodiscard]] bool journal_load(const ChangeSet *set, Journal **journal, GError **error);
[[nodiscard]] bool journal_save(const Journal *journal, GError **error);
[[nodiscard]] bool journal_remove(const Journal *journal, GError **error);
void journal_free(Journal *journal);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Journal, journal_free)

guint64 journal_id(const Journal *journal);
const char *item_path(const Journal *journal, const Item *item);
Item *item_step(const Journal *journal, const Item *item);
/* Where its new file is before the step, and its old file after. */
char *item_temporary_path(const Journal *journal, const Item *item);
/* A folder that stays has no temporary name. */
[[nodiscard]] bool item_only_sets_mode(const Item *item);
/* Always false. Makes the error from errno. */
[[nodiscard]] bool item_fail(const Journal *journal, const Item *item, GError **error);

/* stage.c */

/* Makes the new files under their temporary names. A readable `cancel_fd` stops it. */
[[nodiscard]] bool journal_stage(Journal *journal, int cancel_fd, GError **error);

/* swap.c */

/* Fails with BERTH_ERROR_CONFLICT if the host has changed any old file since the scan. */
[[nodiscard]] bool journal_check_host(const Journal *journal, GError **error);
/* Takes each step that is not done. Stops at the first that fails, unless it is to `go_on`; then that is the
 * error. */
[[nodiscard]] bool journal_swap(Journal *journal, bool go_on, GError **error);
[[nodiscard]] bool journal_swap_back(Journal *journal, GError **error);
/* After a crash: sets `done` by what the host's folder has. */
[[nodiscard]] bool journal_find_done(Journal *journal, GError **error);
