/*
 * Writes the selected changes of one or more folders: all of them, or none.
 *
 * The new files are staged, and flushed to the disk. One small file then says that the apply is committed,
 * and the names are swapped. After a crash, an apply that was committed is finished and any other is removed.
 */
#pragma once

#include "changes/change.h"

/* `sets` holds ChangeSets. `shared_state` is a folder of berth's for all of them. A readable `cancel_fd`
 * stops it. */
[[nodiscard]] bool transaction_write(const GPtrArray *sets, int shared_state, int cancel_fd, GError **error);

/* Deals with an interrupted apply to the set's folder, if there was one, and then describes that in
 * `outcome`. */
[[nodiscard]] bool transaction_recover(ChangeSet *set, int shared_state, char **outcome, GError **error);
