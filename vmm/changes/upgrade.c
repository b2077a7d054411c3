#include "changes/upgrade.h"

#include "wire/record.h"

#define MOMENT_FILE "baseline"
/* For each path: the ctime of the upper file (a folder's mode; 0 for a deletion), and the ctime of the
 * host's. */
#define APPLIED_FILE "applied"
#define APPLIED_TYPE "a(ayxx)"
/* In place of the first: the path was cleared out of the upper folder. */
static constexpr gint64 NOT_IN_UPPER = -1;

static bool upgrade_path(ChangeSet *set, const char *path, gint64 applied, gint64 host_ctime, GError **error)
{
    Base base = {};
    Stamp upper;
    if (!stamp_read_path(set->host, path, &base.host, error) ||
        !stamp_read_path(set->source, path, &upper, error))
        return false;
    bool was_folder = applied > 0 && applied <= G_MAXUINT16 && S_ISDIR(applied);
    base.doubtful = was_folder ? base.host.mode != applied : base.host.changed != host_ctime;
    base.agreed = applied != NOT_IN_UPPER;
    base.in_source = applied > 0;
    base.source_inode = upper.inode;
    if (was_folder) {
        base.version.mode = (guint32)applied;
    } else if (applied > 0 && upper.changed != applied) {
        /* The sandbox has changed it since. No file has this version. */
        base.version.mode = S_IFREG;
    } else if (applied > 0 && !version_read(set->source, path, &upper, &base.version, error)) {
        return false;
    }
    baseline_put(set->baseline, path, &base);
    return true;
}

bool upgrade_baseline(ChangeSet *set, GError **error)
{
    Stamp moment;
    if (!stamp_read(set->state, MOMENT_FILE, &moment, error))
        return false;
    if (!moment.mode)
        return true;
    baseline_restart(set->baseline, moment.modified + 1);
    g_autofree char *file = path_through_fd(set->state, APPLIED_FILE);
    g_autoptr(GVariant) stored = variant_load(file, APPLIED_TYPE);
    Stamp list;
    if (!stamp_read(set->state, APPLIED_FILE, &list, error))
        return false;
    if ((gint64)g_variant_get_size(stored) != list.size)
        return fail(error, BERTH_ERROR_FAILED, "cannot read which changes to %s were applied", set->folder);
    GVariantIter iter;
    g_variant_iter_init(&iter, stored);
    const char *path;
    for (gint64 applied, host_ctime; g_variant_iter_next(&iter, "(^&ayxx)", &path, &applied, &host_ctime);)
        if (!upgrade_path(set, path, applied, host_ctime, error))
            return false;

    /* The old share's top always had these permissions inside, and a change to them was not applied. */
    Stamp host, top;
    if (!stamp_read(set->host, "", &host, error) || !stamp_read(set->source, "", &top, error))
        return false;
    Base root = {.host = host,
                 .version = {.mode = top.mode},
                 .agreed = true,
                 .doubtful = host.modified > moment.modified};
    baseline_put(set->baseline, "", &root);
    if (!baseline_save(set->baseline, error) || !table_remove(set->state, MOMENT_FILE, error))
        return false;
    return table_remove(set->state, APPLIED_FILE, error);
}
