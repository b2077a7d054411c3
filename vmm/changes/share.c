#include "changes/share.h"

#include "changes/held-settings.h"
#include "changes/held.h"
#include "changes/journal.h"
#include "changes/overlay.h"
#include "changes/screen.h"
#include "changes/transaction.h"
#include "changes/upgrade.h"

#include <sys/file.h>

void review_share_free(ReviewShare *review)
{
    ChangeSet *set = &review->set;
    g_clear_pointer(&set->baseline, baseline_free);
    g_ptr_array_unref(set->changes);
    close_fd(&set->host);
    close_fd(&set->source);
    close_fd(&set->state);
    close_fd(&review->shared_state);
    g_ptr_array_unref(review->linked);
    g_ptr_array_unref(review->paths);
    g_ptr_array_unref(review->warnings);
    g_free(review->recovery);
    g_free(review);
}

bool review_share_lock(const ReviewShare *review, bool locked, GError **error)
{
    if (TEMP_FAILURE_RETRY(flock(review->set.state, locked ? LOCK_EX : LOCK_UN)) < 0)
        return fail_errno(error, "cannot lock the changes to %s", review->set.folder);
    return true;
}

static int open_or_make_folder(int dir, const char *name)
{
    if (mkdirat(dir, name, 0700) < 0 && errno != EEXIST)
        return -1;
    return open_no_links(dir, name, O_RDONLY | O_DIRECTORY);
}

static bool open_folders(ReviewShare *review, const Store *store, GError **error)
{
    ChangeSet *set = &review->set;
    review->shared_state = open_or_make_folder(store->dir, STORE_REVIEWS);
    if (review->shared_state >= 0)
        set->state = open_or_make_folder(review->shared_state, review->share->changes);
    if (set->state < 0)
        return fail_errno(error, "cannot open the changes in %s", store->path);
    if (!review_share_lock(review, true, error))
        return false;
    set->host = open_no_links(AT_FDCWD, set->folder, O_RDONLY | O_DIRECTORY);
    if (set->host < 0 && errno != ENOENT && errno != ENOTDIR && errno != ELOOP)
        return fail_errno(error, "cannot open %s", set->folder);
    if (share_is_held(review->share) && !held_settings_render(set, error))
        return false;
    set->source = open_no_links(set->state, REVIEW_UPPER, O_RDONLY | O_DIRECTORY);
    if (set->source < 0 && errno != ENOENT)
        return fail_errno(error, "cannot open the changes in %s", store->path);
    return true;
}

/* Finishing an apply writes to the host, as that did. Held files were each released by name. */
static bool recover(ReviewShare *review, const Store *store, GError **error)
{
    ChangeSet *set = &review->set;
    if (share_is_held(review->share) || faccessat(set->state, JOURNAL_FILE, F_OK, 0) < 0)
        return transaction_recover(set, review->shared_state, &review->recovery, error);
    g_autoptr(GPtrArray) shares = g_ptr_array_new();
    g_ptr_array_add(shares, (Share *)review->share);
    g_autoptr(Screen) screen = screen_begin(store, shares, error);
    if (!screen || !transaction_recover(set, review->shared_state, &review->recovery, error))
        return false;
    return screen_end(screen, review->warnings, error);
}

ReviewShare *review_share_open(const Store *store, const Share *share, GError **error)
{
    g_autoptr(ReviewShare) review = g_new(ReviewShare, 1);
    *review = (ReviewShare){
        .set = {.folder = share->source,
                .host = -1,
                .source = -1,
                .state = -1,
                .changes = g_ptr_array_new_with_free_func((GDestroyNotify)change_free)},
        .share = share,
        .shared_state = -1,
        .linked = strings_new(),
        .paths = strings_new(),
        .warnings = strings_new(),
    };
    ChangeSet *set = &review->set;
    if (!open_folders(review, store, error))
        return nullptr;
    set->baseline = baseline_load(set->state, set->host, error);
    if (!set->baseline)
        return nullptr;
    /* A share that was never mounted has no changes. */
    if (set->source < 0)
        return g_steal_pointer(&review);
    if (share_is_held(share))
        set->baseline->held = set->source;
    /* Both need the host's folder, and wait until that is back. */
    if (set->host >= 0 && !upgrade_baseline(set, error))
        return nullptr;
    if (set->host >= 0 && !recover(review, store, error))
        return nullptr;
    if (!overlay_scan(set, review->linked, error))
        return nullptr;
    if (share_is_held(share))
        held_drop_empty_folders(set);
    return g_steal_pointer(&review);
}

/* The upper folder's top may have more permissions than the host's, which is no change. */
static bool agree_on_top(ChangeSet *set, GError **error)
{
    Stamp host, top;
    if (!stamp_read(set->host, "", &host, error) || !stamp_read(set->source, "", &top, error))
        return false;
    baseline_agree(set->baseline, "", &host, top.inode, &(Version){.mode = top.mode});
    return true;
}

/* A hard link that was applied is still known to be so, as long as the upper folder has it. */
static bool keep_applied_links(const ReviewShare *review, gint64 moment, Table *kept, GError **error)
{
    FOR_EACH (const char, path, review->linked) {
        const Base *record = table_find(review->set.baseline->records, path);
        if (!record || !record->in_source)
            continue;
        /* The scan has found it equal, so only a change since then counts as the host's. */
        Base *base = table_get(kept, path);
        *base = *record;
        if (!stamp_read_path(review->set.host, path, &base->host, error))
            return false;
        base->doubtful = base->host.changed >= moment;
    }
    return true;
}

/* A new snapshot would hide a conflict, so each keeps the base that it has. */
static bool restart_baseline(ReviewShare *review, gint64 moment, GError **error)
{
    ChangeSet *set = &review->set;
    g_autoptr(Table) kept = table_new(0, sizeof(Base));
    FOR_EACH (const Change, change, set->changes)
        if (change->conflict)
            *(Base *)table_get(kept, change->path) = change->base;
    if (!keep_applied_links(review, moment, kept, error))
        return false;
    baseline_restart(set->baseline, moment);
    FOR_EACH (const Base, base, kept->rows)
        baseline_put(set->baseline, table_path(kept, base), base);
    bool top_has_changed = set->changes->len > 0 && !*((const Change *)set->changes->pdata[0])->path;
    if (!top_has_changed && !agree_on_top(set, error))
        return false;
    return baseline_save(set->baseline, error);
}

bool review_share_restart(ReviewShare *review, gint64 moment, GError **error)
{
    ChangeSet *set = &review->set;
    /* The view will say that the folder is gone. */
    if (set->host < 0)
        return true;
    auto_fd work = open_or_make_folder(set->state, REVIEW_WORK);
    if (set->source < 0)
        set->source = open_or_make_folder(set->state, REVIEW_UPPER);
    if (work < 0 || set->source < 0)
        return fail_errno(error, "cannot make a folder for the changes to %s", set->folder);
    if (!overlay_prune(set, review->linked, error) || !restart_baseline(review, moment, error))
        return false;
    return snapshot_begin(set->state, set->host, moment, error);
}

/* It may be the host's path or the sandbox's. A relative one starts here, or at the share's top if we are
 * outside it. */
char *review_share_resolve(const Share *share, const char *typed)
{
    if (!*typed)
        return nullptr;
    g_autofree char *here = g_get_current_dir();
    g_autofree char *real_here = resolve_what_exists(here);
    g_autofree char *on_host = g_canonicalize_filename(typed, real_here);
    const char *below = path_below(on_host, share->source);
    if (below)
        return g_strdup(below);
    if (*typed != '/' && path_below(real_here, share->source))
        return nullptr;
    /* With several shares, a diff prints the sandbox's paths without their first slash. */
    g_autofree char *from_root = g_canonicalize_filename(typed, "/");
    below = path_below(from_root, share->target);
    if (below)
        return g_strdup(below);
    if (*typed == '/' || g_str_has_prefix(typed, "..") || g_str_equal(from_root, "/"))
        return nullptr;
    return g_strdup(from_root + 1);
}
