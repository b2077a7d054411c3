/*
 * What a person approved is what is written. `diff` records the version of each change, and `apply` refuses a
 * path whose version is another by then. Versions are digests, since a command can alter a mapped file
 * without altering its times.
 */
#pragma once

#include "changes/change.h"

typedef struct Shown Shown;

Shown *shown_load(int state, GError **error);
void shown_free(Shown *shown);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Shown, shown_free)
[[nodiscard]] bool shown_save(const Shown *shown, GError **error);

/*
 * Records a diff of `paths`, whose changes are selected and have their versions. The first diff after an
 * apply also notes all other changes, so that a later change to those is told from an earlier one.
 */
[[nodiscard]] bool shown_note_diff(Shown *shown, const ChangeSet *set, const GPtrArray *paths,
                                   GError **error);
void shown_note_change(Shown *shown, const Change *change);
/* Forgets the selected changes, and all else at or below `paths`. */
void shown_note_discard(Shown *shown, const ChangeSet *set, const GPtrArray *paths);
/* From now on only the paths in `unseen` need another diff. */
void shown_note_apply(Shown *shown, GHashTable *unseen);

/*
 * Adds to `unseen`, a set of paths, those that the sandbox has changed since a diff: also a change that was
 * shown and has been taken back. Each other change gets the version that was shown, which it must still have
 * when it is written.
 */
[[nodiscard]] bool shown_find_unseen(const Shown *shown, const ChangeSet *set, GHashTable *unseen,
                                     GError **error);
/* Whether a diff has shown anything at or below the path. */
[[nodiscard]] bool shown_has(const Shown *shown, const char *path);
