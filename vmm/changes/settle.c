#include "changes/review.h"

#include "util/files.h"

#include <sys/xattr.h>

typedef struct {
    GHashTable *changed; /* the paths of the changes that stay */
    GHashTable *needed;  /* those, and the folders above them */
} Kept;

/*
 * Spells out what an opaque folder means, with a whiteout for each name that it hides, so that one entry can
 * be removed to let the host's file show again. The mark goes last: every step means the same as the one
 * before.
 */
static bool make_transparent(int upper, int lower, GError **error)
{
    g_autoptr(GPtrArray) names = list_folder(lower, error);
    if (!names)
        return false;
    FOR_EACH (const char, name, names) {
        mode_t mode = side_of(upper, name).mode;
        g_autofree char *path = path_through_fd(upper, name);
        if (!mode && mknodat(upper, name, S_IFCHR, 0) < 0)
            return fail_errno(error, "cannot edit the changes");
        if (S_ISDIR(mode) && (chmod(path, mode | 0700) < 0 ||
                              lsetxattr(path, OPAQUE_ATTRIBUTE, "y", 1, 0) < 0 || chmod(path, mode) < 0))
            return fail_errno(error, "cannot edit the changes");
    }
    return fremovexattr(upper, OPAQUE_ATTRIBUTE) == 0 || errno == ENODATA ||
           fail_errno(error, "cannot edit the changes");
}

static bool settle_folder(const Kept *kept, int upper, int lower, const char *path, GError **error);

static bool settle_subfolder(const Kept *kept, int upper, int lower, const char *name, const char *path,
                             bool was_deleted, GError **error)
{
    mode_t mode = side_of(was_deleted ? lower : upper, name).mode & 0777;
    if (was_deleted && (unlinkat(upper, name, 0) < 0 || mkdirat(upper, name, 0700) < 0))
        return fail_errno(error, "cannot edit the changes");
    auto_fd inner_upper = open_no_links(upper, name, O_RDONLY | O_DIRECTORY);
    auto_fd inner_lower = lower >= 0 ? open_no_links(lower, name, O_PATH | O_DIRECTORY) : -1;
    struct stat status;
    if (inner_upper < 0 || fstat(inner_upper, &status) < 0 || fchmod(inner_upper, status.st_mode | 0700) < 0)
        return fail_errno(error, "cannot edit the changes");
    bool settled =
        (!(was_deleted || is_opaque(inner_upper)) || make_transparent(inner_upper, inner_lower, error)) &&
        settle_folder(kept, inner_upper, inner_lower, path, error);
    fchmod(inner_upper, (status.st_mode & 07000) | mode);
    return settled;
}

static bool settle_folder(const Kept *kept, int upper, int lower, const char *path, GError **error)
{
    g_autoptr(GPtrArray) names = list_folder(upper, error);
    if (!names)
        return false;
    FOR_EACH (const char, name, names) {
        g_autofree char *inner = path_join(path, name);
        bool partly_restored = is_whiteout(upper, name) && !g_hash_table_contains(kept->changed, inner);
        bool settled = true;
        if (!g_hash_table_contains(kept->needed, inner))
            settled = remove_tree(upper, name, error);
        else if (partly_restored || S_ISDIR(side_of(upper, name).mode))
            settled = settle_subfolder(kept, upper, lower, name, inner, partly_restored, error);
        if (!settled)
            return false;
    }
    return true;
}

static void mark_removed(gpointer path, gpointer entry, gpointer unused)
{
    ((JournalEntry *)entry)->applied = NOT_IN_UPPER;
}

bool review_discard(Review *review, GError **error)
{
    g_autoptr(GHashTable) changed = g_hash_table_new(g_str_hash, g_str_equal);
    g_autoptr(GHashTable) needed = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, nullptr);
    review_select_folders_above(review, false);
    FOR_EACH (const Change, change, review->changes) {
        /* Commands see the host's file from now on, so that is what later changes start from. */
        if (change->selected)
            journal_put(review, change->path, (JournalEntry){NOT_IN_UPPER, change->old.changed_at});
        else
            g_hash_table_add(changed, change->path);
        for (const char *end = change->path; !change->selected && *end;) {
            end = strchrnul(end + 1, '/');
            g_hash_table_add(needed, g_strndup(change->path, (gsize)(end - change->path)));
        }
    }
    g_hash_table_foreach(review->journal, mark_removed, nullptr);
    return settle_folder(&(Kept){changed, needed}, review->upper, review->lower, "", error) &&
           journal_save(review, error);
}

static gboolean is_still_in_upper(gpointer path, gpointer entry, gpointer unused)
{
    return ((const JournalEntry *)entry)->applied != NOT_IN_UPPER;
}

bool review_prepare(const Store *store, const Share *share, GError **error)
{
    g_autoptr(Review) review = review_open(store, share, error);
    if (!review)
        return false;
    /* The view will say that the folder is gone. */
    if (review->lower < 0)
        return true;
    if (g_hash_table_find(review->journal, is_still_in_upper, nullptr) && review_scan(review, nullptr) &&
        !review_discard(review, error))
        return false;
    mkdirat(review->folder, REVIEW_WORK, 0700);
    if (unlinkat(review->folder, REVIEW_UPPER, AT_REMOVEDIR) < 0 && errno != ENOENT)
        return true;
    /* No change is left, so the host's folder as it is now is what the next ones are measured against. */
    unlinkat(review->folder, REVIEW_JOURNAL, 0);
    auto_fd baseline = openat(review->folder, REVIEW_BASELINE, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    return (baseline >= 0 && futimens(baseline, nullptr) == 0 &&
            mkdirat(review->folder, REVIEW_UPPER, 0700) == 0 &&
            fchmodat(review->folder, REVIEW_UPPER, (side_of(review->lower, ".").mode & 0777) | 0700, 0) ==
                0) ||
           fail_errno(error, "cannot make a folder for the changes to %s", share->source);
}
