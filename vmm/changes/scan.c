#include "changes/review.h"

#include <sys/file.h>
#include <sys/xattr.h>

#define MAX_DEPTH 256
#define NANOSECONDS(time) ((time).tv_sec * 1000000000 + (time).tv_nsec)

/* A folder on both sides. Either descriptor may be -1. */
typedef struct {
    int upper, lower;
    const char *path;
    guint depth;
    bool opaque; /* what the upper folder lacks is deleted */
    bool moved;  /* the host has put another folder here, whose files carry old times */
} Level;

Side side_of(int dir, const char *name)
{
    struct stat status;
    if (dir < 0 || fstatat(dir, name, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return (Side){0};
    return (Side){status.st_mode & (S_IFMT | 0777), status.st_size, NANOSECONDS(status.st_ctim)};
}

gint64 side_stamp(const Side *side)
{
    return S_ISDIR(side->mode) ? side->mode : side->changed_at;
}

/* Commands can make no other device. */
bool is_whiteout(int dir, const char *name)
{
    return S_ISCHR(side_of(dir, name).mode);
}

bool is_opaque(int dir)
{
    char value = 0;
    return fgetxattr(dir, OPAQUE_ATTRIBUTE, &value, 1) == 1 && value == 'y';
}

GPtrArray *list_folder(int dir, GError **error)
{
    g_autofree char *path = path_through_fd(dir, "");
    g_autoptr(GDir) entries = dir >= 0 ? g_dir_open(path, 0, error) : nullptr;
    if (dir >= 0 && !entries)
        return nullptr;
    GPtrArray *names = strings_new();
    for (const char *name; entries && (name = g_dir_read_name(entries));)
        strings_add(names, name, nullptr);
    strings_sort(names);
    return names;
}

static int open_file(int root, const char *path)
{
    /* Without blocking, in case it has become a pipe. */
    return open_no_links(root, path, O_RDONLY | O_NONBLOCK);
}

GBytes *read_side(int root, const char *path, const Side *side, GError **error)
{
    auto_fd fd = S_ISLNK(side->mode) ? open_no_links(root, path, O_PATH | O_NOFOLLOW) : open_file(root, path);
    g_autofree char *data = g_malloc((gsize)side->size + 1);
    ssize_t size = fd < 0                ? -1
                   : S_ISLNK(side->mode) ? readlinkat(fd, "", data, (gsize)side->size)
                                         : read(fd, data, (gsize)side->size);
    if (size < 0) {
        set_errno_error(error, "cannot read %s", path);
        return nullptr;
    }
    data[size] = '\0';
    return g_bytes_new_take(g_steal_pointer(&data), (gsize)size);
}

/* A file that cannot be read counts as changed. */
static bool same_content(const Level *level, const char *name, const Change *change)
{
    if (S_ISLNK(change->new.mode)) {
        g_autoptr(GBytes) old = read_side(level->lower, name, &change->old, nullptr);
        g_autoptr(GBytes) new = read_side(level->upper, name, &change->new, nullptr);
        return old && new && g_bytes_equal(old, new);
    }
    auto_fd old = open_file(level->lower, name);
    auto_fd new = open_file(level->upper, name);
    char old_block[32768], new_block[sizeof old_block];
    ssize_t count;
    do
        count = read(old, old_block, sizeof old_block);
    while (count > 0 && read(new, new_block, sizeof new_block) == count &&
           memcmp(old_block, new_block, (gsize)count) == 0);
    return count == 0;
}

static bool was_copied_up(const Level *level, const char *name)
{
    g_autofree char *path = path_through_fd(level->upper, name);
    return lgetxattr(path, "user.overlay.origin", nullptr, 0) >= 0;
}

static void consider(Review *review, const Level *level, const char *name, Change change)
{
    const JournalEntry *entry = g_hash_table_lookup(review->journal, change.path);
    bool host_changed = entry             ? entry->host != change.old.changed_at
                        : change.old.mode ? change.old.changed_at > review->baseline || level->moved
                                          : S_ISREG(change.new.mode) && was_copied_up(level, name);
    /* The difference is the host's own, made after this very file was applied. */
    if (entry && host_changed && entry->applied == side_stamp(&change.new))
        return;
    if (change.old.mode == change.new.mode &&
        (!change.new.mode || S_ISDIR(change.new.mode) ||
         (change.old.size == change.new.size && same_content(level, name, &change)))) {
        /* An apply that was killed has put it there, and not noted that. */
        if (host_changed && !S_ISDIR(change.new.mode))
            journal_put(review, change.path, (JournalEntry){side_stamp(&change.new), change.old.changed_at});
        return;
    }
    /* A folder changes with everything that is put in it, and its contents are judged one by one. */
    change.conflict =
        host_changed && !S_ISDIR(change.old.mode) && (change.old.mode || !S_ISDIR(change.new.mode));
    change.path = g_strdup(change.path);
    g_ptr_array_add(review->changes, g_memdup2(&change, sizeof change));
}

static bool scan_level(Review *review, const Level *level, GError **error);

static bool descend(Review *review, const Level *level, const char *name, const Change *change,
                    GError **error)
{
    auto_fd upper =
        S_ISDIR(change->new.mode) ? open_no_links(level->upper, name, O_RDONLY | O_DIRECTORY) : -1;
    auto_fd lower = S_ISDIR(change->old.mode) ? open_no_links(level->lower, name, O_PATH | O_DIRECTORY) : -1;
    if ((S_ISDIR(change->new.mode) && upper < 0) || (S_ISDIR(change->old.mode) && lower < 0))
        return errno == ENOENT || fail_errno(error, "cannot read %s/%s (make it readable with 'berth exec')",
                                             review->share->target, change->path);
    if (level->depth >= MAX_DEPTH)
        return fail(error, BERTH_ERROR_INVALID,
                    "%s has changes more than %d folders deep; remove them with 'berth exec'",
                    review->share->target, MAX_DEPTH);
    /* Moving a folder sets its ctime alone, and adding to one sets both times. */
    struct stat times;
    bool moved = lower >= 0 && fstat(lower, &times) == 0 && NANOSECONDS(times.st_ctim) > review->baseline &&
                 NANOSECONDS(times.st_mtim) < review->baseline;
    Level inner = {upper,
                   lower,
                   change->path,
                   level->depth + 1,
                   level->opaque || upper < 0 || is_opaque(upper),
                   level->moved || moved};
    return scan_level(review, &inner, error);
}

static bool scan_name(Review *review, const Level *level, const char *name, GError **error)
{
    g_autofree char *path = path_join(level->path, name);
    Change change = {.path = path, .old = side_of(level->lower, name), .new = side_of(level->upper, name)};
    if (!change.new.mode && !level->opaque)
        return true;
    /* A whiteout, or a pipe or socket, which is of no use outside. */
    if (!S_ISDIR(change.new.mode) && !S_ISREG(change.new.mode) && !S_ISLNK(change.new.mode))
        change.new = (Side){0};
    if (S_ISDIR(change.new.mode))
        consider(review, level, name, change);
    if ((S_ISDIR(change.new.mode) || S_ISDIR(change.old.mode)) &&
        !descend(review, level, name, &change, error))
        return false;
    if (!S_ISDIR(change.new.mode))
        consider(review, level, name, change);
    return true;
}

static bool scan_level(Review *review, const Level *level, GError **error)
{
    g_autoptr(GPtrArray) names = list_folder(level->upper, error);
    g_autoptr(GPtrArray) lower_names =
        names ? list_folder(level->opaque ? level->lower : -1, error) : nullptr;
    if (!lower_names)
        return false;
    FOR_EACH (const char, name, lower_names)
        strings_add(names, name, nullptr);
    strings_sort(names);
    const char *previous = "";
    FOR_EACH (const char, name, names) {
        if (!g_str_equal(name, previous) && !scan_name(review, level, name, error))
            return false;
        previous = name;
    }
    return true;
}

bool review_scan(Review *review, GError **error)
{
    g_ptr_array_set_size(review->changes, 0);
    return scan_level(review, &(Level){.upper = review->upper, .lower = review->lower, .path = ""}, error);
}

static void change_free(gpointer data)
{
    g_free(((Change *)data)->path);
    g_free(data);
}

Review *review_open(const Store *store, const Share *share, GError **error)
{
    g_autofree char *path = store_review_folder(store, share);
    auto_fd folder =
        g_mkdir_with_parents(path, 0700) == 0 ? open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
    int upper = folder < 0 || TEMP_FAILURE_RETRY(flock(folder, LOCK_EX)) < 0
                    ? -1
                    : open_no_links(folder, REVIEW_UPPER, O_RDONLY | O_DIRECTORY);
    if (folder < 0 || (upper < 0 && errno != ENOENT)) {
        set_errno_error(error, "cannot open the changes in %s", path);
        return nullptr;
    }
    struct stat baseline = {0};
    fstatat(folder, REVIEW_BASELINE, &baseline, 0);
    Review *review = g_new(Review, 1);
    *review = (Review){share,
                       g_steal_fd(&folder),
                       upper,
                       open_no_links(AT_FDCWD, share->source, O_RDONLY | O_DIRECTORY),
                       NANOSECONDS(baseline.st_mtim),
                       g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free),
                       g_ptr_array_new_with_free_func(change_free)};
    journal_load(review);
    return review;
}

void review_free(Review *review)
{
    close_fd(&review->lower);
    close_fd(&review->upper);
    close_fd(&review->folder);
    g_hash_table_unref(review->journal);
    g_ptr_array_unref(review->changes);
    g_free(review);
}

bool review_check_settled(const Store *store, const Share *share, GError **error)
{
    g_autoptr(Review) review = review_open(store, share, error);
    if (!review || !review_scan(review, error))
        return false;
    return review->changes->len == 0 || fail(error, BERTH_ERROR_CONFLICT,
                                             "%s has unapplied changes; see them with 'berth diff %s', then "
                                             "'berth apply %s' or 'berth discard %s'",
                                             share->target, store->name, store->name, store->name);
}
