/*
 * The upper folder of an overlay, as a source of changes. overlayfs copies a file there before a command
 * changes it. A deleted name becomes a whiteout, which is a character device, and a folder that replaces a
 * deleted one is marked as opaque: it hides the host's folder below it.
 */
#pragma once

#include "changes/change.h"

#define OPAQUE_ATTRIBUTE "user.overlay.opaque"

/* scan.c */

/*
 * Fills the set with the differences between its source, the upper folder, and the host. Commands may be
 * running. `linked` gets the paths that need no change but are hard links in the upper folder.
 */
[[nodiscard]] bool overlay_scan(ChangeSet *set, GPtrArray *linked, GError **error);
[[nodiscard]] bool overlay_is_opaque(int dir);

/* prune.c */

/*
 * Removes all from the upper folder that is not one of the set's unselected changes, so that commands see the
 * host's present files there. The overlay must not be mounted. `linked` is from the scan.
 */
[[nodiscard]] bool overlay_prune(ChangeSet *set, const GPtrArray *linked, GError **error);
/* Fails if a selected deletion cannot be taken back by itself. Selects the folders that must come back with
 * it. */
[[nodiscard]] bool overlay_plan_discard(ChangeSet *set, GError **error);
/* Call when the selected changes have been written to the host. */
void overlay_note_applied(const ChangeSet *set);
