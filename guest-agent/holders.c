#include "guest-agent/holders.h"

#include "guest-agent/processes.h"

#include <signal.h>
#include <sys/pidfd.h>

static constexpr gint64 KILL_DEADLINE_US = (gint64)5 * G_USEC_PER_SEC;
static constexpr guint MAX_NAMED_HOLDERS = 8;
/* Tries to make a share read-only, 5 ms apart, and after how many of them every process is killed. */
static constexpr int MAX_TRIES = 100;
static constexpr int TRIES_BEFORE_KILLING_ALL = 40;

typedef struct {
    const char *path;
    guint64 mount; /* still identifies the share when it is detached; 0 when `path` is no mount */
    bool kill, everyone;
    guint count;
    GString *names;
} Search;

/* What /proc says of a process or a descriptor that has just gone. After any other failure it may be a
 * holder. */
static bool has_gone(int number)
{
    return number == ENOENT || number == ESRCH;
}

static bool refers_to_share(const Search *search, int dir, const char *link)
{
    char target[PATH_MAX + 1] = "";
    bool has_path = readlinkat(dir, link, target, PATH_MAX) >= 0;
    if (!has_path && errno != ENAMETOOLONG)
        return !has_gone(errno);
    if (has_path && path_below(target, search->path))
        return true;
    /* A path that is too long to be read can be ruled out only by its mount. */
    return search->mount ? mount_id(dir, link) == search->mount : !has_path;
}

static bool any_refers_to_share(const Search *search, int proc_dir, const char *table)
{
    auto_fd folder = openat(proc_dir, table, O_PATH | O_CLOEXEC);
    g_autoptr(GPtrArray) links = folder < 0 ? nullptr : folder_names(folder);
    if (!links)
        return !has_gone(errno);
    FOR_EACH (const char, link, links)
        if (refers_to_share(search, folder, link))
            return true;
    return false;
}

static const char *find_use(const Search *search, int proc_dir)
{
    /* A zombie has no working directory, and holds nothing. */
    if (!mount_id(proc_dir, "cwd") && has_gone(errno))
        return nullptr;
    if (refers_to_share(search, proc_dir, "cwd"))
        return "working directory";
    /* The kernel hides the descriptors of a process that has made itself non-dumpable, as ssh-agent does. */
    if (faccessat(proc_dir, "fd", R_OK, AT_EACCESS) < 0 && !has_gone(errno))
        return "which hides its open files";
    if (any_refers_to_share(search, proc_dir, "fd"))
        return "open file";
    if (any_refers_to_share(search, proc_dir, "map_files"))
        return "mapped file";
    return search->everyone ? "" : nullptr;
}

static void check_process(int pid, int proc_dir, gpointer data)
{
    Search *search = data;
    const char *use = find_use(search, proc_dir);
    if (!use)
        return;
    /* If it survives this, the next search finds it again. */
    if (search->kill)
        (void)pidfd_send_signal(proc_dir, SIGKILL, nullptr, 0);
    if (search->count++ >= MAX_NAMED_HOLDERS)
        return;
    g_autofree char *file = g_strdup_printf("/proc/%d/comm", pid);
    g_autofree char *name = nullptr;
    bool has_name = g_file_get_contents(file, &name, nullptr, nullptr);
    g_string_append_printf(search->names, "%s%s (pid %d, %s)", search->names->len ? ", " : "",
                           has_name ? g_strchomp(name) : "?", pid, use);
}

static bool clear_holders(Search *search, GError **error)
{
    g_autoptr(GString) names = g_string_new(nullptr);
    search->names = names;
    for (gint64 deadline = g_get_monotonic_time() + KILL_DEADLINE_US;; g_usleep(2000)) {
        search->count = 0;
        g_string_truncate(names, 0);
        if (!processes_foreach(check_process, search))
            return fail_errno(error, "cannot tell which processes hold %s", search->path);
        if (search->count == 0)
            return true;
        if (!search->kill || g_get_monotonic_time() > deadline)
            return fail(error, BERTH_ERROR_BUSY, "%s is held by %s%s%s", search->path, names->str,
                        search->count > MAX_NAMED_HOLDERS ? " and others" : "",
                        search->kill ? ", which will not end; stop the workspace" : "; --force ends them");
    }
}

/*
 * A search of /proc misses a descriptor that is in flight in a socket, or changes hands during the search.
 * The kernel's own count of writers does not, and once the mount is read-only no holder can write again.
 */
static bool forbid_writes(int share, Search *search, GError **error)
{
    struct mount_attr read_only = {.attr_set = MOUNT_ATTR_RDONLY};
    for (int tries = 0;; tries++) {
        if (mount_setattr(share, "", AT_EMPTY_PATH | AT_RECURSIVE, &read_only, sizeof read_only) == 0)
            break;
        if (errno != EBUSY || !search->kill || tries == MAX_TRIES)
            return fail(error, BERTH_ERROR_BUSY,
                        "a file in %s is still open for writing; --force ends every process that may hold it",
                        search->path);
        /* A process that was just killed closes its files a moment after it has left /proc's tables. */
        g_usleep(5000);
        search->everyone = tries >= TRIES_BEFORE_KILLING_ALL;
        if (!clear_holders(search, error))
            return false;
    }
    search->everyone = false;
    return true;
}

/* Gives the mount at `path` and its id, or -1 and 0 where there is none. Sets errno. */
static bool open_mount(const char *path, int *share, guint64 *id)
{
    /* Only with O_DIRECTORY does a guest step onto the submount that virtiofs makes for a folder. */
    auto_fd fd = open_no_links(AT_FDCWD, path, O_PATH | O_DIRECTORY);
    if (fd < 0)
        fd = open_no_links(AT_FDCWD, path, O_PATH);
    if (fd < 0)
        return errno == ENOENT || errno == ENOTDIR || errno == ELOOP;
    struct statx status;
    if (statx(fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_MNT_ID, &status) < 0)
        return false;
    if (status.stx_attributes & STATX_ATTR_MOUNT_ROOT) {
        *share = g_steal_fd(&fd);
        *id = status.stx_mnt_id;
    }
    return true;
}

bool release_share(Root *root, const char *path, bool force, GError **error)
{
    auto_fd share = -1;
    Search search = {.path = path, .kill = force};
    if (!open_mount(path, &share, &search.mount))
        return fail_errno(error, "cannot reach the share %s", path);
    if (!clear_holders(&search, error))
        return false;
    if (share >= 0 && !forbid_writes(share, &search, error))
        return false;
    if (!root_unmount(root, path, error))
        return false;
    /* Whoever entered between the search and the detaching. */
    search.kill = true;
    return clear_holders(&search, error);
}
