#include "view/caller-paths.h"

#include <linux/magic.h>
#include <sys/statfs.h>
#include <sys/uio.h>

static constexpr int MAX_LINKS = 40;

typedef struct {
    pid_t pid;
    int links_left;
} Walk;

void dir_entry_clear(DirEntry *entry)
{
    close_fd(&entry->dir);
    g_clear_pointer(&entry->name, g_free);
}

/* Stops at the first page that is not mapped. */
static ssize_t read_memory(pid_t pid, guint64 address, void *buffer, gsize size)
{
    struct iovec local = {buffer, size};
    struct iovec remote = {GSIZE_TO_POINTER(address), size};
    return process_vm_readv(pid, &local, 1, &remote, 1, 0);
}

bool caller_read_memory(pid_t pid, guint64 address, void *buffer, gsize size)
{
    ssize_t got = read_memory(pid, address, buffer, size);
    if (got >= 0 && (gsize)got < size)
        errno = EFAULT;
    return got == (ssize_t)size;
}

char *caller_read_path(pid_t pid, guint64 address)
{
    char path[PATH_MAX];
    ssize_t got = read_memory(pid, address, path, sizeof path);
    if (got < 0)
        return nullptr;
    if (memchr(path, '\0', (gsize)got))
        return g_strdup(path);
    errno = got == sizeof path ? ENAMETOOLONG : EFAULT;
    return nullptr;
}

static int open_in_proc(const Walk *walk, const char *entry)
{
    g_autofree char *path = g_strdup_printf("/proc/%d/%s", walk->pid, entry);
    return open(path, O_PATH | O_CLOEXEC);
}

static int open_parent(const Walk *walk, int dir)
{
    auto_fd root = open_in_proc(walk, "root");
    struct statx top, here;
    if (root < 0 || statx(root, "", AT_EMPTY_PATH, STATX_INO | STATX_MNT_ID, &top) < 0)
        return -1;
    if (statx(dir, "", AT_EMPTY_PATH, STATX_INO | STATX_MNT_ID, &here) < 0)
        return -1;
    if (here.stx_mnt_id == top.stx_mnt_id && here.stx_ino == top.stx_ino)
        return g_steal_fd(&root);
    return openat(dir, "..", O_PATH | O_CLOEXEC);
}

static int open_folder(Walk *walk, int start, const char *path);

static int open_name(Walk *walk, int dir, const char *name)
{
    if (g_str_equal(name, ".."))
        return open_parent(walk, dir);
    struct statfs file_system;
    if (fstatfs(dir, &file_system) < 0)
        return -1;
    /* The links of /proc lead to a file itself, whatever their text says. */
    if (file_system.f_type == PROC_SUPER_MAGIC)
        return openat(dir, name, O_PATH | O_DIRECTORY | O_CLOEXEC);
    char target[PATH_MAX] = "";
    if (readlinkat(dir, name, target, sizeof target - 1) < 0)
        return errno == EINVAL ? openat(dir, name, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC) : -1;
    if (--walk->links_left < 0) {
        errno = ELOOP;
        return -1;
    }
    return open_folder(walk, dir, target);
}

/* Where a path starts, and in `*rest` the part of it that is relative to that. */
static int open_start(const Walk *walk, int start, const char *path, const char **rest)
{
    *rest = path_below(path, "/proc/self");
    if (*rest)
        return open_in_proc(walk, "");
    *rest = path_below(path, "/dev/fd");
    if (*rest)
        return open_in_proc(walk, "fd");
    *rest = path + strspn(path, "/");
    return *path == '/' ? open_in_proc(walk, "root") : fcntl(start, F_DUPFD_CLOEXEC, 0);
}

/*
 * One call opens a path that has no links and stays below its start. Any other is walked name by name,
 * because its links and ".." must be read against the caller's root.
 */
static int open_folder(Walk *walk, int start, const char *path)
{
    const char *rest;
    auto_fd dir = open_start(walk, start, path, &rest);
    if (dir < 0)
        return -1;
    rest += strspn(rest, "/");
    int direct = open_no_links(dir, rest, O_PATH | O_DIRECTORY);
    if (direct >= 0 || (errno != ELOOP && errno != EXDEV && errno != EAGAIN))
        return direct;
    g_auto(GStrv) names = g_strsplit(rest, "/", -1);
    for (char **name = names; *name && dir >= 0; name++) {
        int next = open_name(walk, dir, **name ? *name : ".");
        close_fd(&dir);
        dir = next;
    }
    return g_steal_fd(&dir);
}

bool caller_find_entry(pid_t pid, int dir_fd, const char *path, DirEntry *entry)
{
    Walk walk = {pid, MAX_LINKS};
    auto_fd start = -1;
    if (*path != '/') {
        g_autofree char *link = dir_fd == AT_FDCWD ? g_strdup("cwd") : g_strdup_printf("fd/%d", dir_fd);
        start = open_in_proc(&walk, link);
        if (start < 0)
            return false;
    }
    g_autofree char *trimmed = g_strdup(path);
    for (gsize length = strlen(trimmed); length > 1 && trimmed[length - 1] == '/'; length--)
        trimmed[length - 1] = '\0';
    g_autofree char *folder = g_path_get_dirname(trimmed);
    entry->name = g_path_get_basename(trimmed);
    entry->dir = open_folder(&walk, start, folder);
    return entry->dir >= 0;
}
