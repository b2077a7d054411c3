/* A "name" in this file is a path below /etc. */
#include "view/etc-copy.h"

#include "util/places.h"
#include "view/packages.h"
#include "view/public-paths.h"

#include <fnmatch.h>

static constexpr off_t MAX_COPIED_SIZE = (off_t)2 * 1024 * 1024;
static constexpr guint MAX_DEPTH = 16;

typedef struct {
    char *name;
    GBytes *content;
    struct stat status;
    char *md5, *sha256; /* NULL for a reviewed file */
} File;

typedef struct {
    const char *root;
    char *etc;
    GPtrArray *files;   /* of File */
    GPtrArray *links;   /* names */
    GPtrArray *folders; /* names of those that programs expect even when they are empty */
    GPtrArray *depends_on;
} Inventory;

static void file_free(gpointer data)
{
    File *file = data;
    g_free(file->name);
    g_bytes_unref(file->content);
    g_free(file->md5);
    g_free(file->sha256);
    g_free(file);
}

static bool is_listed(const char *const *patterns, const char *name)
{
    for (; *patterns; patterns++)
        if (fnmatch(*patterns, name, FNM_LEADING_DIR) == 0)
            return true;
    return false;
}

static bool holds_private_key(const char *text, gsize size)
{
    static const char marker[] = "PRIVATE KEY-----";
    return memmem(text, size, marker, strlen(marker)) != nullptr;
}

static void add_file(Inventory *inventory, const char *name, const char *path, const struct stat *status)
{
    g_autofree char *text = nullptr;
    gsize size;
    if (!(status->st_mode & S_IROTH) || status->st_size > MAX_COPIED_SIZE)
        return;
    if (!g_file_get_contents(path, &text, &size, nullptr) || holds_private_key(text, size))
        return;
    File *file = g_new(File, 1);
    *file = (File){g_strdup(name), g_bytes_new_take(g_steal_pointer(&text), size), *status};
    if (!is_listed(reviewed_in_etc, name)) {
        file->md5 = g_compute_checksum_for_bytes(G_CHECKSUM_MD5, file->content);
        file->sha256 = g_compute_checksum_for_bytes(G_CHECKSUM_SHA256, file->content);
    }
    g_ptr_array_add(inventory->files, file);
}

static void add_folder(Inventory *inventory, const char *name, guint depth);

static void add_entry(Inventory *inventory, const char *name, guint depth)
{
    g_autofree char *path = path_join(inventory->etc, name);
    struct stat status;
    if (is_listed(withheld_in_etc, name) || is_listed(live_in_etc, name) || lstat(path, &status) < 0)
        return;
    /* A link can only be replaced, which shows in its folder. */
    bool shows_in_folder = S_ISLNK(status.st_mode) && depth > 1;
    if (is_listed(reviewed_in_etc, name) && !shows_in_folder)
        strings_add(inventory->depends_on, path, nullptr);
    if (S_ISLNK(status.st_mode))
        strings_add(inventory->links, name, nullptr);
    else if (S_ISREG(status.st_mode))
        add_file(inventory, name, path, &status);
    else if (S_ISDIR(status.st_mode) && status.st_mode & S_IXOTH && depth < MAX_DEPTH)
        add_folder(inventory, name, depth);
}

static void add_folder(Inventory *inventory, const char *name, guint depth)
{
    if (g_str_has_suffix(name, ".d") || is_listed(reviewed_in_etc, name))
        strings_add(inventory->folders, name, nullptr);
    g_autofree char *path = path_join(inventory->etc, name);
    g_autoptr(GDir) entries = g_dir_open(path, 0, nullptr);
    for (const char *entry; entries && (entry = g_dir_read_name(entries));) {
        g_autofree char *below = g_build_filename(name, entry, nullptr);
        add_entry(inventory, below, depth + 1);
    }
    /* Some hosts do not let users list /etc. */
    for (const char *const *known = reviewed_in_etc; !entries && depth == 0 && *known; known++)
        add_entry(inventory, *known, 1);
}

static void drop_unshipped(Inventory *inventory)
{
    g_autoptr(GHashTable) unknown = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, nullptr);
    FOR_EACH (const File, file, inventory->files) {
        if (file->md5) {
            g_hash_table_add(unknown, g_strdup(file->md5));
            g_hash_table_add(unknown, g_strdup(file->sha256));
        }
    }
    packages_remove_shipped(inventory->root, unknown);
    for (guint i = inventory->files->len; i-- > 0;) {
        const File *file = inventory->files->pdata[i];
        if (file->md5 && g_hash_table_contains(unknown, file->md5) &&
            g_hash_table_contains(unknown, file->sha256))
            g_ptr_array_remove_index_fast(inventory->files, i);
    }
}

static bool make_folder(int to, const char *name)
{
    g_autofree char *path = path_through_fd(to, name);
    return g_mkdir_with_parents(path, 0755) == 0;
}

static bool make_parent(int to, const char *name)
{
    g_autofree char *parent = g_path_get_dirname(name);
    return make_folder(to, parent);
}

/* With its time, by which programs tell whether their caches are current. */
static bool write_copy(int to, const File *file)
{
    if (!make_parent(to, file->name))
        return false;
    auto_fd fd = openat(to, file->name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, file->status.st_mode & 0755);
    if (fd < 0)
        return errno == EEXIST;
    gsize size;
    const void *content = g_bytes_get_data(file->content, &size);
    const struct timespec times[] = {file->status.st_atim, file->status.st_mtim};
    return write_all(fd, content, size) && futimens(fd, times) == 0;
}

static bool is_shown(const char *path, int to)
{
    for (const char *const *folder = public_in_var; *folder; folder++)
        if (path_below(path, *folder))
            return true;
    const char *name = path_below(path, "/etc");
    if (!name)
        return is_system_path(path);
    return is_listed(live_in_etc, name) || faccessat(to, name, F_OK, AT_SYMLINK_NOFOLLOW) == 0;
}

/* A link comes along if its end does, and then leads straight there. */
static bool copy_link(Inventory *inventory, int to, const char *name)
{
    g_autofree char *path = path_join(inventory->etc, name);
    g_autofree char *real = path_resolve(path);
    if (!real || !g_str_has_prefix(real, inventory->root))
        return true;
    const char *target = real + strlen(inventory->root);
    if (is_shown(target, to))
        return make_parent(to, name) && (symlinkat(target, to, name) == 0 || errno == EEXIST);
    struct stat status;
    if (!g_strv_contains(reviewed_in_etc, name) || stat(real, &status) < 0 || !S_ISREG(status.st_mode))
        return true;
    /* Such as a time zone that a container's runtime keeps elsewhere. */
    guint index = inventory->files->len;
    add_file(inventory, name, real, &status);
    return index == inventory->files->len || write_copy(to, inventory->files->pdata[index]);
}

static bool write_inventory(Inventory *inventory, int to, GError **error)
{
    FOR_EACH (const char, name, inventory->folders)
        if (!make_folder(to, name))
            return fail_errno(error, "cannot copy /etc/%s", name);
    FOR_EACH (const File, file, inventory->files)
        if (!write_copy(to, file))
            return fail_errno(error, "cannot copy /etc/%s", file->name);
    FOR_EACH (const char, name, inventory->links)
        if (!copy_link(inventory, to, name))
            return fail_errno(error, "cannot copy /etc/%s", name);
    return true;
}

bool etc_copy(const char *root, int to, GPtrArray *depends_on, GError **error)
{
    g_autofree char *etc = g_strconcat(root, "/etc", nullptr);
    g_autoptr(GPtrArray) files = g_ptr_array_new_with_free_func(file_free);
    g_autoptr(GPtrArray) links = strings_new();
    g_autoptr(GPtrArray) folders = strings_new();
    Inventory inventory = {root, etc, files, links, folders, depends_on};
    for (const char *const *database = package_databases; *database; database++)
        g_ptr_array_add(depends_on, g_strconcat(root, *database, nullptr));
    add_folder(&inventory, "", 0);
    drop_unshipped(&inventory);
    return write_inventory(&inventory, to, error);
}
