#include "keeper/sources.h"

static constexpr guint MAX_FORMER_FOLDERS = 64;

typedef struct {
    char *path, *target;
    int fd; /* keeps the inode's number from being used again; -1 if it could not be opened */
    bool is_folder, mount_failed;
} Source;

struct Sources {
    GHashTable *mounted; /* by target */
    GPtrArray *former;   /* folders that were replaced, oldest first */
};

static void source_free(gpointer data)
{
    Source *source = data;
    close_fd(&source->fd);
    g_free(source->path);
    g_free(source->target);
    g_free(source);
}
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Source, source_free)

/* Follows no link, as the view helper does not. Leaves errno for a descriptor of -1. */
static Source *source_open(const Share *share)
{
    Source *source = g_new(Source, 1);
    *source = (Source){.path = g_strdup(share->source), .target = g_strdup(share->target)};
    source->fd = open_no_links(AT_FDCWD, share->source, O_PATH);
    struct stat status;
    if (source->fd >= 0 && fstat(source->fd, &status) == 0)
        source->is_folder = S_ISDIR(status.st_mode);
    return source;
}

static bool is_same_inode(const Source *one, const Source *other)
{
    struct stat first, second;
    return fstat(one->fd, &first) == 0 && fstat(other->fd, &second) == 0 && is_same_file(&first, &second);
}

/* Where it is now, or NULL if it was removed. */
static char *present_path(const Source *source)
{
    struct stat status;
    if (fstat(source->fd, &status) < 0 || status.st_nlink == 0)
        return nullptr;
    g_autofree char *link = path_through_fd(source->fd, "");
    g_autofree char *path = g_file_read_link(link, nullptr);
    if (!path || g_str_has_suffix(path, " (deleted)"))
        return nullptr;
    return g_steal_pointer(&path);
}

Sources *sources_new(void)
{
    Sources *sources = g_new(Sources, 1);
    sources->mounted = g_hash_table_new_full(g_str_hash, g_str_equal, nullptr, source_free);
    sources->former = g_ptr_array_new_with_free_func(source_free);
    return sources;
}

void sources_free(Sources *sources)
{
    g_hash_table_unref(sources->mounted);
    g_ptr_array_unref(sources->former);
    g_free(sources);
}

bool sources_record(Sources *sources, const Share *share)
{
    Source *source = source_open(share);
    g_autoptr(Source) old = g_hash_table_lookup(sources->mounted, share->target);
    g_hash_table_steal(sources->mounted, share->target);
    g_hash_table_insert(sources->mounted, source->target, source);
    if (old && old->is_folder && !is_same_inode(old, source))
        g_ptr_array_add(sources->former, g_steal_pointer(&old));
    if (sources->former->len > MAX_FORMER_FOLDERS)
        g_ptr_array_remove_index(sources->former, 0);
    return source->is_folder;
}

void sources_note_failed_mount(Sources *sources, const char *target)
{
    Source *source = g_hash_table_lookup(sources->mounted, target);
    if (source)
        source->mount_failed = true;
}

static gboolean is_unshared(gpointer target, gpointer data, gpointer spec)
{
    const Source *source = data;
    const Share *share = spec_find_share(spec, source->target);
    return !share || !g_str_equal(share->source, source->path);
}

void sources_prune(Sources *sources, const Spec *spec)
{
    g_hash_table_foreach_remove(sources->mounted, is_unshared, (gpointer)spec);
    for (guint i = sources->former->len; i-- > 0;)
        if (is_unshared(nullptr, sources->former->pdata[i], (gpointer)spec))
            g_ptr_array_remove_index(sources->former, i);
}

Spec *sources_as_mounted(const Sources *sources, const Spec *spec)
{
    Spec *copy = record_copy(spec);
    FOR_EACH (Share, share, copy->shares) {
        const Source *mounted = g_hash_table_lookup(sources->mounted, share->target);
        if (!mounted || mounted->fd < 0)
            continue;
        g_free(share->source);
        share->source = path_through_fd(mounted->fd, "");
    }
    return copy;
}

static void explain_missing(const Source *mounted, int cause, GError **error)
{
    g_autofree char *moved_to = present_path(mounted);
    if (moved_to && !g_str_equal(moved_to, mounted->path))
        g_set_error(
            error, BERTH_ERROR, BERTH_ERROR_NOT_FOUND,
            "the share %s was moved to %s; move it back, or drop the share with 'berth umount' and add "
            "the new path with 'berth mount'",
            mounted->path, moved_to);
    else
        g_set_error(error, BERTH_ERROR, BERTH_ERROR_NOT_FOUND,
                    "cannot share %s: %s; restore it, or drop the share with 'berth umount'", mounted->path,
                    cause == ELOOP ? "it has become a link" : strerrordesc_np(cause));
}

SourceState sources_check(const Sources *sources, const Share *share, GError **error)
{
    const Source *mounted = g_hash_table_lookup(sources->mounted, share->target);
    if (!mounted)
        return SOURCE_CURRENT;
    g_autoptr(Source) present = source_open(share);
    /* One of berth's own folders, such as a cache, is made again. */
    if (present->fd < 0 && errno == ENOENT && share->own)
        return SOURCE_REPLACED;
    if (present->fd < 0) {
        explain_missing(mounted, errno, error);
        return SOURCE_MISSING;
    }
    if (!mounted->mount_failed && is_same_inode(mounted, present))
        return SOURCE_CURRENT;
    return mounted->is_folder || present->is_folder ? SOURCE_REPLACED : SOURCE_FILE_REPLACED;
}

bool sources_check_directory(const Sources *sources, const char *directory, GError **error)
{
    FOR_EACH (const Source, former, sources->former) {
        g_autofree char *moved_to = present_path(former);
        if (!moved_to && !directory)
            return fail(error, BERTH_ERROR_NOT_FOUND,
                        "the current directory was removed, and the share %s is a new folder; cd to it again",
                        former->path);
        if (moved_to && directory && path_below(directory, moved_to))
            return fail(
                error, BERTH_ERROR_NOT_FOUND,
                "the current directory was moved to %s, and the share %s is another folder now; cd to "
                "that, or share this one with 'berth mount'",
                moved_to, former->path);
    }
    return true;
}
