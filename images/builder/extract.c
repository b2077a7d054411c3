/*
 * Writes the entries that the parser has found into an image's root. Any path and any link may be hostile, so
 * the kernel resolves each entry's folder inside the root, and the last name is never followed. libarchive's
 * own writer would either refuse links on the way, which images need, or follow them out of the folder.
 */
#include "builder/builder.h"

#include "util/files.h"

#include <linux/openat2.h>
#include <stdckdint.h>
#include <sys/syscall.h>

#define WHITEOUT ".wh."
#define OPAQUE ".wh..wh..opq"

/* What MSG_IMAGE_ENTRY says. */
typedef struct {
    const char *path, *target;
    gboolean is_hard_link;
    guint32 mode;
    gint64 size;
    struct timespec modified;
} Entry;

/* The regular file whose content is arriving. */
typedef struct {
    int fd; /* -1 when there is none, and content is dropped */
    char *path;
    gint64 size, position;
    struct timespec modified;
} OpenFile;

struct Extraction {
    int root;
    guint layer;       /* counted from 1; 0 for a plain archive */
    GHashTable *own;   /* the paths of this layer, and the folders above them */
    char *folder_path; /* of the last entry, which the next is likely to share */
    int folder;
    OpenFile file;
};

int open_in_root(int root, const char *path, int flags)
{
    struct open_how how = {.flags = (unsigned)(flags | O_CLOEXEC),
                           .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS};
    int fd;
    /* The kernel gives up on ".." whenever anything on the host is renamed or mounted meanwhile. */
    do
        fd = (int)syscall(SYS_openat2, root, path, &how, sizeof how);
    while (fd < 0 && errno == EAGAIN);
    return fd;
}

static int make_folders(int root, const char *path)
{
    int fd = open_in_root(root, path, O_PATH | O_DIRECTORY);
    if (fd >= 0 || errno != ENOENT || g_str_equal(path, "/"))
        return fd;
    g_autofree char *parent_path = g_path_get_dirname(path);
    auto_fd parent = make_folders(root, parent_path);
    if (parent < 0)
        return -1;
    if (mkdirat(parent, strrchr(path, '/') + 1, 0755) < 0)
        return -1;
    return open_in_root(root, path, O_PATH | O_DIRECTORY);
}

/* Absolute, and without "." or "..". */
static char *rooted(const char *path)
{
    g_autofree char *joined = g_strconcat("/./", path, nullptr);
    return g_canonicalize_filename(joined, "/");
}

/* A whiteout is about lower layers, also when it comes after this layer's own files. */
static bool remove_lower(const Extraction *extraction, int folder, const char *folder_path, const char *name,
                         GError **error)
{
    g_autofree char *path = path_join(folder_path, name);
    if (*name && !g_hash_table_contains(extraction->own, path))
        return remove_tree(folder, name, error);
    auto_fd inner = open_no_links(folder, name, O_PATH | O_DIRECTORY);
    if (inner < 0 && (errno == ENOTDIR || errno == ELOOP || errno == ENOENT))
        return true;
    if (inner < 0)
        return fail_errno(error, "cannot open %s", path);
    g_autofree char *inner_path = path_through_fd(inner, ".");
    g_autoptr(GDir) entries = g_dir_open(inner_path, 0, error);
    if (!entries)
        return false;
    for (const char *entry; (entry = g_dir_read_name(entries));)
        if (!remove_lower(extraction, inner, path, entry, error))
            return false;
    return true;
}

static bool apply_whiteout(const Extraction *extraction, const char *name, GError **error)
{
    const char *hidden = g_str_equal(name, OPAQUE) ? "" : name + strlen(WHITEOUT);
    if (!g_str_equal(name, OPAQUE) && (!*hidden || g_str_equal(hidden, ".") || g_str_equal(hidden, "..")))
        return fail(error, BERTH_ERROR_INVALID, "the whiteout '%s' names no file", name);
    return remove_lower(extraction, extraction->folder, extraction->folder_path, hidden, error);
}

static bool open_file(Extraction *extraction, const Entry *entry, const char *name)
{
    mode_t mode = (entry->mode & ACCESSPERMS) | S_IRUSR;
    g_free(extraction->file.path);
    extraction->file =
        (OpenFile){.path = g_strdup(entry->path), .size = entry->size, .modified = entry->modified};
    extraction->file.fd = openat(extraction->folder, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    return extraction->file.fd >= 0;
}

static bool fail_to_write(const OpenFile *file, GError **error)
{
    if (errno == ENOSPC)
        return fail(error, BERTH_ERROR_FAILED, "cannot write %s: the disk is full", file->path);
    return fail_errno(error, "cannot write %s", file->path);
}

static bool write_content(OpenFile *file, GVariant *body, GError **error)
{
    gint64 offset, end;
    g_autoptr(GVariant) bytes = nullptr;
    g_variant_get(body, "(x@ay)", &offset, &bytes);
    if (file->fd < 0)
        return true;
    if (offset < file->position || ckd_add(&end, offset, g_variant_get_size(bytes)) || end > file->size)
        return fail(error, BERTH_ERROR_INVALID, "the content of %s does not fit its size", file->path);
    /* What is skipped stays a hole. */
    if (offset > file->position && lseek(file->fd, offset, SEEK_SET) < 0)
        return fail_to_write(file, error);
    if (!write_all(file->fd, g_variant_get_data(bytes), g_variant_get_size(bytes)))
        return fail_to_write(file, error);
    file->position = end;
    return true;
}

bool extraction_finish(Extraction *extraction, GError **error)
{
    OpenFile *file = &extraction->file;
    if (file->fd < 0)
        return true;
    if (file->position < file->size && ftruncate(file->fd, file->size) < 0)
        return fail_to_write(file, error);
    if (futimens(file->fd, (struct timespec[]){file->modified, file->modified}) < 0)
        return fail_to_write(file, error);
    if (close(g_steal_fd(&file->fd)) < 0)
        return fail_to_write(file, error);
    return true;
}

static bool link_to(const Extraction *extraction, const char *other, const char *name)
{
    g_autofree char *path = rooted(other);
    g_autofree char *folder_path = g_path_get_dirname(path);
    auto_fd folder = open_in_root(extraction->root, folder_path, O_PATH | O_DIRECTORY);
    if (folder < 0)
        return false;
    return linkat(folder, strrchr(path, '/') + 1, extraction->folder, name, 0) == 0;
}

static mode_t folder_mode(const Entry *entry)
{
    return (entry->mode & (ACCESSPERMS | S_ISVTX)) | S_IRWXU;
}

/* Returns false with errno set. Devices and pipes are left out: the sandbox has its own /dev. */
static bool create(Extraction *extraction, const Entry *entry, const char *name)
{
    if (entry->is_hard_link)
        return link_to(extraction, entry->target, name);
    if (S_ISREG(entry->mode))
        return open_file(extraction, entry, name);
    if (S_ISDIR(entry->mode))
        return mkdirat(extraction->folder, name, folder_mode(entry)) == 0;
    if (S_ISLNK(entry->mode))
        return symlinkat(entry->target, extraction->folder, name) == 0;
    return true;
}

/* A folder merges with one that is there. Anything else replaces what has its name. */
static bool create_or_replace(Extraction *extraction, const Entry *entry, const char *name, GError **error)
{
    struct stat old;
    bool exists = fstatat(extraction->folder, name, &old, AT_SYMLINK_NOFOLLOW) == 0;
    if (exists && S_ISDIR(old.st_mode) && S_ISDIR(entry->mode) && !entry->is_hard_link) {
        if (fchmodat(extraction->folder, name, folder_mode(entry), 0) < 0)
            return fail_errno(error, "cannot set the mode of %s", entry->path);
        return true;
    }
    if (exists && !remove_tree(extraction->folder, name, error))
        return false;
    if (!create(extraction, entry, name))
        return fail_errno(error, "cannot make %s", entry->path);
    return true;
}

static void remember(const Extraction *extraction, const char *path)
{
    g_autofree char *rest = g_strdup(path);
    while (*rest && g_hash_table_add(extraction->own, g_strdup(rest)))
        *strrchr(rest, '/') = '\0';
}

static bool enter_folder_of(Extraction *extraction, const char *path, GError **error)
{
    g_autofree char *folder_path = g_path_get_dirname(path);
    if (g_strcmp0(folder_path, extraction->folder_path) == 0)
        return true;
    close_fd(&extraction->folder);
    g_clear_pointer(&extraction->folder_path, g_free);
    extraction->folder = make_folders(extraction->root, folder_path);
    if (extraction->folder < 0)
        return fail_errno(error, "cannot make the folder of %s", path);
    extraction->folder_path = g_steal_pointer(&folder_path);
    return true;
}

static bool add_entry(Extraction *extraction, GVariant *body, GError **error)
{
    Entry entry = {};
    gint64 seconds;
    guint32 nanoseconds;
    g_variant_get(body, "(^&ay^&aybuxxu)", &entry.path, &entry.target, &entry.is_hard_link, &entry.mode,
                  &entry.size, &seconds, &nanoseconds);
    entry.modified = (struct timespec){seconds, nanoseconds};
    g_autofree char *path = rooted(entry.path);
    const char *name = strrchr(path, '/') + 1;
    if (!*name)
        return true;
    if (!enter_folder_of(extraction, path, error))
        return false;
    if (extraction->layer && g_str_has_prefix(name, WHITEOUT))
        return apply_whiteout(extraction, name, error);
    if (extraction->layer)
        remember(extraction, path);
    return create_or_replace(extraction, &entry, name, error);
}

static bool handle(Extraction *extraction, const Message *message, GError **error)
{
    if (message->type == MSG_IMAGE_DATA)
        return write_content(&extraction->file, message->body, error);
    if (!extraction_finish(extraction, error))
        return false;
    if (message->type == MSG_IMAGE_ENTRY)
        return add_entry(extraction, message->body, error);
    if (message->type != MSG_IMAGE_LAYER)
        return fail(error, BERTH_ERROR_PROTOCOL, "the parser sent an unexpected message");
    extraction->layer++;
    g_hash_table_remove_all(extraction->own);
    g_clear_pointer(&extraction->folder_path, g_free);
    return true;
}

bool extraction_handle(Extraction *extraction, const Message *message, GError **error)
{
    if (handle(extraction, message, error))
        return true;
    if (extraction->layer)
        g_prefix_error(error, "cannot unpack layer %u: ", extraction->layer);
    else
        g_prefix_error(error, "cannot unpack the archive: ");
    return false;
}

Extraction *extraction_new(int root)
{
    Extraction *extraction = g_new(Extraction, 1);
    *extraction = (Extraction){.root = root, .folder = -1, .file.fd = -1};
    extraction->own = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, nullptr);
    return extraction;
}

void extraction_free(Extraction *extraction)
{
    close_fd(&extraction->file.fd);
    close_fd(&extraction->folder);
    g_hash_table_unref(extraction->own);
    g_free(extraction->file.path);
    g_free(extraction->folder_path);
    g_free(extraction);
}
