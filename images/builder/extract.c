/*
 * libarchive reads; its own writer is not used, because it either refuses links on the way or follows them
 * out of the folder. Here the kernel resolves each entry's folder inside the root, and the last name is never
 * followed.
 */
#include "builder/builder.h"

#include "util/files.h"

#include <linux/openat2.h>
#include <sys/syscall.h>

#define BLOCK_SIZE ((gsize)256 * 1024)
#define WHITEOUT ".wh."
#define OPAQUE ".wh..wh..opq"
#define PROGRESS_INTERVAL_US 100000

typedef struct {
    Reader *reader;
    int root;
    GHashTable *own;   /* the paths of this layer, and the folders above them; NULL when it is no layer */
    char *folder_path; /* of the last entry, which the next is likely to share */
    int folder;
} Extraction;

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
    return parent >= 0 && mkdirat(parent, strrchr(path, '/') + 1, 0755) == 0
               ? open_in_root(root, path, O_PATH | O_DIRECTORY)
               : -1;
}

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
    g_autofree char *pinned = path_through_fd(inner, ".");
    g_autoptr(GDir) entries = inner >= 0 ? g_dir_open(pinned, 0, nullptr) : nullptr;
    for (const char *entry; entries && (entry = g_dir_read_name(entries));)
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

static bool write_file(const Extraction *extraction, struct archive_entry *entry, const char *name,
                       GError **error)
{
    mode_t mode = (archive_entry_perm(entry) & ACCESSPERMS) | S_IRUSR;
    auto_fd fd = openat(extraction->folder, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    const struct timespec modified = {archive_entry_mtime(entry), archive_entry_mtime_nsec(entry)};
    if (fd >= 0 && archive_read_data_into_fd(extraction->reader, fd) != ARCHIVE_OK)
        return fail(error, BERTH_ERROR_FAILED, "%s: %s", archive_error_string(extraction->reader),
                    archive_errno(extraction->reader) == ENOSPC ? "the disk is full" : name);
    return (fd >= 0 && futimens(fd, (struct timespec[]){modified, modified}) == 0) ||
           fail_errno(error, "cannot write %s", archive_entry_pathname(entry));
}

static bool link_to(const Extraction *extraction, const char *other, const char *name)
{
    g_autofree char *path = rooted(other);
    g_autofree char *folder_path = g_path_get_dirname(path);
    auto_fd folder = open_in_root(extraction->root, folder_path, O_PATH | O_DIRECTORY);
    return folder >= 0 && linkat(folder, strrchr(path, '/') + 1, extraction->folder, name, 0) == 0;
}

/* Devices and pipes are left out: the sandbox has its own /dev. */
static bool create(const Extraction *extraction, struct archive_entry *entry, const char *name,
                   GError **error)
{
    int folder = extraction->folder;
    const char *other = archive_entry_hardlink(entry);
    mode_t type = other ? 0 : archive_entry_filetype(entry);
    mode_t folder_mode = (archive_entry_perm(entry) & (ACCESSPERMS | S_ISVTX)) | S_IRWXU;
    struct stat old;
    bool exists = fstatat(folder, name, &old, AT_SYMLINK_NOFOLLOW) == 0;
    bool merges = exists && S_ISDIR(old.st_mode) && type == AE_IFDIR;
    if (exists && !merges && !remove_tree(folder, name, error))
        return false;
    if (type == AE_IFREG)
        return write_file(extraction, entry, name, error);
    bool made = other    ? link_to(extraction, other, name)
                : merges ? fchmodat(folder, name, folder_mode, 0) == 0
                : type == AE_IFDIR
                    ? mkdirat(folder, name, folder_mode) == 0
                    : type != AE_IFLNK || symlinkat(archive_entry_symlink(entry), folder, name) == 0;
    return made || fail_errno(error, "cannot make %s", archive_entry_pathname(entry));
}

static void remember(const Extraction *extraction, const char *path)
{
    g_autofree char *rest = g_strdup(path);
    while (extraction->own && *rest && g_hash_table_add(extraction->own, g_strdup(rest)))
        *strrchr(rest, '/') = '\0';
}

static bool extract_entry(Extraction *extraction, struct archive_entry *entry, GError **error)
{
    if (!archive_entry_pathname(entry))
        return fail(error, BERTH_ERROR_INVALID, "an entry has no name");
    g_autofree char *path = rooted(archive_entry_pathname(entry));
    g_autofree char *folder_path = g_path_get_dirname(path);
    const char *name = strrchr(path, '/') + 1;
    if (!*name)
        return true;
    if (g_strcmp0(folder_path, extraction->folder_path) != 0) {
        close_fd(&extraction->folder);
        g_free(extraction->folder_path);
        extraction->folder = make_folders(extraction->root, folder_path);
        extraction->folder_path = g_steal_pointer(&folder_path);
    }
    if (extraction->folder < 0)
        return fail_errno(error, "cannot make the folder of %s", path);
    if (extraction->own && g_str_has_prefix(name, WHITEOUT))
        return apply_whiteout(extraction, name, error);
    remember(extraction, path);
    return create(extraction, entry, name, error);
}

Reader *reader_new(bool raw)
{
    Reader *reader = archive_read_new();
    archive_read_support_filter_all(reader);
    if (raw)
        archive_read_support_format_raw(reader);
    else
        archive_read_support_format_tar(reader);
    archive_read_support_format_empty(reader);
    return reader;
}

static Reader *open_reader(int file, bool raw)
{
    Reader *reader = reader_new(raw);
    lseek(file, 0, SEEK_SET);
    archive_read_open_fd(reader, file, BLOCK_SIZE);
    return reader;
}

static bool extract_all(Extraction *extraction, off_t size, const char *what, GError **error)
{
    struct archive_entry *entry;
    gint64 next_report = 0;
    int result;
    while ((result = archive_read_next_header(extraction->reader, &entry)) == ARCHIVE_OK ||
           result == ARCHIVE_WARN) {
        if (!extract_entry(extraction, entry, error))
            return false;
        if (size > 0 && g_get_monotonic_time() > next_report) {
            say(BUILD_PROGRESS_PREFIX, "unpacking %s: %d%%", what,
                (int)(100 * archive_filter_bytes(extraction->reader, -1) / size));
            next_report = g_get_monotonic_time() + PROGRESS_INTERVAL_US;
        }
    }
    return result == ARCHIVE_EOF ||
           fail(error, BERTH_ERROR_INVALID, "it is damaged, cut short, or no tar file (%s)",
                archive_error_string(extraction->reader));
}

bool extract(int file, int root, bool as_layer, const char *what, GError **error)
{
    struct stat status = {0};
    fstat(file, &status);
    g_autoptr(Reader) reader = open_reader(file, false);
    g_autoptr(GHashTable) own =
        as_layer ? g_hash_table_new_full(g_str_hash, g_str_equal, g_free, nullptr) : nullptr;
    Extraction extraction = {reader, root, own, .folder = -1};
    bool done = extract_all(&extraction, status.st_size, what, error);
    g_prefix_error(error, "cannot unpack %s: ", what);
    close_fd(&extraction.folder);
    g_free(extraction.folder_path);
    return done;
}

bool check_digest(int file, const char *digest, bool unpacked, GError **error)
{
    bool is_long = g_str_has_prefix(digest, "sha512:");
    g_autoptr(GChecksum) sum = g_checksum_new(is_long ? G_CHECKSUM_SHA512 : G_CHECKSUM_SHA256);
    g_autoptr(Reader) reader = unpacked ? open_reader(file, true) : nullptr;
    g_autofree guchar *block = g_malloc(BLOCK_SIZE);
    struct archive_entry *entry;
    if (!is_long && !g_str_has_prefix(digest, "sha256:"))
        return fail(error, BERTH_ERROR_INVALID, "the digest '%.80s' is of a kind that cannot be checked",
                    digest);
    ssize_t count =
        reader ? archive_read_next_header(reader, &entry) == ARCHIVE_OK : lseek(file, 0, SEEK_SET) == 0;
    while (count > 0 && (count = reader ? archive_read_data(reader, block, BLOCK_SIZE)
                                        : read(file, block, BLOCK_SIZE)) > 0)
        g_checksum_update(sum, block, count);
    return g_str_equal(strchr(digest, ':') + 1, g_checksum_get_string(sum)) ||
           fail(error, BERTH_ERROR_INVALID,
                "the content of %.80s does not match that digest; fetch or save the image again", digest);
}
