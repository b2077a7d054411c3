#include "changes/baseline.h"

#define RECORDS_FILE "base"
#define TOUCHED_FILE "touched"

typedef struct {
    gint64 moment; /* of the snapshot */
} Header;

static void make_empty_tables(Baseline *baseline)
{
    baseline->records = table_new(sizeof(Header), sizeof(Base));
    baseline->touched = table_new(0, sizeof(gint64));
}

static void clear(Baseline *baseline)
{
    g_clear_pointer(&baseline->snapshot, snapshot_free);
    table_free(baseline->touched);
    table_free(baseline->records);
}

void baseline_free(Baseline *baseline)
{
    clear(baseline);
    g_free(baseline);
}

Baseline *baseline_load(int state, int host, GError **error)
{
    g_autoptr(Baseline) baseline = g_new(Baseline, 1);
    *baseline = (Baseline){.state = state, .host = host, .held = -1};
    make_empty_tables(baseline);
    bool found;
    if (!table_load(baseline->records, state, RECORDS_FILE, &found, error))
        return nullptr;
    if (!table_load(baseline->touched, state, TOUCHED_FILE, &found, error))
        return nullptr;
    return g_steal_pointer(&baseline);
}

static bool save_touched(const Baseline *baseline, GError **error)
{
    if (baseline->touched->rows->len == 0)
        return table_remove(baseline->state, TOUCHED_FILE, error);
    return table_save(baseline->touched, baseline->state, TOUCHED_FILE, error);
}

bool baseline_save(Baseline *baseline, GError **error)
{
    if (!baseline->dirty)
        return true;
    if (!save_touched(baseline, error))
        return false;
    if (!table_save(baseline->records, baseline->state, RECORDS_FILE, error))
        return false;
    baseline->dirty = false;
    return true;
}

/* The host's file is the base, unless it has changed since the held one was made. */
static bool get_for_held(const Baseline *baseline, const char *path, Base *base, GError **error)
{
    *base = (Base){};
    if (!stamp_read_path(baseline->host, path, &base->host, error))
        return false;
    const char *name;
    auto_fd dir = open_parent(baseline->held, path, &name);
    struct statx held;
    if (dir < 0 ||
        statx(dir, name, AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH, STATX_BASIC_STATS | STATX_BTIME, &held) < 0)
        return true;
    struct statx_timestamp made = held.stx_mask & STATX_BTIME ? held.stx_btime : held.stx_ctime;
    if (!S_ISDIR(base->host.mode))
        base->doubtful = base->host.changed > made.tv_sec * 1'000'000'000 + made.tv_nsec;
    else if (S_ISDIR(held.stx_mode)) /* a folder is there only for its files, so its mode is no change */
        base->host.mode = held.stx_mode & (S_IFMT | ACCESSPERMS | S_ISVTX);
    return true;
}

bool baseline_get(Baseline *baseline, const char *path, Base *base, GError **error)
{
    if (baseline->held >= 0)
        return get_for_held(baseline, path, base, error);
    const Base *record = table_find(baseline->records, path);
    *base = record ? *record : (Base){};
    if (record)
        return true;
    const Header *header = baseline->records->header;
    if (!baseline->snapshot)
        baseline->snapshot = snapshot_open(baseline->state, baseline->host, header->moment, error);
    if (!baseline->snapshot)
        return false;
    snapshot_find(baseline->snapshot, path, &base->host, &base->doubtful);
    return true;
}

void baseline_put(Baseline *baseline, const char *path, const Base *base)
{
    *(Base *)table_get(baseline->records, path) = *base;
    baseline->dirty = true;
}

void baseline_agree(Baseline *baseline, const char *path, const Stamp *host, guint64 source_inode,
                    const Version *version)
{
    Base base = {*host, source_inode, *version, .agreed = true, .in_source = version->mode != 0};
    baseline_put(baseline, path, &base);
}

static char *inode_key(guint64 inode)
{
    return g_strdup_printf("%" G_GUINT64_FORMAT, inode);
}

void baseline_note_touched(Baseline *baseline, guint64 inode)
{
    g_autofree char *key = inode_key(inode);
    *(gint64 *)table_get(baseline->touched, key) = stamp_now();
    baseline->dirty = true;
}

bool baseline_host_changed(const Baseline *baseline, const Base *base, const Stamp *stamp)
{
    if (base->doubtful || base->host.mode != stamp->mode)
        return true;
    if (!stamp->mode || S_ISDIR(stamp->mode) || stamp_equal(&base->host, stamp))
        return false;
    g_autofree char *key = inode_key(stamp->inode);
    const gint64 *touched_until = table_find(baseline->touched, key);
    return !touched_until || stamp->changed > *touched_until || !stamp_same_but_ctime(&base->host, stamp);
}

void baseline_restart(Baseline *baseline, gint64 moment)
{
    clear(baseline);
    make_empty_tables(baseline);
    ((Header *)baseline->records->header)->moment = moment;
    baseline->dirty = true;
}
