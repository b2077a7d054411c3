#include "util/stamp.h"

#include <dirent.h>

static gint64 nanoseconds(struct timespec time)
{
    return time.tv_sec * 1'000'000'000 + time.tv_nsec;
}

Stamp stamp_from_status(const struct stat *status)
{
    /* A setuid or setgid file would let other users of the host act as this one. */
    mode_t applied = S_ISDIR(status->st_mode) ? ACCESSPERMS | S_ISVTX : ACCESSPERMS;
    return (Stamp){
        .inode = status->st_ino,
        .size = status->st_size,
        .modified = nanoseconds(status->st_mtim),
        .changed = nanoseconds(status->st_ctim),
        .mode = status->st_mode & (S_IFMT | applied),
        .links = (guint32)status->st_nlink,
    };
}

bool stamp_read(int dir, const char *name, Stamp *stamp, GError **error)
{
    *stamp = (Stamp){};
    if (dir == -1)
        return true;
    struct stat status;
    if (fstatat(dir, name, &status, AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH) == 0)
        *stamp = stamp_from_status(&status);
    else if (errno != ENOENT)
        return fail_errno(error, "cannot look at %s", name);
    return true;
}

bool stamp_read_path(int root, const char *path, Stamp *stamp, GError **error)
{
    const char *name;
    auto_fd dir = open_parent(root, path, &name);
    if (dir < 0 && errno != ENOENT && errno != ENOTDIR && errno != ELOOP)
        return fail_errno(error, "cannot look at %s", path);
    return stamp_read(dir, name, stamp, error);
}

bool stamp_same_but_ctime(const Stamp *one, const Stamp *other)
{
    return one->mode == other->mode && one->inode == other->inode && one->size == other->size &&
           one->modified == other->modified;
}

bool stamp_equal(const Stamp *one, const Stamp *other)
{
    return stamp_same_but_ctime(one, other) && one->changed == other->changed;
}

gint64 stamp_now(void)
{
    return g_get_real_time() * 1000;
}

int open_parent(int root, const char *path, const char **name)
{
    const char *slash = strrchr(path, '/');
    g_autofree char *parent = g_strndup(path, slash ? (gsize)(slash - path) : 0);
    *name = slash ? slash + 1 : path;
    return open_no_links(root, parent, O_PATH | O_DIRECTORY);
}

G_DEFINE_AUTOPTR_CLEANUP_FUNC(DIR, closedir)

GPtrArray *list_folder(int dir, GError **error)
{
    g_autoptr(GPtrArray) names = strings_new();
    if (dir < 0)
        return g_steal_pointer(&names);
    int fd = openat(dir, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    g_autoptr(DIR) stream = fd >= 0 ? fdopendir(fd) : nullptr;
    if (!stream) {
        set_errno_error(error, "cannot open the folder");
        return nullptr;
    }
    /* Not with GDir, which takes an error for the end: a name that is missed would look deleted. */
    for (;;) {
        errno = 0;
        const struct dirent *entry = readdir(stream);
        if (!entry)
            break;
        if (!g_str_equal(entry->d_name, ".") && !g_str_equal(entry->d_name, ".."))
            strings_add(names, entry->d_name, nullptr);
    }
    if (errno != 0) {
        set_errno_error(error, "cannot read the folder");
        return nullptr;
    }
    return g_steal_pointer(&names);
}
