/*
 * The part of `berth apply` that deals with triggers. One is written only when a person names it: by its own
 * path, or by that of a folder which is all triggers, such as .claude or .git/hooks.
 */
#include "changes/worker.h"

#include "changes/held.h"
#include "triggers/released.h"
#include "util/values.h"

static constexpr guint MAX_LISTED = 20;

static bool is_named(const ReviewShare *review, const Screen *screen, const Change *change)
{
    FOR_EACH (const char, named, review->paths) {
        g_autofree char *on_host = path_join(review->set.folder, named);
        if (g_str_equal(named, change->path))
            return true;
        if (is_at_or_below(change->path, named) && screen_is_in_place(screen, on_host))
            return true;
    }
    return false;
}

static bool is_known_trigger(const ReviewShare *review, const Screen *screen, const Change *change)
{
    g_autofree char *on_host = path_join(review->set.folder, change->path);
    return share_is_held(review->share) || screen_is_in_place(screen, on_host);
}

static bool leave_triggers_of(const Worker *worker, const ReviewShare *review, const Screen *screen,
                              guint *count, GError **error)
{
    FOR_EACH (Change, change, review->set.changes) {
        if (!change->selected || !is_known_trigger(review, screen, change) ||
            is_named(review, screen, change))
            continue;
        g_autofree char *on_host = path_join(review->set.folder, change->path);
        const Change *parent = change->parent;
        if (parent && parent->selected && change_removes_folder(parent) &&
            !is_known_trigger(review, screen, parent))
            return fail(
                error, BERTH_ERROR_CONFLICT,
                "nothing was applied, because %s is held and its folder is to be removed; name it too",
                on_host);
        change->selected = false;
        g_autofree char *word = shell_word(on_host);
        if (!S_ISDIR(change->new.mode) && ++*count <= MAX_LISTED)
            worker_warn(
                worker,
                "%s stays held, because tools on the host may run it; to release it: berth apply %s %s",
                on_host, worker->store->name, word);
    }
    return true;
}

bool worker_leave_triggers(const Worker *worker, const Screen *screen, GError **error)
{
    guint count = 0;
    FOR_EACH (const ReviewShare, review, worker->reviews)
        if (!leave_triggers_of(worker, review, screen, &count, error))
            return false;
    if (count > MAX_LISTED)
        worker_warn(worker, "%u more files stay held", count - MAX_LISTED);
    return true;
}

/* A file in a git folder may become a trigger only through this very apply. */
static bool needs_record(const ReviewShare *review, const Screen *screen, const Change *change)
{
    if (!change->selected || !(S_ISREG(change->new.mode) || S_ISLNK(change->new.mode)))
        return false;
    return is_known_trigger(review, screen, change) ||
           (strstr(change->path, ".git") && is_named(review, screen, change));
}

bool worker_release_triggers(const Worker *worker, const Screen *screen, GError **error)
{
    released_tidy();
    FOR_EACH (const ReviewShare, review, worker->reviews) {
        FOR_EACH (Change, change, review->set.changes) {
            if (!needs_record(review, screen, change))
                continue;
            g_autofree char *on_host = path_join(review->set.folder, change->path);
            if (!change_read_version(&review->set, change, error) ||
                !released_add(on_host, &change->version, error))
                return false;
        }
    }
    return true;
}

/* By a new scan, since commands may have written to the other held files meanwhile. */
static bool drop_released(const Worker *worker, const Share *share, GError **error)
{
    g_autoptr(ReviewShare) review = review_share_open(worker->store, share, error);
    return review && held_prune(&review->set, review->linked, error);
}

bool worker_finish_releasing(Worker *worker, Screen *screen, GError **error)
{
    g_autoptr(GPtrArray) held = g_ptr_array_new();
    FOR_EACH (const ReviewShare, review, worker->reviews)
        if (share_is_held(review->share) && change_set_has_selection(&review->set))
            g_ptr_array_add(held, (Share *)review->share);
    /* Holding takes their locks. */
    g_ptr_array_set_size(worker->reviews, 0);
    FOR_EACH (const Share, share, held)
        if (!drop_released(worker, share, error))
            return false;
    g_autoptr(GPtrArray) lines = strings_new();
    bool is_screened = screen_end(screen, lines, error);
    FOR_EACH (const char, line, lines)
        worker_warn(worker, "%s", line);
    return is_screened;
}
