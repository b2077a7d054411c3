#include "view/made-names.h"

#include "wire/record.h"

/* Past this the older half is forgotten, and can no longer be removed. */
static constexpr guint MAX_NAMES = 1'000'000;
/* A removal can fail and be tried again, so its entry is kept for this many further ones. */
static constexpr guint MAX_REMOVED = 4096;
/* A file born later than this after the call that was to make it is someone else's. */
static constexpr gint64 CREATION_WINDOW_US = (gint64)5 * G_USEC_PER_SEC;
#define STORED_TYPE "a(aytx)"

/* Which file a name may hold and still be the workspace's. */
typedef struct {
    guint64 inode; /* 0 until it is known */
    gint64 born;   /* in nanoseconds; until the inode is known, the latest that it can be */
    bool removed;
} Entry;

struct MadeNames {
    char *path;
    GHashTable *recent, *older;
    GQueue removed;
};

/* By the folder's identity, so that entries survive the renaming of folders above them. NULL with errno set.
 */
static char *key_of(int dir, const char *name)
{
    struct stat status;
    if (fstat(dir, &status) < 0)
        return nullptr;
    return g_strdup_printf("%lx:%lx/%s", status.st_dev, status.st_ino, name);
}

/*
 * The inode is 0 when there is no such name, and the birth time where the file system keeps none. Fails, with
 * errno set, when it cannot tell.
 */
static bool identify(int dir, const char *name, Entry *file)
{
    struct statx status;
    *file = (Entry){};
    if (statx(dir, name, AT_SYMLINK_NOFOLLOW, STATX_INO | STATX_BTIME, &status) < 0)
        return errno == ENOENT;
    file->inode = status.stx_ino;
    if (status.stx_mask & STATX_BTIME)
        file->born = status.stx_btime.tv_sec * 1'000'000'000 + status.stx_btime.tv_nsec;
    return true;
}

static GHashTable *table_new(void)
{
    return g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
}

static Entry *find(const MadeNames *names, const char *key)
{
    Entry *entry = g_hash_table_lookup(names->recent, key);
    return entry ? entry : g_hash_table_lookup(names->older, key);
}

static void forget(MadeNames *names, const char *key)
{
    g_hash_table_remove(names->recent, key);
    g_hash_table_remove(names->older, key);
}

static void remember(MadeNames *names, const char *key, Entry entry)
{
    if (g_hash_table_size(names->recent) >= MAX_NAMES / 2) {
        g_hash_table_unref(names->older);
        names->older = names->recent;
        names->recent = table_new();
    }
    g_hash_table_insert(names->recent, g_strdup(key), g_memdup2(&entry, sizeof entry));
}

static bool is_own(const MadeNames *names, const char *key, Entry file)
{
    const Entry *entry = find(names, key);
    if (!entry)
        return false;
    if (!entry->inode)
        return file.born <= entry->born;
    return entry->inode == file.inode && entry->born == file.born;
}

static void mark_removed(MadeNames *names, const char *key, Entry file)
{
    file.removed = true;
    remember(names, key, file);
    g_queue_push_tail(&names->removed, g_strdup(key));
    if (names->removed.length <= MAX_REMOVED)
        return;
    g_autofree char *oldest = g_queue_pop_head(&names->removed);
    const Entry *entry = find(names, oldest);
    if (entry && entry->removed && !g_str_equal(oldest, key))
        forget(names, oldest);
}

void made_names_create(MadeNames *names, int dir, const char *name)
{
    g_autofree char *key = key_of(dir, name);
    Entry file;
    if (!key || !identify(dir, name, &file) || file.inode)
        return;
    remember(names, key, (Entry){.born = (g_get_real_time() + CREATION_WINDOW_US) * 1000});
}

/* A name stays the user's when the workspace moves a file onto it, and so does a user's file that it moves.
 */
void made_names_rename(MadeNames *names, int from_dir, const char *from, int to_dir, const char *to,
                       bool exchange)
{
    g_autofree char *from_key = key_of(from_dir, from);
    g_autofree char *to_key = key_of(to_dir, to);
    Entry moved, replaced;
    if (!from_key || !to_key || !identify(from_dir, from, &moved) || !moved.inode)
        return;
    if (!identify(to_dir, to, &replaced)) {
        forget(names, to_key);
        return;
    }
    bool own_source = is_own(names, from_key, moved);
    bool own_target = !replaced.inode || is_own(names, to_key, replaced);
    if (own_source && own_target && exchange)
        remember(names, from_key, replaced);
    else if (own_source)
        mark_removed(names, from_key, moved);
    /* Tying the entry to the file that is there now makes it void once another has taken the name. */
    if (own_source && own_target)
        remember(names, to_key, moved);
    else if (own_target && replaced.inode)
        remember(names, to_key, replaced);
    else
        forget(names, to_key);
}

int made_names_remove(MadeNames *names, int dir, const char *name)
{
    g_autofree char *key = key_of(dir, name);
    Entry file;
    if (!key || !identify(dir, name, &file))
        return errno;
    /* The kernel's own answer, so that `rm -f` of a missing file stays quiet. */
    if (!file.inode)
        return ENOENT;
    if (!is_own(names, key, file))
        return EPERM;
    mark_removed(names, key, file);
    return 0;
}

MadeNames *made_names_new(const char *path)
{
    MadeNames *names = g_new(MadeNames, 1);
    *names = (MadeNames){g_strdup(path), table_new(), table_new(), G_QUEUE_INIT};
    if (!path)
        return names;
    g_autoptr(GVariant) stored = variant_load(path, STORED_TYPE);
    GVariantIter iter;
    const char *key;
    g_variant_iter_init(&iter, stored);
    for (Entry entry = {}; g_variant_iter_next(&iter, "(^&aytx)", &key, &entry.inode, &entry.born);)
        remember(names, key, entry);
    return names;
}

static void store_entry(gpointer key, gpointer value, gpointer builder)
{
    const Entry *entry = value;
    if (!entry->removed)
        g_variant_builder_add(builder, "(^aytx)", key, entry->inode, entry->born);
}

/* If this fails, the workspace's own files count as the user's at its next start, and nothing is lost. */
static void save(const MadeNames *names)
{
    g_autoptr(GError) error = nullptr;
    GVariantBuilder builder;
    g_variant_builder_init(&builder, G_VARIANT_TYPE(STORED_TYPE));
    g_hash_table_foreach(names->older, store_entry, &builder);
    g_hash_table_foreach(names->recent, store_entry, &builder);
    if (!variant_save(names->path, g_variant_builder_end(&builder), &error))
        g_debug("cannot remember which files the workspace made: %s", error->message);
}

void made_names_free(MadeNames *names)
{
    if (names->path && g_hash_table_size(names->recent) > 0)
        save(names);
    g_queue_clear_full(&names->removed, g_free);
    g_hash_table_unref(names->recent);
    g_hash_table_unref(names->older);
    g_free(names->path);
    g_free(names);
}
