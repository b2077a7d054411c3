#include "view/etc-cache.h"

#include "util/files.h"
#include "util/stamp.h"
#include "view/etc-copy.h"
#include "view/public-paths.h"
#include "wire/record.h"

#include <malloc.h>
#include <sys/file.h>

#define INDEX_NAME "index"
#define COPY_PREFIX "copy-"

typedef struct {
    char *folder;
    GPtrArray *depends_on;
    char *fingerprint; /* of those files, as they were */
} Index;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Index, record_free)

static const RecordType index_type = {
    sizeof(Index),
    (const Field[]){FIELD(Index, folder), FIELD(Index, depends_on), FIELD(Index, fingerprint), {}},
};

/*
 * A copy is not flushed to the disk, so it counts only for this boot. Another release may have other
 * lists. `last_change` is raised to the latest change time that is not in the future.
 */
static char *fingerprint(const GPtrArray *paths, gint64 *last_change)
{
    g_autofree char *boot = nullptr;
    g_autoptr(GChecksum) sum = g_checksum_new(G_CHECKSUM_MD5);
    if (g_file_get_contents("/proc/sys/kernel/random/boot_id", &boot, nullptr, nullptr))
        g_checksum_update(sum, (const guchar *)boot, -1);
    for (const char *const *pattern = reviewed_in_etc; *pattern; pattern++)
        g_checksum_update(sum, (const guchar *)*pattern, -1);
    for (const char *const *pattern = withheld_in_etc; *pattern; pattern++)
        g_checksum_update(sum, (const guchar *)*pattern, -1);
    gint64 now = stamp_now();
    FOR_EACH (const char, path, paths) {
        Stamp stamp;
        /* What cannot be looked at counts as missing, as it did for the copy. */
        (void)stamp_read(AT_FDCWD, path, &stamp, nullptr);
        g_checksum_update(sum, (const guchar *)&stamp, sizeof stamp);
        if (stamp.changed <= now)
            *last_change = MAX(*last_change, stamp.changed);
    }
    return g_strdup(g_checksum_get_string(sum));
}

/* Whoever removes a copy first renames it, under a lock of its own. */
static int open_and_lock(const char *cache, const char *name)
{
    g_autofree char *path = path_join(cache, name);
    auto_fd copy = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (copy < 0 || flock(copy, LOCK_SH) < 0 || access(path, F_OK) < 0)
        return -1;
    return g_steal_fd(&copy);
}

static int open_if_current(const char *cache, const char *index_path)
{
    g_autoptr(GVariant) packed = variant_load(index_path, "a{sv}");
    g_autoptr(Index) index = record_unpack(&index_type, packed);
    gint64 last_change = 0;
    g_autofree char *now = fingerprint(index->depends_on, &last_change);
    if (!index->folder || g_strcmp0(now, index->fingerprint) != 0)
        return -1;
    return open_and_lock(cache, index->folder);
}

/* What cannot be removed is tried again with the next copy. */
static void remove_unused_copies(const char *cache)
{
    g_autoptr(GDir) entries = g_dir_open(cache, 0, nullptr);
    for (const char *name; entries && (name = g_dir_read_name(entries));) {
        g_autofree char *path = path_join(cache, name);
        g_autofree char *renamed = g_strconcat(path, "-old", nullptr);
        auto_fd copy = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
        if (copy >= 0 && flock(copy, LOCK_EX | LOCK_NB) == 0 && rename(path, renamed) == 0)
            (void)remove_tree(AT_FDCWD, renamed, nullptr);
    }
}

static int make_copy(const char *root, const char *cache, const char *index_path, GError **error)
{
    g_autoptr(Index) index = record_new(&index_type);
    g_autofree char *path = path_join(cache, COPY_PREFIX "XXXXXX");
    bool made = g_mkdir_with_parents(cache, 0700) == 0 && g_mkdtemp_full(path, 0755);
    index->folder = g_path_get_basename(path);
    auto_fd copy = made ? open_and_lock(cache, index->folder) : -1;
    if (copy < 0) {
        set_errno_error(error, "cannot make a folder in %s", cache);
        return -1;
    }
    remove_unused_copies(cache);
    gint64 began = stamp_now();
    if (!etc_copy(root, copy, index->depends_on, error))
        return -1;
    /* The caller lives as long as its workspace, and has just held every file in memory. */
    malloc_trim(0);
    gint64 last_change = 0;
    index->fingerprint = fingerprint(index->depends_on, &last_change);
    if (last_change < began - STAMP_SLACK_NS && !variant_save(index_path, record_pack(index), error))
        return -1;
    return g_steal_fd(&copy);
}

int etc_cache_open(const char *root, const char *cache, GError **error)
{
    g_autofree char *index_path = path_join(cache, INDEX_NAME);
    int copy = open_if_current(cache, index_path);
    return copy >= 0 ? copy : make_copy(root, cache, index_path, error);
}
