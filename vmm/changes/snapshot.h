/*
 * A snapshot holds the stamp of every file in a host's folder, as of the moment when the sandbox began to see
 * it. It holds no content.
 *
 * A start must not wait for a large folder, so the walk goes on in the background, or is made up for later.
 * Whatever it then finds changed since that moment is marked as doubtful.
 */
#pragma once

#include "util/stamp.h"

typedef struct Snapshot Snapshot;

/*
 * Takes a snapshot of `host` as of `moment`, and stores it in the folder `state`. In a large tree the calling
 * process, which must have one thread, forks one that finishes the walk.
 */
[[nodiscard]] bool snapshot_begin(int state, int host, gint64 moment, GError **error);

/* Waits for a walk that is under way, and takes the snapshot now if none of that moment was finished. */
Snapshot *snapshot_open(int state, int host, gint64 moment, GError **error);
void snapshot_free(Snapshot *snapshot);

/* The stamp is empty for a path that did not exist. */
void snapshot_find(const Snapshot *snapshot, const char *path, Stamp *stamp, bool *doubtful);
