#include "view/file-covers.h"

#include "git/attributes.h"
#include "view/layout.h"

enum {
    EMPTY,
    EXECUTABLE,
    UNREADABLE,
    N_COVERS
};

static struct {
    const char *path;
    mode_t mode;
    struct stat status;
} covers[N_COVERS] = {
    [EMPTY] = {HELPER_BASE "/empty-file", S_IFREG | 0444},
    /* Git records this bit too. */
    [EXECUTABLE] = {HELPER_BASE "/empty-program", S_IFREG | 0555},
    [UNREADABLE] = {HELPER_BASE "/blank-socket", S_IFSOCK},
};

bool file_covers_make(void)
{
    for (guint i = 0; i < N_COVERS; i++)
        if (mknod(covers[i].path, covers[i].mode, 0) < 0 || stat(covers[i].path, &covers[i].status) < 0)
            return false;
    return true;
}

bool is_file_cover(const struct stat *status)
{
    for (guint i = 0; i < N_COVERS; i++)
        if (is_same_file(status, &covers[i].status))
            return true;
    return false;
}

const char *file_cover_for(int fd, const struct stat *status)
{
    g_autofree char *link = path_through_fd(fd, "");
    g_autofree char *path = g_file_read_link(link, nullptr);
    if (!path || git_attributes_convert(path))
        return covers[UNREADABLE].path;
    return covers[S_ISREG(status->st_mode) && status->st_mode & S_IXUSR ? EXECUTABLE : EMPTY].path;
}
