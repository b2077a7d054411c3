#include "view/caller.h"

#include <linux/kcmp.h>
#include <sys/syscall.h>
#include <sys/uio.h>

/* Linux 6.9. */
static constexpr unsigned PIDFD_OF_THREAD = O_EXCL;
static constexpr guint MAX_PID_NAMESPACES = 33;

/* A thread's ids in each PID namespace, from that of the /proc which was asked down to its own. */
typedef struct {
    CallerIds ids[MAX_PID_NAMESPACES];
    guint depth;
    struct stat own_namespace;
} Identity;

/* Stops at the first page that is not mapped. */
static ssize_t read_memory(pid_t thread, guint64 address, void *buffer, gsize size)
{
    struct iovec local = {buffer, size};
    struct iovec remote = {GSIZE_TO_POINTER(address), size};
    return process_vm_readv(thread, &local, 1, &remote, 1, 0);
}

bool caller_read_memory(pid_t thread, guint64 address, void *buffer, gsize size)
{
    ssize_t got = read_memory(thread, address, buffer, size);
    if (got >= 0 && (gsize)got < size)
        errno = EFAULT;
    return got == (ssize_t)size;
}

char *caller_read_path(pid_t thread, guint64 address)
{
    char path[PATH_MAX];
    ssize_t got = read_memory(thread, address, path, sizeof path);
    if (got < 0)
        return nullptr;
    if (memchr(path, '\0', (gsize)got))
        return g_strdup(path);
    errno = got == sizeof path ? ENAMETOOLONG : EFAULT;
    return nullptr;
}

static const char *find_line(const char *status, const char *key)
{
    const char *line = strstr(status, key);
    return line ? line + strlen(key) : "";
}

static bool read_identity(int proc, const char *folder, Identity *identity)
{
    auto_fd task = openat(proc, folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (task < 0 || fstatat(task, "ns/pid", &identity->own_namespace, 0) < 0)
        return false;
    g_autofree char *path = path_through_fd(task, "status");
    g_autofree char *status = nullptr;
    errno = ESRCH;
    if (!g_file_get_contents(path, &status, nullptr, nullptr))
        return false;
    /* The thread chooses only its name, in which the kernel escapes a newline. */
    char *processes = (char *)find_line(status, "\nNStgid:");
    char *threads = (char *)find_line(status, "\nNSpid:");
    identity->depth = 0;
    while (*processes == '\t' && *threads == '\t' && identity->depth < MAX_PID_NAMESPACES) {
        CallerIds *ids = &identity->ids[identity->depth++];
        ids->process = (pid_t)strtol(processes, &processes, 10);
        ids->thread = (pid_t)strtol(threads, &threads, 10);
    }
    errno = ESRCH;
    return identity->depth > 0;
}

static bool identify(pid_t thread, Identity *identity)
{
    g_autofree char *folder = g_strdup_printf("/proc/%d", thread);
    return read_identity(AT_FDCWD, folder, identity);
}

static bool is_same_thread(const Identity *one, const Identity *other)
{
    return is_same_file(&one->own_namespace, &other->own_namespace) &&
           one->ids[one->depth - 1].thread == other->ids[other->depth - 1].thread;
}

/* A /proc does not tell which namespace it shows, so the ids of each are tried. */
bool caller_find_ids(pid_t thread, int proc, CallerIds *outside, CallerIds *inside)
{
    Identity caller;
    if (!identify(thread, &caller))
        return false;
    *outside = caller.ids[0];
    for (guint level = caller.depth; level-- > 0;) {
        *inside = caller.ids[level];
        g_autofree char *folder = g_strdup_printf("%d/task/%d", inside->process, inside->thread);
        Identity candidate;
        if (read_identity(proc, folder, &candidate) && is_same_thread(&caller, &candidate))
            return true;
    }
    errno = ENOENT;
    return false;
}

static int open_in_proc(pid_t thread, const char *entry)
{
    g_autofree char *path = g_strdup_printf("/proc/%d/%s", thread, entry);
    return open(path, O_PATH | O_CLOEXEC);
}

int caller_open_root(pid_t thread)
{
    return open_in_proc(thread, "root");
}

/* An older kernel has pidfds only for processes, which will do if the thread shares the descriptors. */
static int open_pidfd(pid_t thread)
{
    int pidfd = (int)syscall(SYS_pidfd_open, thread, PIDFD_OF_THREAD);
    if (pidfd >= 0 || errno != EINVAL)
        return pidfd;
    Identity identity;
    if (!identify(thread, &identity))
        return -1;
    pid_t process = identity.ids[0].process;
    if (process == thread || syscall(SYS_kcmp, process, thread, KCMP_FILES, 0, 0) == 0)
        return (int)syscall(SYS_pidfd_open, process, 0);
    errno = EACCES;
    return -1;
}

int caller_open_fd(pid_t thread, int fd)
{
    if (fd == AT_FDCWD)
        return open_in_proc(thread, "cwd");
    g_autofree char *entry = g_strdup_printf("fd/%d", fd);
    int file = open_in_proc(thread, entry);
    if (file < 0 && errno == ENOENT)
        errno = EBADF;
    if (file >= 0 || errno != EACCES)
        return file;
    /* /proc gives the descriptors of a process that is not dumpable to root. */
    auto_fd pidfd = open_pidfd(thread);
    return pidfd < 0 ? -1 : (int)syscall(SYS_pidfd_getfd, pidfd, fd, 0);
}
