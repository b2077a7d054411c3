/* The first half of an apply: makes every new file on the host under its temporary name. Nothing else changes
 * yet. */
#include "changes/journal.h"

#include <poll.h>

typedef struct {
    Journal *journal;
    const ChangeSet *set;
    GHashTable *first_links; /* by the source's inode: the Item that has been given that file */
    GArray *times;           /* the mtimes that the files have in the source, sorted */
    gint64 now;
} Stage;

/* Where one new file goes. */
typedef struct {
    Change *change;
    Item *item;
    int dir;
    const char *name;
} Target;

static int by_time(gconstpointer one, gconstpointer other)
{
    gint64 first = *(const gint64 *)one, second = *(const gint64 *)other;
    return (first > second) - (first < second);
}

/*
 * A file is new to the host, so it must be newer than what the host has built so far. But make must also find
 * the files in the order that they had inside, or it would take a stale product for a fresh one. So all get
 * the present time, a nanosecond apart.
 */
static struct timespec time_for(const Stage *stage, const Change *change)
{
    guint rank = 0;
    g_array_binary_search(stage->times, &change->new.modified, by_time, &rank);
    gint64 time = stage->now - (stage->times->len - rank);
    return (struct timespec){time / 1'000'000'000, time % 1'000'000'000};
}

static bool fail_as_changed(const Stage *stage, const Change *change, GError **error)
{
    return fail(error, BERTH_ERROR_CONFLICT,
                "%s/%s is being changed inside; stop what writes to it, and see 'berth diff' again",
                stage->set->folder, change->path);
}

static bool stage_copy(const Stage *stage, const Target *target, GError **error)
{
    const Change *change = target->change;
    auto_fd from = content_open(stage->set->source, change->path);
    if (from < 0 && (errno == ENOENT || errno == ELOOP || errno == ENOTDIR))
        return fail_as_changed(stage, change, error);
    if (from < 0)
        return fail_errno(error, "cannot read %s", change->path);
    auto_fd to = openat(target->dir, target->name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (to < 0 || !content_copy(from, to, &change->new, &target->item->version))
        return item_fail(stage->journal, target->item, error);
    struct timespec times[] = {{.tv_nsec = UTIME_OMIT}, time_for(stage, change)};
    if (fchmod(to, change->new.mode & ALLPERMS) < 0 || futimens(to, times) < 0)
        return item_fail(stage->journal, target->item, error);
    /* NFS reports a full disk only here. */
    if (close(g_steal_fd(&to)) < 0)
        return item_fail(stage->journal, target->item, error);
    Stamp after;
    if (!stamp_read(from, "", &after, error))
        return false;
    return stamp_same_but_ctime(&after, &change->new) || fail_as_changed(stage, change, error);
}

/* False where the host's file system cannot link the two, and a copy must do. */
static bool make_link(const Stage *stage, const char *existing, const Target *target)
{
    const char *name;
    auto_fd dir = open_parent(stage->set->host, existing, &name);
    return dir >= 0 && linkat(dir, name, target->dir, target->name, 0) == 0;
}

static bool stage_file(Stage *stage, const Target *target, GError **error)
{
    Change *change = target->change;
    const Item *first = g_hash_table_lookup(stage->first_links, &change->new.inode);
    g_autofree char *staged = first ? item_temporary_path(stage->journal, first) : nullptr;
    if (first && make_link(stage, staged, target)) {
        target->item->version = first->version;
        return true;
    }
    if (change->new.links > 1)
        g_hash_table_insert(stage->first_links, &change->new.inode, target->item);
    if (!change->same_file_as || !make_link(stage, change->same_file_as, target))
        return stage_copy(stage, target, error);

    /* This is the host's own file, so it is checked against the sandbox's. */
    Stamp linked;
    if (!change_read_version(stage->set, change, error) ||
        !stamp_read(target->dir, target->name, &linked, error))
        return false;
    return version_read(target->dir, target->name, &linked, &target->item->version, error);
}

static bool stage_symlink(const Stage *stage, const Target *target, GError **error)
{
    const Change *change = target->change;
    g_autoptr(GBytes) text = content_read(stage->set->source, change->path, &change->new, error);
    if (!text)
        return false;
    target->item->version = version_of_bytes(change->new.mode, text);
    if (symlinkat(g_bytes_get_data(text, nullptr), target->dir, target->name) < 0)
        return item_fail(stage->journal, target->item, error);
    return true;
}

static bool stage_one(Stage *stage, Change *change, Item *item, GError **error)
{
    g_autofree char *path = item_temporary_path(stage->journal, item);
    Target target = {.change = change, .item = item};
    auto_fd dir = open_parent(stage->set->host, path, &target.name);
    target.dir = dir;
    if (dir < 0)
        return item_fail(stage->journal, item, error);
    if (S_ISDIR(change->new.mode))
        return mkdirat(dir, target.name, 0700) == 0 || item_fail(stage->journal, item, error);
    bool made =
        S_ISLNK(change->new.mode) ? stage_symlink(stage, &target, error) : stage_file(stage, &target, error);
    if (!made)
        return false;
    if (change->has_version && !version_equal(&change->version, &item->version))
        return fail_as_changed(stage, change, error);
    return stamp_read(dir, target.name, &item->staged, error);
}

/* Last, since a folder's mode may forbid writing to it. It keeps a setgid bit that it got from its parent. */
static bool finish_folder(const Stage *stage, Item *item, GError **error)
{
    g_autofree char *path = item_temporary_path(stage->journal, item);
    auto_fd dir = open_no_links(stage->set->host, path, O_RDONLY | O_DIRECTORY);
    struct stat status;
    if (dir < 0 || fstat(dir, &status) < 0)
        return item_fail(stage->journal, item, error);
    if (fchmod(dir, (status.st_mode & S_ISGID) | (item->version.mode & ALLPERMS)) < 0)
        return item_fail(stage->journal, item, error);
    return stamp_read(dir, "", &item->staged, error);
}

static bool is_cancelled(int cancel_fd)
{
    return poll(&(struct pollfd){cancel_fd, POLLIN, 0}, 1, 0) > 0;
}

bool journal_stage(Journal *journal, int cancel_fd, GError **error)
{
    const ChangeSet *set = journal->set;
    g_autoptr(GHashTable) first_links = g_hash_table_new(g_int64_hash, g_int64_equal);
    g_autoptr(GArray) times = g_array_new(false, false, sizeof(gint64));
    FOR_EACH (const Change, change, set->changes)
        g_array_append_val(times, change->new.modified);
    g_array_sort(times, by_time);
    /* The clock of file times lags, and a file from its future would make `make` complain. */
    struct timespec now;
    clock_gettime(CLOCK_REALTIME_COARSE, &now);
    Stage stage = {journal, set, first_links, times, now.tv_sec * 1'000'000'000 + now.tv_nsec};

    FOR_EACH (Change, change, set->changes) {
        Item *item = table_find(journal->items, change->path);
        if (!item || !change->new.mode || item_only_sets_mode(item))
            continue;
        if (is_cancelled(cancel_fd))
            return fail(error, BERTH_ERROR_STOPPED, "it was interrupted");
        if (!stage_one(&stage, change, item, error))
            return false;
    }
    for (guint i = journal->items->rows->len; i-- > 0;) {
        Item *item = journal->items->rows->pdata[i];
        if (S_ISDIR(item->version.mode) && !item_only_sets_mode(item) && !finish_folder(&stage, item, error))
            return false;
    }
    return true;
}
