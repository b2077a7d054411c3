#include "changes/snapshot.h"

#include <sys/file.h>

#define SNAPSHOT_FILE "snapshot"

/* A few milliseconds' worth, which is all of most projects. */
static constexpr guint ENTRIES_IN_FOREGROUND = 1000;

/* The file is these in the order of their keys, and then a Trailer. */
typedef struct {
    guint64 key;
    Stamp stamp;
    guint64 doubtful;
} Entry;

typedef struct {
    gint64 moment;
    guint64 count;
} Trailer;

struct Snapshot {
    GMappedFile *file; /* NULL when there is no folder to take one of */
    const Entry *entries;
    gsize count;
};

typedef struct {
    int file;
    gint64 moment;
    GArray *entries;
    int lock; /* the caller's, which a background process must let go; -1 to stay in the foreground */
    bool in_background, handed_over;
} Walk;

/*
 * FNV-1a. Paths themselves would make the file several times as large. If two paths ever share a key, one
 * gets the other's stamp, and that can only be a conflict.
 */
static guint64 key_of(const char *path)
{
    guint64 key = 0xcbf29ce484222325;
    for (; *path; path++)
        key = (key ^ (guchar)*path) * 0x100000001b3;
    return key;
}

static int by_key(const void *one, const void *other)
{
    guint64 first = ((const Entry *)one)->key, second = ((const Entry *)other)->key;
    return (first > second) - (first < second);
}

/* The new process keeps the file's lock, for which readers wait. If there can be none, the walk just goes on.
 */
static void move_to_background(Walk *walk)
{
    pid_t pid = fork();
    walk->handed_over = pid > 0;
    walk->in_background = pid == 0;
    if (walk->in_background)
        close(walk->lock);
}

static bool is_unwanted(const Walk *walk)
{
    struct stat status;
    return fstat(walk->file, &status) < 0 || status.st_nlink == 0;
}

static void add_entry(Walk *walk, const char *path, const Stamp *stamp, bool doubtful)
{
    Entry entry = {key_of(path), *stamp, doubtful};
    g_array_append_val(walk->entries, entry);
    if (walk->entries->len == ENTRIES_IN_FOREGROUND && walk->lock >= 0)
        move_to_background(walk);
    if (walk->in_background && walk->entries->len % ENTRIES_IN_FOREGROUND == 0 && is_unwanted(walk))
        _exit(EXIT_SUCCESS);
}

/* Moving a folder sets its ctime alone, and leaves the times of its files. Adding a name to it sets both
 * times. */
static bool may_have_moved(const Walk *walk, const Stamp *folder)
{
    return folder->changed >= walk->moment && folder->changed != folder->modified;
}

/* What cannot be read is left out, which makes it a conflict if a command changes it. */
static void walk_folder(Walk *walk, int dir, const char *path, const Stamp *stamp, bool moved)
{
    g_autoptr(GPtrArray) names = strlen(path) < PATH_MAX ? list_folder(dir, nullptr) : nullptr;
    for (guint i = 0; names && i < names->len && !walk->handed_over; i++) {
        const char *name = names->pdata[i];
        Stamp inner;
        if (!stamp_read(dir, name, &inner, nullptr) || !inner.mode)
            continue;
        g_autofree char *inner_path = g_strconcat(path, *path ? "/" : "", name, nullptr);
        add_entry(walk, inner_path, &inner, moved || inner.changed >= walk->moment);
        if (!S_ISDIR(inner.mode))
            continue;
        auto_fd inner_dir = open_no_links(dir, name, O_PATH | O_DIRECTORY);
        bool inner_moved = moved || (stamp->modified >= walk->moment && may_have_moved(walk, &inner));
        walk_folder(walk, inner_dir, inner_path, &inner, inner_moved);
    }
}

static bool store(Walk *walk, GError **error)
{
    g_array_sort(walk->entries, by_key);
    Trailer trailer = {walk->moment, walk->entries->len};
    /* Without a flush: a file that a crash has cut short lacks its trailer, and is made again. */
    if (!write_all(walk->file, walk->entries->data, trailer.count * sizeof(Entry)) ||
        !write_all(walk->file, &trailer, sizeof trailer))
        return fail_errno(error, "cannot write to berth's state folder");
    return true;
}

static bool take(int state, int host, gint64 moment, bool may_fork, GError **error)
{
    /* A new file, which also tells an earlier walk to stop. */
    if (unlinkat(state, SNAPSHOT_FILE, 0) < 0 && errno != ENOENT)
        return fail_errno(error, "cannot write to berth's state folder");
    auto_fd file = openat(state, SNAPSHOT_FILE, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (file < 0 || flock(file, LOCK_EX) < 0)
        return fail_errno(error, "cannot write to berth's state folder");
    Stamp root;
    if (!stamp_read(host, "", &root, error))
        return false;

    g_autoptr(GArray) entries = g_array_new(false, false, sizeof(Entry));
    Walk walk = {.file = file, .moment = moment, .entries = entries, .lock = may_fork ? state : -1};
    add_entry(&walk, "", &root, root.changed >= moment);
    walk_folder(&walk, host, "", &root, may_have_moved(&walk, &root));
    if (walk.handed_over)
        return true;
    bool stored = store(&walk, error);
    if (walk.in_background)
        _exit(stored ? EXIT_SUCCESS : EXIT_FAILURE);
    return stored;
}

bool snapshot_begin(int state, int host, gint64 moment, GError **error)
{
    return take(state, host, moment, true, error);
}

static bool map_if_whole(Snapshot *snapshot, int state, gint64 moment)
{
    auto_fd fd = openat(state, SNAPSHOT_FILE, O_RDONLY | O_CLOEXEC);
    if (fd < 0 || TEMP_FAILURE_RETRY(flock(fd, LOCK_SH)) < 0)
        return false;
    g_autoptr(GMappedFile) file = g_mapped_file_new_from_fd(fd, false, nullptr);
    gsize size = file ? g_mapped_file_get_length(file) : 0;
    if (size % sizeof(Entry) != sizeof(Trailer))
        return false;
    const Entry *entries = (const Entry *)g_mapped_file_get_contents(file);
    gsize count = size / sizeof(Entry);
    const Trailer *trailer = (const Trailer *)(entries + count);
    if (trailer->moment != moment || trailer->count != count)
        return false;
    *snapshot = (Snapshot){g_steal_pointer(&file), entries, count};
    return true;
}

Snapshot *snapshot_open(int state, int host, gint64 moment, GError **error)
{
    g_autofree Snapshot *snapshot = g_new0(Snapshot, 1);
    if (map_if_whole(snapshot, state, moment) || host < 0)
        return g_steal_pointer(&snapshot);
    if (!take(state, host, moment, false, error))
        return nullptr;
    if (map_if_whole(snapshot, state, moment))
        return g_steal_pointer(&snapshot);
    set_errno_error(error, "cannot read berth's list of the folder's files");
    return nullptr;
}

void snapshot_free(Snapshot *snapshot)
{
    g_clear_pointer(&snapshot->file, g_mapped_file_unref);
    g_free(snapshot);
}

void snapshot_find(const Snapshot *snapshot, const char *path, Stamp *stamp, bool *doubtful)
{
    Entry wanted = {.key = key_of(path)};
    const Entry *entry = snapshot->file
                             ? bsearch(&wanted, snapshot->entries, snapshot->count, sizeof wanted, by_key)
                             : nullptr;
    *stamp = entry ? entry->stamp : (Stamp){};
    *doubtful = entry && entry->doubtful;
}
