#include "view/masked-files.h"

#include <sys/statvfs.h>

/* A share can have hundreds, so each call checks only the masks of the next few. */
static constexpr guint PROTECTED_CHECKS_PER_CALL = 8;

typedef struct {
    char *location; /* as lookup_location() gives it; NULL for a file in no share */
    char *host_path;
    MaskKind kind;
} MaskedFile;

struct MaskedFiles {
    char *shares_root;
    GHashTable *by_name;           /* lists that own the files, by their last name */
    GPtrArray *hidden, *protected; /* the same files, without the folders above them */
    guint next_protected;
    GHashTable *folders;  /* host paths of the masks that were last seen on a folder */
    GHashTable *reported; /* by location, the stamp of a file that was found bare */
};

static void masked_file_free(gpointer data)
{
    MaskedFile *file = data;
    g_free(file->location);
    g_free(file->host_path);
    g_free(file);
}

static const char *last_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

static void add(MaskedFiles *files, const char *location, const char *host_path, MaskKind kind)
{
    const char *name = last_name(host_path);
    GPtrArray *namesakes = g_hash_table_lookup(files->by_name, name);
    if (!namesakes) {
        namesakes = g_ptr_array_new_with_free_func(masked_file_free);
        g_hash_table_insert(files->by_name, g_strdup(name), namesakes);
    }
    MaskedFile *file = g_new(MaskedFile, 1);
    *file = (MaskedFile){g_strdup(location), g_strdup(host_path), kind};
    g_ptr_array_add(namesakes, file);
    if (kind != MASK_NO_RENAME)
        g_ptr_array_add(kind == MASK_HIDE ? files->hidden : files->protected, file);
}

/* A name that is not there counts as what it last was, and at first as a file. */
static bool is_folder(MaskedFiles *files, const char *host_path)
{
    struct stat status;
    if (lstat(host_path, &status) < 0)
        return g_hash_table_contains(files->folders, host_path);
    if (S_ISDIR(status.st_mode))
        g_hash_table_add(files->folders, g_strdup(host_path));
    else
        g_hash_table_remove(files->folders, host_path);
    return S_ISDIR(status.st_mode);
}

static bool is_under_inner_share(const Layout *layout, const Layer *layer, const char *path)
{
    FOR_EACH (const Layer, inner, layout->layers)
        if (inner != layer && path_below(inner->path, layer->path) && path_below(path, inner->path))
            return true;
    return false;
}

static void add_in_layer(MaskedFiles *files, const Layer *layer, const char *relative, MaskKind kind)
{
    const char *target = layer->path + strlen(EXPORT_SHARES);
    g_autofree char *location = g_strconcat(files->shares_root, target, "/", relative, nullptr);
    g_autofree char *host_path = path_join(layer->source, relative);
    add(files, location, host_path, kind);
}

static void add_mask(MaskedFiles *files, const Layout *layout, const Layer *layer, const Mask *mask)
{
    if (mask->kind != MASK_HIDE && (mask->kind != MASK_PROTECT || layer->read_only))
        return;
    g_autofree char *host_path = path_join(layer->source, mask->path);
    g_autofree char *in_export = path_join(layer->path, mask->path);
    if (is_folder(files, host_path) || is_under_inner_share(layout, layer, in_export))
        return;
    add_in_layer(files, layer, mask->path, mask->kind);
    for (const char *slash = mask->path; (slash = strchr(slash + 1, '/'));) {
        g_autofree char *parent = g_strndup(mask->path, (gsize)(slash - mask->path));
        add_in_layer(files, layer, parent, MASK_NO_RENAME);
    }
}

void masked_files_set(MaskedFiles *files, const Layout *layout, const GPtrArray *hidden)
{
    g_ptr_array_set_size(files->hidden, 0);
    g_ptr_array_set_size(files->protected, 0);
    g_hash_table_remove_all(files->by_name);
    FOR_EACH (const Layer, layer, layout->layers)
        FOR_EACH (const Mask, mask, layer->masks)
            add_mask(files, layout, layer, mask);
    FOR_EACH (const char, path, hidden)
        if (!is_folder(files, path))
            add(files, nullptr, path, MASK_HIDE);
}

bool masked_files_have(const MaskedFiles *files, MaskKind kind)
{
    return files->hidden->len > 0 || (kind != MASK_HIDE && files->protected->len > 0);
}

/* This finds a file also where a grant or a mount of the host's shows its folder under another path. */
static bool is_in_folder(const MaskedFile *file, int folder)
{
    g_autofree char *parent = g_path_get_dirname(file->host_path);
    struct stat wanted, found;
    return stat(parent, &wanted) == 0 && fstat(folder, &found) == 0 && is_same_file(&wanted, &found);
}

/* One that has lost its last name may have lost its folder too, and with that its true location. */
static bool is_or_was(const MaskedFile *file, int fd)
{
    struct stat wanted, found;
    if (fstat(fd, &found) < 0 || found.st_nlink == 0)
        return true;
    return lstat(file->host_path, &wanted) == 0 && is_same_file(&wanted, &found);
}

/*
 * The location decides, because it holds whichever folder the host has just put in the parent's place. A
 * folder with no location may be the one that was there a moment ago.
 */
static bool is_reached(const MaskedFile *file, const Lookup *lookup, const char *location)
{
    if (!location || g_strcmp0(location, file->location) == 0)
        return true;
    int fd = lookup_folder(lookup);
    return *lookup_name(lookup) ? is_in_folder(file, fd) : is_or_was(file, fd);
}

bool masked_files_find(const MaskedFiles *files, Lookup *lookup, MaskKind *kind)
{
    const char *name = lookup_name(lookup);
    if (*name && !g_hash_table_contains(files->by_name, name))
        return false;
    g_autofree char *location = lookup_location(lookup);
    *kind = MASK_PROTECT;
    /* Only a descriptor, of a file that could be any. */
    if (!*name && !location)
        return true;
    const GPtrArray *namesakes = g_hash_table_lookup(files->by_name, *name ? name : last_name(location));
    if (!namesakes)
        return false;
    bool found = false;
    FOR_EACH (const MaskedFile, file, namesakes) {
        if ((!found || file->kind > *kind) && is_reached(file, lookup, location)) {
            *kind = file->kind;
            found = true;
        }
    }
    return found;
}

static bool is_read_only(const char *path)
{
    auto_fd fd = open(path, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    struct statvfs mount;
    return fd >= 0 && fstatvfs(fd, &mount) == 0 && mount.f_flag & ST_RDONLY;
}

static bool is_newly_bare(MaskedFiles *files, pid_t thread, const MaskedFile *file)
{
    if (!file->location)
        return false;
    g_autofree char *path = g_strdup_printf("/proc/%d/root%s", thread, file->location);
    struct statx status;
    if (statx(AT_FDCWD, path, AT_SYMLINK_NOFOLLOW, STATX_INO | STATX_CTIME, &status) < 0)
        return false;
    if (status.stx_attributes & STATX_ATTR_MOUNT_ROOT || (file->kind == MASK_PROTECT && is_read_only(path))) {
        g_hash_table_remove(files->reported, file->location);
        return false;
    }
    g_autofree char *stamp =
        g_strdup_printf("%llx %llx %x", status.stx_ino, status.stx_ctime.tv_sec, status.stx_ctime.tv_nsec);
    if (g_strcmp0(stamp, g_hash_table_lookup(files->reported, file->location)) == 0)
        return false;
    g_hash_table_insert(files->reported, g_strdup(file->location), g_steal_pointer(&stamp));
    return true;
}

bool masked_files_lost_mask(MaskedFiles *files, pid_t thread, MaskKind kind)
{
    guint checks = kind == MASK_HIDE ? 0 : MIN(files->protected->len, PROTECTED_CHECKS_PER_CALL);
    for (guint i = 0; i < checks; i++)
        if (is_newly_bare(files, thread,
                          files->protected->pdata[files->next_protected++ % files->protected->len]))
            return true;
    FOR_EACH (const MaskedFile, file, files->hidden)
        if (is_newly_bare(files, thread, file))
            return true;
    return false;
}

MaskedFiles *masked_files_new(const char *shares_root)
{
    MaskedFiles *files = g_new(MaskedFiles, 1);
    *files = (MaskedFiles){
        .shares_root = g_strdup(shares_root),
        .by_name = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify)g_ptr_array_unref),
        .hidden = g_ptr_array_new(),
        .protected = g_ptr_array_new(),
        .folders = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, nullptr),
        .reported = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free),
    };
    return files;
}

void masked_files_free(MaskedFiles *files)
{
    g_hash_table_unref(files->reported);
    g_hash_table_unref(files->folders);
    g_ptr_array_unref(files->protected);
    g_ptr_array_unref(files->hidden);
    g_hash_table_unref(files->by_name);
    g_free(files->shares_root);
    g_free(files);
}
