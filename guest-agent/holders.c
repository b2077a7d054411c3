/* Takes a share away from the processes that use it. */
#include "guest-agent/agent.h"

#include <signal.h>
#include <sys/pidfd.h>

#define KILL_DEADLINE_US ((gint64)5 * G_USEC_PER_SEC)
#define MAX_NAMED_HOLDERS 8

typedef struct {
    const char *path;
    guint64 mount; /* still identifies the share when it is detached; 0 when `path` is no mount */
    bool kill, everyone;
    guint count;
    GString *names;
} Search;

static bool refers_to_share(const Search *search, const char *link)
{
    g_autofree char *target = g_file_read_link(link, nullptr);
    return target &&
           (path_below(target, search->path) || (search->mount && mount_id(AT_FDCWD, link) == search->mount));
}

static bool any_refers_to_share(const Search *search, int pid, const char *table)
{
    g_autofree char *folder = g_strdup_printf("/proc/%d/%s", pid, table);
    g_autoptr(GDir) entries = g_dir_open(folder, 0, nullptr);
    for (const char *name; entries && (name = g_dir_read_name(entries));) {
        g_autofree char *link = path_join(folder, name);
        if (refers_to_share(search, link))
            return true;
    }
    return false;
}

static const char *find_use(const Search *search, int pid)
{
    g_autofree char *cwd = g_strdup_printf("/proc/%d/cwd", pid);
    if (refers_to_share(search, cwd))
        return "working directory";
    if (any_refers_to_share(search, pid, "fd"))
        return "open file";
    if (any_refers_to_share(search, pid, "map_files"))
        return "mapped file";
    /* A zombie has no working directory, and holds nothing. */
    return search->everyone && mount_id(AT_FDCWD, cwd) ? "" : nullptr;
}

static void check_process(int pid, int proc_dir, gpointer data)
{
    Search *search = data;
    const char *use = find_use(search, pid);
    if (!use)
        return;
    if (search->kill)
        pidfd_send_signal(proc_dir, SIGKILL, nullptr, 0);
    if (search->count++ >= MAX_NAMED_HOLDERS)
        return;
    g_autofree char *file = g_strdup_printf("/proc/%d/comm", pid);
    g_autofree char *name = nullptr;
    g_file_get_contents(file, &name, nullptr, nullptr);
    g_string_append_printf(search->names, "%s%s (pid %d, %s)", search->names->len ? ", " : "",
                           name ? g_strchomp(name) : "?", pid, use);
}

static bool clear_holders(Search *search, GError **error)
{
    g_autoptr(GString) names = g_string_new(nullptr);
    search->names = names;
    for (gint64 deadline = g_get_monotonic_time() + KILL_DEADLINE_US;; g_usleep(2000)) {
        search->count = 0;
        g_string_truncate(names, 0);
        processes_foreach(check_process, search);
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
    for (int tries = 0;
         mount_setattr(share, "", AT_EMPTY_PATH | AT_RECURSIVE, &read_only, sizeof read_only) < 0; tries++) {
        if (errno != EBUSY || !search->kill || tries == 100)
            return fail(error, BERTH_ERROR_BUSY,
                        "a file in %s is still open for writing; --force ends every process that may hold it",
                        search->path);
        /* A process that was just killed closes its files a moment after it has left /proc's tables. */
        g_usleep(5000);
        search->everyone = tries >= 40;
        if (!clear_holders(search, error))
            return false;
    }
    search->everyone = false;
    return true;
}

bool release_share(Root *root, const char *path, bool force, GError **error)
{
    auto_fd share = open_no_links(AT_FDCWD, path, O_PATH | O_DIRECTORY);
    if (share < 0)
        share = open_no_links(AT_FDCWD, path, O_PATH);
    Search search = {path, share >= 0 && is_mount_root(share) ? mount_id(share, "") : 0, .kill = force};
    if (!clear_holders(&search, error) || (search.mount && !forbid_writes(share, &search, error)))
        return false;
    root_unmount(root, path);
    /* Whoever entered between the search and the detaching. */
    search.kill = true;
    clear_holders(&search, nullptr);
    return true;
}
