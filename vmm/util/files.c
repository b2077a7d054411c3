#include "util/files.h"

#include <fts.h>
#include <sys/sendfile.h>

bool remove_tree(int dir, const char *name, GError **error)
{
    if (unlinkat(dir, name, 0) == 0 || errno == ENOENT)
        return true;
    if (errno != EISDIR)
        return fail_errno(error, "cannot remove %s", name);
    auto_fd handle = openat(dir, name, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    g_autofree char *path = path_through_fd(handle, "");
    if (handle < 0 || (chmod(path, 0700) < 0 && errno != EPERM))
        return fail_errno(error, "cannot remove %s", name);
    g_autoptr(GDir) entries = g_dir_open(path, 0, error);
    if (!entries)
        return false;
    for (const char *entry; (entry = g_dir_read_name(entries));)
        if (!remove_tree(handle, entry, error))
            return false;
    return unlinkat(dir, name, AT_REMOVEDIR) == 0 || fail_errno(error, "cannot remove %s", name);
}

void remove_old_files(const char *folder, time_t lifetime_s)
{
    g_autoptr(GDir) entries = g_dir_open(folder, 0, nullptr);
    for (const char *name; entries && (name = g_dir_read_name(entries));) {
        g_autofree char *path = path_join(folder, name);
        struct stat status;
        if (lstat(path, &status) == 0 && status.st_mtime + lifetime_s < time(nullptr))
            (void)unlink(path);
    }
}

guint64 tree_size(const char *path)
{
    guint64 size = 0;
    FTS *walk = fts_open((char *[]){(char *)path, nullptr}, FTS_PHYSICAL | FTS_NOCHDIR, nullptr);
    for (const FTSENT *entry; walk && (entry = fts_read(walk));)
        if (entry->fts_info != FTS_DP && entry->fts_info != FTS_NS && entry->fts_info != FTS_ERR)
            size += (guint64)entry->fts_statp->st_blocks * 512 /
                    (entry->fts_info == FTS_F ? entry->fts_statp->st_nlink : 1);
    g_clear_pointer(&walk, fts_close);
    return size;
}

static bool fill(int from, int to, mode_t mode)
{
    ssize_t count = 1;
    while (count > 0)
        count = sendfile(to, from, nullptr, G_MAXINT / 2);
    return count == 0 && fchmod(to, mode) == 0;
}

bool copy_to_new_file(int from, int dir, const char *name, mode_t mode)
{
    auto_fd unnamed = openat(dir, ".", O_TMPFILE | O_WRONLY | O_CLOEXEC, 0600);
    g_autofree char *link = path_through_fd(unnamed, "");
    if (unnamed >= 0)
        return fill(from, unnamed, mode) && linkat(AT_FDCWD, link, dir, name, AT_SYMLINK_FOLLOW) == 0;
    auto_fd named = openat(dir, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (named < 0 || fill(from, named, mode))
        return named >= 0;
    int cause = errno;
    /* The first error is the one to report. */
    (void)unlinkat(dir, name, 0);
    errno = cause;
    return false;
}
