/*
 * The baseline is the state from which the sandbox and the host both set out. A path has changed inside when
 * the sandbox's file differs from it, and is in conflict when the host's does too.
 *
 * It starts as a snapshot of the host's folder. Each path that berth then writes gets a record, which takes
 * the place of the snapshot's entry.
 */
#pragma once

#include "changes/snapshot.h"
#include "changes/table.h"
#include "util/content.h"

/* The baseline of one path. */
typedef struct {
    Stamp host;
    guint64 source_inode; /* of the sandbox's file that was applied, or 0 */
    Version version;      /* if `agreed` */
    bool agreed;    /* both sides had `version`, because it was applied or they came to it by themselves */
    bool in_source; /* the sandbox had a copy of its own, so if that is gone, it was deleted */
    bool doubtful;  /* `host` may not be what the sandbox saw */
} Base;
static_assert(sizeof(Base) == 88, "bases are stored");

typedef struct {
    int state, host; /* borrowed */
    int held;        /* borrowed: the upper folder of held files, which have no stored baseline; or -1 */
    Table *records;  /* of Base */
    Table *touched;  /* by inode number: until when berth's own links and renames changed that file's ctime */
    Snapshot *snapshot;
    bool dirty;
} Baseline;

/* Without a stored one, everything is doubtful. `host` is -1 when that folder is gone.
 */
Baseline *baseline_load(int state, int host, GError **error);
void baseline_free(Baseline *baseline);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Baseline, baseline_free)
/* Does nothing unless it has changed. */
[[nodiscard]] bool baseline_save(Baseline *baseline, GError **error);

/* May wait for the snapshot. */
[[nodiscard]] bool baseline_get(Baseline *baseline, const char *path, Base *base, GError **error);
void baseline_put(Baseline *baseline, const char *path, const Base *base);
/* Records that both sides have `version` at the path. */
void baseline_agree(Baseline *baseline, const char *path, const Stamp *host, guint64 source_inode,
                    const Version *version);
/* Records that berth has just changed a file's ctime, and nothing else about it. */
void baseline_note_touched(Baseline *baseline, guint64 inode);

/* Whether the host's file, which now has `stamp`, may differ from the base. A folder's entries do not count.
 */
[[nodiscard]] bool baseline_host_changed(const Baseline *baseline, const Base *base, const Stamp *stamp);

/* Forgets all, and sets out from the host's folder as it was at `moment`. */
void baseline_restart(Baseline *baseline, gint64 moment);
