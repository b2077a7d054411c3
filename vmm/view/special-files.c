#include "view/special-files.h"

#include "view/host-sockets.h"

#include <sys/statvfs.h>

/* Past these the oldest are forgotten, and count as the host's. */
static constexpr guint MAX_OWN = 100'000;
static constexpr guint MAX_EXPECTED = 64;

/* How long after its call a file can be born, and how long one that is not found under the call's name. */
static constexpr gint64 NAMED_WINDOW_US = (gint64)5 * G_USEC_PER_SEC;
static constexpr gint64 MOVED_WINDOW_US = 250'000;
/* Files are stamped by a clock that lags by up to a tick. */
static constexpr gint64 TICK_US = 10'000;

/* With no device: in a review share the sandbox and the host see one file on two. */
typedef struct {
    guint64 inode;
    gint64 born; /* in microseconds; 0 where the file system does not tell */
} FileId;

typedef struct {
    FileId id;
    mode_t type;
    gint64 made; /* `born`, or else the nearest to that */
} File;

typedef struct {
    int dir; /* closed when the looking ends, because it keeps its mount alive */
    FileId folder;
    char *name;
    mode_t type;
    gint64 called;
} Expected;

struct SpecialFiles {
    GHashTable *own; /* of FileId */
    GQueue own_by_age;
    GPtrArray *expected;
    guint timer, delay_ms;
};

static gint64 microseconds(struct statx_timestamp time)
{
    return time.tv_sec * G_USEC_PER_SEC + time.tv_nsec / 1000;
}

static bool look_at(int dir, const char *name, File *file)
{
    struct statx status;
    if (statx(dir, name, AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH, STATX_BASIC_STATS | STATX_BTIME, &status) < 0)
        return false;
    gint64 born = status.stx_mask & STATX_BTIME ? microseconds(status.stx_btime) : 0;
    *file = (File){
        {status.stx_ino, born}, status.stx_mode & S_IFMT, born ? born : microseconds(status.stx_mtime)};
    return true;
}

static guint file_id_hash(gconstpointer id)
{
    return (guint)((const FileId *)id)->inode;
}

static gboolean file_id_equal(gconstpointer one, gconstpointer other)
{
    return memcmp(one, other, sizeof(FileId)) == 0;
}

static void remember(SpecialFiles *files, FileId id)
{
    if (g_hash_table_contains(files->own, &id))
        return;
    if (files->own_by_age.length == MAX_OWN)
        g_hash_table_remove(files->own, g_queue_pop_head(&files->own_by_age));
    FileId *copy = g_memdup2(&id, sizeof id);
    g_hash_table_add(files->own, copy);
    g_queue_push_tail(&files->own_by_age, copy);
}

static void expected_free(gpointer data)
{
    Expected *expected = data;
    close_fd(&expected->dir);
    g_free(expected->name);
    g_free(expected);
}

static bool could_be(const Expected *expected, const File *file, gint64 window)
{
    gint64 delay = file->made - expected->called;
    return file->type == expected->type && delay >= -TICK_US && delay <= window;
}

void special_files_look(SpecialFiles *files)
{
    for (guint i = files->expected->len; i-- > 0;) {
        const Expected *expected = files->expected->pdata[i];
        File file;
        if (expected->dir < 0 || !look_at(expected->dir, expected->name, &file))
            continue;
        if (could_be(expected, &file, NAMED_WINDOW_US))
            remember(files, file.id);
        g_ptr_array_remove_index(files->expected, i);
    }
}

static gboolean look_again(gpointer data)
{
    SpecialFiles *files = data;
    special_files_look(files);
    files->timer = 0;
    files->delay_ms *= 2;
    FOR_EACH (Expected, expected, files->expected) {
        if (ABS(g_get_real_time() - expected->called) > MOVED_WINDOW_US)
            close_fd(&expected->dir);
        if (expected->dir >= 0 && !files->timer)
            files->timer = g_timeout_add(files->delay_ms, look_again, files);
    }
    return G_SOURCE_REMOVE;
}

/* A call that is bound to fail must not vouch for a file that the host makes at that moment. */
static bool can_make(int dir, const char *name)
{
    File existing;
    struct statvfs mount;
    return !look_at(dir, name, &existing) && errno == ENOENT && fstatvfs(dir, &mount) == 0 &&
           !(mount.f_flag & ST_RDONLY);
}

void special_files_expect(SpecialFiles *files, int dir, const char *name, mode_t type)
{
    special_files_look(files);
    File folder;
    if (!can_make(dir, name) || !look_at(dir, "", &folder))
        return;
    if (files->expected->len == MAX_EXPECTED)
        g_ptr_array_remove_index(files->expected, 0);
    Expected *expected = g_new(Expected, 1);
    *expected =
        (Expected){fcntl(dir, F_DUPFD_CLOEXEC, 0), folder.id, g_strdup(name), type, g_get_real_time()};
    g_ptr_array_add(files->expected, expected);
    g_clear_handle_id(&files->timer, g_source_remove);
    files->delay_ms = 1;
    files->timer = g_timeout_add(files->delay_ms, look_again, files);
}

/*
 * A file can get another name before it is seen, as when ssh binds, links and unlinks. So a call whose file
 * was never found accounts for one that was born in its folder at that time.
 */
static bool claim(SpecialFiles *files, const char *path, const File *file)
{
    g_autofree char *parent = g_path_get_dirname(path);
    g_autofree char *name = g_path_get_basename(path);
    File folder;
    if (!look_at(AT_FDCWD, parent, &folder))
        return false;
    for (guint i = 0; i < files->expected->len; i++) {
        const Expected *expected = files->expected->pdata[i];
        gint64 window = g_str_equal(name, expected->name) ? NAMED_WINDOW_US : MOVED_WINDOW_US;
        if (!file_id_equal(&folder.id, &expected->folder) || !could_be(expected, file, window))
            continue;
        remember(files, file->id);
        g_ptr_array_remove_index(files->expected, i);
        return true;
    }
    return false;
}

bool special_files_is_own(SpecialFiles *files, const char *host_path)
{
    File file;
    if (!look_at(AT_FDCWD, host_path, &file))
        return false;
    /* Or a command that binds and unlinks all the time could pass any new socket off as its own. */
    if (file.type == S_IFSOCK && host_socket_is_bound_to(host_path))
        return false;
    special_files_look(files);
    return g_hash_table_contains(files->own, &file.id) || claim(files, host_path, &file);
}

SpecialFiles *special_files_new(void)
{
    SpecialFiles *files = g_new(SpecialFiles, 1);
    *files = (SpecialFiles){
        .own = g_hash_table_new_full(file_id_hash, file_id_equal, g_free, nullptr),
        .expected = g_ptr_array_new_with_free_func(expected_free),
    };
    return files;
}

void special_files_free(SpecialFiles *files)
{
    g_clear_handle_id(&files->timer, g_source_remove);
    g_ptr_array_unref(files->expected);
    g_queue_clear(&files->own_by_age);
    g_hash_table_unref(files->own);
    g_free(files);
}
