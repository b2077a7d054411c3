#include "view/caller-paths.h"

#include "view/caller.h"

#include <linux/magic.h>
#include <sys/statfs.h>

static constexpr int MAX_LINKS = 40;
static constexpr ino_t PROC_TOP_INODE = 1;
#define DELETED_MARK " (deleted)"

struct Lookup {
    pid_t thread;
    int root; /* opened when it is needed */
    int links_left;

    int start;    /* where the path began, or where a link last made it jump to */
    GString *way; /* from there to `folder`, with no link in it */
    int folder;
    char *name;

    /* The "fd" folder that /proc/self or /proc/thread-self has led to, and the thread that it shows. */
    int own_fds;
    pid_t own_fds_thread;
};

void lookup_free(Lookup *lookup)
{
    close_fd(&lookup->root);
    close_fd(&lookup->start);
    close_fd(&lookup->folder);
    close_fd(&lookup->own_fds);
    g_string_free(lookup->way, true);
    g_free(lookup->name);
    g_free(lookup);
}

int lookup_folder(const Lookup *lookup)
{
    return lookup->folder < 0 ? lookup->start : lookup->folder;
}

const char *lookup_name(const Lookup *lookup)
{
    return lookup->name;
}

static void set_name(Lookup *lookup, const char *name)
{
    g_free(lookup->name);
    lookup->name = g_strdup(name);
}

/* These two take `fd`, and fail if it is -1. */

static bool jump(Lookup *lookup, int fd)
{
    close_fd(&lookup->start);
    close_fd(&lookup->folder);
    lookup->start = fd;
    g_string_truncate(lookup->way, 0);
    set_name(lookup, "");
    return fd >= 0;
}

static bool step(Lookup *lookup, int fd, const char *names)
{
    if (fd < 0)
        return false;
    close_fd(&lookup->folder);
    lookup->folder = fd;
    g_string_append_c(lookup->way, '/');
    g_string_append(lookup->way, names);
    return true;
}

static int open_root(const Lookup *lookup)
{
    return lookup->root < 0 ? caller_open_root(lookup->thread) : fcntl(lookup->root, F_DUPFD_CLOEXEC, 0);
}

static bool compare_places(int one, int other, bool *are_same)
{
    struct statx first, second;
    if (statx(one, "", AT_EMPTY_PATH, STATX_INO | STATX_MNT_ID, &first) < 0)
        return false;
    if (statx(other, "", AT_EMPTY_PATH, STATX_INO | STATX_MNT_ID, &second) < 0)
        return false;
    *are_same = first.stx_mnt_id == second.stx_mnt_id && first.stx_ino == second.stx_ino;
    return true;
}

static bool compare_with_root(Lookup *lookup, int folder, bool *is_root)
{
    if (lookup->root < 0)
        lookup->root = open_root(lookup);
    return lookup->root >= 0 && compare_places(lookup->root, folder, is_root);
}

static bool enter_parent(Lookup *lookup)
{
    bool is_root;
    if (!compare_with_root(lookup, lookup_folder(lookup), &is_root))
        return false;
    return is_root || step(lookup, openat(lookup_folder(lookup), "..", O_PATH | O_CLOEXEC), "..");
}

static bool enter(Lookup *lookup, const char *name)
{
    set_name(lookup, name);
    for (bool was_link = true; was_link;)
        if (!lookup_follow_link(lookup, &was_link))
            return false;
    if (!*lookup->name)
        return true;
    if (g_str_equal(lookup->name, ".."))
        return enter_parent(lookup);
    int inner = openat(lookup_folder(lookup), lookup->name, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    return step(lookup, inner, lookup->name);
}

/*
 * One call opens a path that has no links and stays below its start. Any other is walked name by name,
 * because its links and ".." must be read against the caller's root.
 */
static bool enter_all(Lookup *lookup, const char *path)
{
    if (step(lookup, open_no_links(lookup_folder(lookup), path, O_PATH | O_DIRECTORY), path))
        return true;
    if (errno != ELOOP && errno != EXDEV && errno != EAGAIN)
        return false;
    g_auto(GStrv) names = g_strsplit(path, "/", -1);
    for (char **name = names; *name; name++)
        if (!enter(lookup, *name))
            return false;
    return true;
}

static bool go_to_last_name(Lookup *lookup, const char *path)
{
    if (*path == '/' && !jump(lookup, open_root(lookup)))
        return false;
    g_autofree char *folders = g_strdup(path + strspn(path, "/"));
    for (gsize length = strlen(folders); length > 0 && folders[length - 1] == '/'; length--)
        folders[length - 1] = '\0';
    char *slash = strrchr(folders, '/');
    if (!slash) {
        set_name(lookup, *path && !*folders ? "." : folders);
        return true;
    }
    *slash = '\0';
    if (!enter_all(lookup, folders))
        return false;
    set_name(lookup, slash + 1);
    return true;
}

typedef enum : guint8 {
    OUTSIDE_PROC,
    AT_TOP_OF_PROC,
    INSIDE_PROC,
} ProcPlace;

static bool find_proc_place(int folder, ProcPlace *place)
{
    struct statfs file_system;
    struct stat status;
    if (fstatfs(folder, &file_system) < 0 || fstat(folder, &status) < 0)
        return false;
    if (file_system.f_type != PROC_SUPER_MAGIC)
        *place = OUTSIDE_PROC;
    else
        *place = status.st_ino == PROC_TOP_INODE ? AT_TOP_OF_PROC : INSIDE_PROC;
    return true;
}

static bool means_caller(const char *name)
{
    return g_str_equal(name, "self") || g_str_equal(name, "thread-self");
}

/* These two links read differently for each thread. "self" is its process, whose state is the first thread's.
 */
static bool follow_to_caller(Lookup *lookup)
{
    CallerIds outside, inside;
    if (!caller_find_ids(lookup->thread, lookup_folder(lookup), &outside, &inside))
        return false;
    bool is_process = g_str_equal(lookup->name, "self");
    g_autofree char *target = is_process ? g_strdup_printf("%d", inside.process)
                                         : g_strdup_printf("%d/task/%d", inside.process, inside.thread);
    g_autofree char *fds = path_join(target, "fd");
    close_fd(&lookup->own_fds);
    lookup->own_fds = openat(lookup_folder(lookup), fds, O_PATH | O_CLOEXEC);
    lookup->own_fds_thread = is_process ? outside.process : outside.thread;
    return go_to_last_name(lookup, target);
}

/* Such a link leads to a file itself, whatever its text says. */
static bool follow_magic_link(Lookup *lookup)
{
    bool is_own = false;
    guint64 fd;
    if (lookup->own_fds >= 0 && !compare_places(lookup->own_fds, lookup_folder(lookup), &is_own))
        return false;
    /* A thread may always use its own descriptors, also where /proc keeps the keeper from them. */
    if (is_own && g_ascii_string_to_unsigned(lookup->name, 10, 0, INT_MAX, &fd, nullptr))
        return jump(lookup, caller_open_fd(lookup->own_fds_thread, (int)fd));
    return jump(lookup, openat(lookup_folder(lookup), lookup->name, O_PATH | O_CLOEXEC));
}

bool lookup_follow_link(Lookup *lookup, bool *was_link)
{
    *was_link = false;
    if (!*lookup->name)
        return true;
    char target[PATH_MAX];
    ssize_t length = readlinkat(lookup_folder(lookup), lookup->name, target, sizeof target - 1);
    int failure = length < 0 ? errno : 0;
    bool is_no_link = failure == EINVAL || failure == ENOENT;
    if (is_no_link && !means_caller(lookup->name))
        return true;
    ProcPlace place;
    if (!find_proc_place(lookup_folder(lookup), &place))
        return false;
    bool leads_to_caller = place == AT_TOP_OF_PROC && means_caller(lookup->name);
    if (is_no_link && !leads_to_caller)
        return true;

    *was_link = true;
    if (--lookup->links_left < 0) {
        errno = ELOOP;
        return false;
    }
    if (leads_to_caller)
        return follow_to_caller(lookup);
    if (place == INSIDE_PROC)
        return follow_magic_link(lookup);
    if (failure) {
        errno = failure;
        return false;
    }
    target[length] = '\0';
    return go_to_last_name(lookup, target);
}

Lookup *lookup_new(pid_t thread, const CallerPath *path)
{
    g_autoptr(Lookup) lookup = g_new(Lookup, 1);
    *lookup = (Lookup){
        .thread = thread,
        .root = -1,
        .links_left = MAX_LINKS,
        .start = -1,
        .way = g_string_new(nullptr),
        .folder = -1,
        .own_fds = -1,
    };
    if ((*path->text != '/' || path->dir_is_root) && !jump(lookup, caller_open_fd(thread, path->dir)))
        return nullptr;
    if (path->dir_is_root) {
        lookup->root = fcntl(lookup->start, F_DUPFD_CLOEXEC, 0);
        if (lookup->root < 0)
            return nullptr;
    }
    return go_to_last_name(lookup, path->text) ? g_steal_pointer(&lookup) : nullptr;
}

char *lookup_location(Lookup *lookup)
{
    char link[32];
    g_snprintf(link, sizeof link, "/proc/self/fd/%d", lookup->start);
    g_autofree char *start = g_file_read_link(link, nullptr);
    if (!start)
        return nullptr;
    /* A file that the host has just replaced keeps its place. */
    if (g_str_has_suffix(start, DELETED_MARK) && !*lookup->name)
        start[strlen(start) - strlen(DELETED_MARK)] = '\0';
    /* The kernel says the same of a file that is no longer below the top of its mount. */
    bool is_root;
    if (g_str_equal(start, "/") && (!compare_with_root(lookup, lookup->start, &is_root) || !is_root))
        return nullptr;
    g_autofree char *path = g_build_filename(start, lookup->way->str, lookup->name, nullptr);
    return g_canonicalize_filename(path, "/");
}
