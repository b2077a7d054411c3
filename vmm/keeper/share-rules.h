/*
 * Decides whether a path may be shared, and how much must be mounted again when a share changes. It knows
 * only definitions and the host's folders, and nothing of a running sandbox.
 */
#pragma once

#include "model/settings.h"

typedef enum : guint8 {
    REMOUNT_NOTHING,  /* the same mounts serve */
    REMOUNT_ON_TOP,   /* whoever holds the old mount has no more than the new one gives */
    REMOUNT_IN_PLACE, /* the old mount must go first */
} RemountKind;

/* Makes a share that a client asked for fit for the definition. */
void share_adopt(Share *share, const Spec *definition);

[[nodiscard]] bool share_check_count(guint count, GError **error);
/* Also makes those of berth's folders that lie in a writable share, so that they can be masked. */
[[nodiscard]] bool share_check(const Share *share, const Spec *spec, const Policy *policy, GError **error);
/* The same under the policy as it is now, because an admin's change reaches workspaces that are running. */
[[nodiscard]] bool share_check_now(const Share *share, const Spec *spec, GError **error);
/* All of a definition's shares. */
[[nodiscard]] bool share_check_all(const Spec *definition, const Policy *policy, GError **error);

/* Whether a review share is at or below `target`. */
[[nodiscard]] bool share_has_review_below(const Spec *spec, const char *target);
/* `old` is NULL for a share that is added, and `share` for one that is removed. `spec` has the old one. */
RemountKind share_remount_kind(const Spec *spec, const Share *old, const Share *share);
/* A copy of the definition with `share` at `target`, or with nothing there for NULL. */
Spec *share_changed_definition(const Spec *definition, const char *target, const Share *share,
                               RemountKind kind);
