#include "base/mounts.h"

#include <dirent.h>
#include <sys/fsuid.h>

int tree_clone(int dir, const char *path, guint64 attributes, guint64 propagation)
{
    auto_fd tree = open_tree(
        dir, path, OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_RECURSIVE | AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW);
    if (tree < 0 || !(attributes || propagation))
        return g_steal_fd(&tree);
    struct mount_attr change = {.attr_set = attributes, .propagation = propagation};
    if (mount_setattr(tree, "", AT_EMPTY_PATH | AT_RECURSIVE, &change, sizeof change) < 0)
        return -1;
    return g_steal_fd(&tree);
}

bool tree_attach(int tree, int dir, const char *path)
{
    return move_mount(tree, "", dir, path, MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_EMPTY_PATH) == 0;
}

bool tree_bind(int from_dir, const char *from, int to_dir, const char *to, guint64 attributes)
{
    auto_fd tree = tree_clone(from_dir, from, attributes, 0);
    return tree >= 0 && tree_attach(tree, to_dir, to);
}

guint64 mount_id(int dir, const char *path)
{
    struct statx status;
    if (statx(dir, path, AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_MNT_ID, &status) < 0)
        return 0;
    return status.stx_mnt_id;
}

bool is_mount_root(int fd)
{
    struct statx status;
    return statx(fd, "", AT_EMPTY_PATH, 0, &status) == 0 && (status.stx_attributes & STATX_ATTR_MOUNT_ROOT);
}

static void close_element(gpointer element)
{
    close_fd(element);
}

GArray *descriptors_new(void)
{
    GArray *descriptors = g_array_new(false, false, sizeof(int));
    g_array_set_clear_func(descriptors, close_element);
    return descriptors;
}

GPtrArray *folder_names(int folder)
{
    auto_fd fd = openat(folder, ".", O_RDONLY | O_CLOEXEC);
    DIR *entries = fd < 0 ? nullptr : fdopendir(fd);
    if (!entries)
        return nullptr;
    g_steal_fd(&fd);
    GPtrArray *names = strings_new();
    for (const struct dirent *entry; (entry = readdir(entries));)
        if (!g_str_equal(entry->d_name, ".") && !g_str_equal(entry->d_name, ".."))
            strings_add(names, entry->d_name, nullptr);
    closedir(entries);
    return names;
}

bool make_empty(int dir, const char *name, bool folder)
{
    return (folder ? mkdirat(dir, name, 0755) : mknodat(dir, name, S_IFREG | 0644, 0)) == 0;
}

/* In a guest this process is root, as whom virtiofsd cannot act. */
static bool make_empty_as_user(const Skeleton *skeleton, int dir, const char *name, bool folder)
{
    int uid = setfsuid(skeleton->uid);
    int gid = setfsgid(skeleton->gid);
    bool made = make_empty(dir, name, folder);
    setfsuid((uid_t)uid);
    setfsgid((gid_t)gid);
    return made;
}

static bool make_entry(const Skeleton *skeleton, int dir, const char *dir_path, const char *name, bool folder)
{
    struct stat seen, own;
    if (fstat(dir, &seen) < 0 || fstat(skeleton->writable, &own) < 0)
        return false;
    if (skeleton->layer && seen.st_dev == skeleton->layer)
        return make_empty_as_user(skeleton, dir, name, folder);
    if (seen.st_dev != own.st_dev) {
        errno = ENOENT;
        return false;
    }
    auto_fd writable = open_no_links(skeleton->writable, dir_path, O_PATH | O_DIRECTORY);
    if (writable < 0 || !make_empty(writable, name, folder))
        return false;
    return fchownat(writable, name, skeleton->uid, skeleton->gid, AT_SYMLINK_NOFOLLOW) == 0;
}

int skeleton_mount_point(const Skeleton *skeleton, const char *path, bool folder)
{
    int flags = O_PATH | (folder ? O_DIRECTORY : 0);
    int point = open_no_links(skeleton->root, path + 1, flags);
    if (point >= 0 || errno != ENOENT || !path[1])
        return point;
    g_autofree char *parent = g_path_get_dirname(path);
    const char *name = strrchr(path, '/') + 1;
    auto_fd dir = skeleton_mount_point(skeleton, parent, true);
    if (dir < 0 || !make_entry(skeleton, dir, parent + 1, name, folder))
        return -1;
    return open_no_links(dir, name, flags);
}

void make_own_mount_point(const char *own, const char *path, bool folder)
{
    auto_fd root = open(own, O_PATH | O_CLOEXEC);
    if (root < 0)
        return;
    int point = skeleton_mount_point(&(Skeleton){root, root, geteuid(), getegid()}, path, folder);
    close_fd(&point);
}

void skeleton_remove_mount_point(const Skeleton *skeleton, const char *path)
{
    g_autofree char *parent = g_path_get_dirname(path + 1);
    const char *name = strrchr(path, '/') + 1;
    auto_fd dir = open_no_links(skeleton->writable, parent, O_PATH | O_DIRECTORY);
    struct stat status;
    if (dir < 0 || fstatat(dir, name, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return;
    /* One that is in use, or has been written to, is meant to stay. */
    if (S_ISDIR(status.st_mode) || status.st_size == 0)
        (void)unlinkat(dir, name, S_ISDIR(status.st_mode) ? AT_REMOVEDIR : 0);
}

bool make_device_folder(int parent, const char *path)
{
    static const char *const links[][2] = {
        {"ptmx", "pts/ptmx"},          {"fd", "/proc/self/fd"},       {"stdin", "/proc/self/fd/0"},
        {"stdout", "/proc/self/fd/1"}, {"stderr", "/proc/self/fd/2"},
    };
    if (mkdirat(parent, path, 0755) < 0)
        return false;
    auto_fd dir = openat(parent, path, O_PATH | O_CLOEXEC);
    if (dir < 0)
        return false;
    for (gsize i = 0; i < G_N_ELEMENTS(links); i++)
        if (symlinkat(links[i][1], dir, links[i][0]) < 0)
            return false;
    return mkdirat(dir, "pts", 0755) == 0 && mkdirat(dir, "shm", 0755) == 0;
}
