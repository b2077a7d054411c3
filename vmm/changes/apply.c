/* Each change is put in place in one step, and one that is in place is no change, so a second run resumes. */
#include "changes/review.h"

#include "util/files.h"
#include "view/plan.h"

/* Only rename() replaces a file in one step, and it needs a name to start from. */
#define TEMPORARY_NAME ".berth-apply"

static bool stage_file(const Review *review, const Change *change, int dir)
{
    auto_fd from = open_no_links(review->upper, change->path, O_RDONLY | O_NONBLOCK);
    return from >= 0 && copy_to_new_file(from, dir, TEMPORARY_NAME, change->new.mode & 0777);
}

static bool stage_link(const Review *review, const Change *change, int dir)
{
    g_autoptr(GBytes) target = read_side(review->upper, change->path, &change->new, nullptr);
    return target && symlinkat(g_bytes_get_data(target, nullptr), dir, TEMPORARY_NAME) == 0;
}

static bool remove_old(const Change *change, int dir, const char *name)
{
    return !change->old.mode || unlinkat(dir, name, S_ISDIR(change->old.mode) ? AT_REMOVEDIR : 0) == 0;
}

/* Looked at again just before each step, because a large apply takes a while. */
static bool is_as_scanned(const Change *change, int dir, const char *name)
{
    Side now = side_of(dir, name);
    errno = ESTALE;
    return now.mode == change->old.mode && (S_ISDIR(now.mode) || now.changed_at == change->old.changed_at);
}

static bool carry_out(const Review *review, const Change *change, int dir, const char *name)
{
    if (!change->new.mode)
        return is_as_scanned(change, dir, name) && remove_old(change, dir, name);
    if (S_ISDIR(change->new.mode))
        return S_ISDIR(change->old.mode) || (is_as_scanned(change, dir, name) &&
                                             remove_old(change, dir, name) && mkdirat(dir, name, 0700) == 0);
    unlinkat(dir, TEMPORARY_NAME, 0);
    if ((S_ISLNK(change->new.mode) ? stage_link(review, change, dir) : stage_file(review, change, dir)) &&
        is_as_scanned(change, dir, name) && (!S_ISDIR(change->old.mode) || remove_old(change, dir, name)) &&
        renameat(dir, TEMPORARY_NAME, dir, name) == 0)
        return true;
    int cause = errno;
    unlinkat(dir, TEMPORARY_NAME, 0);
    errno = cause;
    return false;
}

static void record(Review *review, const Change *change, int dir, const char *name)
{
    journal_put(review, change->path,
                (JournalEntry){side_stamp(&change->new), side_of(dir, name).changed_at});
}

/* NULL when it is applied, else why not. */
static const char *apply_change(Review *review, const Change *change, const GPtrArray *rules, bool force)
{
    g_autofree char *on_host = path_join(review->share->source, change->path);
    g_autofree char *parent = g_path_get_dirname(change->path);
    const char *name = strrchr(on_host, '/') + 1;
    if (rules_cover(rules, on_host))
        return "it is protected";
    if (g_str_equal(name, TEMPORARY_NAME))
        return "berth needs that name";
    if (change->conflict && !force)
        return "it changed on the host meanwhile (--force overwrites it)";
    auto_fd dir = open_no_links(review->lower, parent, O_PATH | O_DIRECTORY);
    if (dir < 0 || !carry_out(review, change, dir, name))
        return errno == ESTALE  ? "it changed on the host just now"
               : errno == ELOOP ? "the way to it has a link on the host"
                                : strerrordesc_np(errno);
    if (!S_ISDIR(change->new.mode))
        record(review, change, dir, name);
    return nullptr;
}

/* Last, and from the inside out, since a folder's mode may forbid writing to it. */
static void set_folder_modes(Review *review, const GPtrArray *folders)
{
    for (guint i = folders->len; i-- > 0;) {
        const Change *change = folders->pdata[i];
        auto_fd dir = open_no_links(review->lower, change->path, O_RDONLY | O_DIRECTORY);
        struct stat status;
        /* With the host's own setgid and sticky bits. */
        if (dir >= 0 && fstat(dir, &status) == 0 &&
            fchmod(dir, (status.st_mode & 07000) | (change->new.mode & 0777)) == 0)
            record(review, change, dir, ".");
    }
}

bool review_apply(Review *review, const Spec *spec, bool force, GPtrArray *refusals, GError **error)
{
    if (review->lower < 0)
        return fail(error, BERTH_ERROR_NOT_FOUND, "%s is gone, or has become a link; restore it",
                    review->share->source);
    g_autoptr(GPtrArray) rules = rules_new(spec);
    g_autoptr(GPtrArray) folders = g_ptr_array_new();
    review_select_folders_above(review, true);
    FOR_EACH (Change, change, review->changes) {
        const char *cause = change->selected ? apply_change(review, change, rules, force) : nullptr;
        if (cause)
            g_ptr_array_add(refusals, g_strdup_printf("%s/%s was not applied: %s", review->share->source,
                                                      change->path, cause));
        else if (change->selected && S_ISDIR(change->new.mode))
            g_ptr_array_add(folders, change);
    }
    set_folder_modes(review, folders);
    /* What is applied gets cleared out of the upper folder, so it must be safe on disk first. */
    return (syncfs(review->lower) == 0 || fail_errno(error, "cannot write to %s", review->share->source)) &&
           journal_save(review, error);
}
