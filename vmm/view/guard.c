#include "view/guard.h"

#include "base/watch.h"
#include "seccomp/filters.h"
#include "view/made-names.h"

#include <poll.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <sys/un.h>

/* Linux 6.6: the caller and the keeper hand one CPU back and forth, which halves the cost of a call. */
#define NOTIFY_SET_FLAGS SECCOMP_IOW(4, __u64)
#define NOTIFY_SYNC_WAKE_UP 1UL

typedef struct {
    dev_t device;
    ino_t inode;
    bool nodelete;
} ShareRoot;

struct Guard {
    int listener;
    Watch *watch;
    GArray *roots; /* empty when no share is nodelete */
    MadeNames *made;
};

/* A name as the caller means it. */
typedef struct {
    int dir;
    char *name;
    bool guarded;
} Place;

static void place_clear(Place *place)
{
    close_fd(&place->dir);
    g_free(place->name);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Place, place_clear)

/* The nearest share above a folder decides. A folder that is shared twice gets the stricter mode. */
static bool is_guarded(const Guard *guard, int dir)
{
    struct stat here, below = {0};
    auto_fd upper = -1;
    for (int current = dir; fstat(current, &here) == 0 && !is_same_file(&here, &below); current = upper) {
        bool found = false, nodelete = false;
        for (guint i = 0; i < guard->roots->len; i++) {
            const ShareRoot *root = &g_array_index(guard->roots, ShareRoot, i);
            bool same = root->device == here.st_dev && root->inode == here.st_ino;
            found |= same;
            nodelete |= same && root->nodelete;
        }
        if (found)
            return nodelete;
        below = here;
        int parent = openat(current, "..", O_PATH | O_CLOEXEC);
        close_fd(&upper);
        upper = parent;
    }
    return false;
}

static bool read_argument(const struct seccomp_notif *call, int argument, void *buffer, gsize size)
{
    struct iovec local = {buffer, size};
    struct iovec remote = {GSIZE_TO_POINTER(call->data.args[argument]), size};
    return process_vm_readv((pid_t)call->pid, &local, 1, &remote, 1, 0) >= 0;
}

static char *read_path(const struct seccomp_notif *call, int argument, bool socket_address)
{
    char buffer[PATH_MAX + 1] = "";
    gsize skip = socket_address ? offsetof(struct sockaddr_un, sun_path) : 0;
    gsize size =
        socket_address ? MIN((guint32)call->data.args[argument + 1], sizeof(struct sockaddr_un)) : PATH_MAX;
    if (!read_argument(call, argument, buffer, size))
        return nullptr;
    sa_family_t family;
    memcpy(&family, buffer, sizeof family);
    return g_strdup(socket_address && family != AF_UNIX ? "" : buffer + skip);
}

static int open_of_caller(const struct seccomp_notif *call, const char *entry)
{
    g_autofree char *path = g_strdup_printf("/proc/%u/%s", call->pid, entry);
    return open(path, O_PATH | O_CLOEXEC);
}

/*
 * Resolves a folder as the caller would. The kernel does that only for a path without links that stays below
 * its start; any other is walked here, because links and ".." must be read against the caller's root, not
 * ours.
 */
static int resolve_folder(const struct seccomp_notif *call, int start, const char *path, int *links_left)
{
    g_autofree char *own_entry = nullptr;
    const char *below_self = path_below(path, "/proc/self");
    if (below_self || (below_self = path_below(path, "/dev/fd")))
        own_entry = g_strconcat(path[1] == 'd' ? "fd/" : "", below_self, nullptr);
    if (own_entry)
        return open_of_caller(call, own_entry);

    auto_fd dir = *path == '/' ? open_of_caller(call, "root") : fcntl(start, F_DUPFD_CLOEXEC, 0);
    int direct = open_no_links(dir, path + strspn(path, "/"), O_PATH | O_DIRECTORY);
    if (direct >= 0 || (errno != ELOOP && errno != EXDEV && errno != EAGAIN))
        return direct;
    g_auto(GStrv) names = g_strsplit(path, "/", -1);
    for (char **name = names; *name && dir >= 0; name++) {
        char target[PATH_MAX] = "";
        bool link = **name && readlinkat(dir, *name, target, sizeof target - 1) > 0;
        int next = link ? (--*links_left > 0 ? resolve_folder(call, dir, target, links_left) : -1)
                        : openat(dir, **name ? *name : ".", O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
        close_fd(&dir);
        dir = next;
    }
    return g_steal_fd(&dir);
}

/* False when the caller cannot be inspected. A path that leads nowhere is the kernel's to refuse. */
static bool locate(const Guard *guard, const struct seccomp_notif *call, PathArguments arguments,
                   bool socket_address, Place *place)
{
    g_autofree char *path = read_path(call, arguments.path, socket_address);
    if (!path)
        return errno == EFAULT;
    for (gsize length = strlen(path); length > 1 && path[length - 1] == '/'; length--)
        path[length - 1] = '\0';
    int dir_fd = arguments.dir == NO_ARGUMENT ? AT_FDCWD : (int)call->data.args[arguments.dir];
    g_autofree char *entry = dir_fd == AT_FDCWD ? g_strdup("cwd") : g_strdup_printf("fd/%d", dir_fd);
    auto_fd start = *path == '/' ? -1 : open_of_caller(call, entry);
    if (*path != '/' && start < 0)
        return errno == ENOENT;
    g_autofree char *folder = g_path_get_dirname(path);
    int links_left = 40;
    place->name = g_path_get_basename(path);
    place->dir = resolve_folder(call, start, folder, &links_left);
    place->guarded = place->dir >= 0 && is_guarded(guard, place->dir);
    return place->dir >= 0 || (errno != EMFILE && errno != ENOMEM);
}

static bool judge(Guard *guard, const struct seccomp_notif *call)
{
    const GuardedCall *kind = guarded_calls;
    while (kind->arch && (kind->arch != call->data.arch || kind->number != call->data.nr))
        kind++;
    /* What is left is the socketcall() of 32-bit programs, which removes nothing. */
    if (!kind->arch)
        return true;
    guint64 flags = 0;
    if (kind->effect == CALL_OPENS &&
        !(read_argument(call, kind->target.path + 1, &flags, sizeof flags) && flags & O_CREAT))
        return true;
    g_auto(Place) target = {.dir = -1};
    g_auto(Place) source = {.dir = -1};
    if (!locate(guard, call, kind->target, kind->socket_address, &target))
        return kind->effect != CALL_REMOVES;
    if (!target.guarded)
        return true;
    if (kind->effect == CALL_REMOVES)
        return made_names_remove(guard->made, target.dir, target.name);
    if (kind->effect != CALL_RENAMES)
        made_names_create(guard->made, target.dir, target.name);
    else if (locate(guard, call, kind->source, false, &source) && source.dir >= 0)
        made_names_rename(guard->made, source.dir, source.name, target.dir, target.name,
                          kind->rename_flags != NO_ARGUMENT &&
                              call->data.args[kind->rename_flags] & RENAME_EXCHANGE);
    return true;
}

/*
 * The kernel carries out what is allowed. A caller that changes its path after the verdict gains nothing that
 * truncating the file would not give it, whereas the keeper, acting for it, would not be held by the masks.
 */
static void on_call(gpointer data)
{
    Guard *guard = data;
    struct pollfd state = {guard->listener, POLLIN, 0};
    struct seccomp_notif call = {0};
    /* Receiving blocks when nothing waits, also after the last filtered process has gone. */
    if (poll(&state, 1, 0) > 0 && state.revents & POLLHUP)
        watch_set(guard->watch, 0);
    if (!(state.revents & POLLIN) || ioctl(guard->listener, SECCOMP_IOCTL_NOTIF_RECV, &call) < 0)
        return;
    struct seccomp_notif_resp verdict = {.id = call.id};
    if (guard->roots->len == 0 || judge(guard, &call))
        verdict.flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE;
    else
        verdict.error = -EPERM;
    ioctl(guard->listener, SECCOMP_IOCTL_NOTIF_SEND, &verdict);
}

Guard *guard_new(int listener)
{
    Guard *guard = g_new(Guard, 1);
    *guard = (Guard){listener, watch_new(listener, G_IO_IN, on_call, guard),
                     g_array_new(false, false, sizeof(ShareRoot)), made_names_new(nullptr)};
    ioctl(listener, NOTIFY_SET_FLAGS, NOTIFY_SYNC_WAKE_UP);
    return guard;
}

void guard_remember_in(Guard *guard, const char *path)
{
    made_names_free(guard->made);
    guard->made = made_names_new(path);
}

void guard_free(Guard *guard)
{
    watch_clear(&guard->watch);
    close_fd(&guard->listener);
    g_array_unref(guard->roots);
    made_names_free(guard->made);
    g_free(guard);
}

bool guard_set_shares(Guard *guard, const Spec *spec, GError **error)
{
    g_autoptr(GArray) roots = g_array_new(false, false, sizeof(ShareRoot));
    FOR_EACH (const Share, share, spec->shares) {
        struct stat status;
        if (stat(share->source, &status) == 0)
            g_array_append_vals(roots,
                                &(ShareRoot){status.st_dev, status.st_ino, share->mode == SHARE_NODELETE}, 1);
        else if (share->mode == SHARE_NODELETE)
            return fail_errno(error, "cannot guard %s ('berth umount' drops the share)", share->source);
    }
    g_array_set_size(guard->roots, 0);
    if (spec_has_mode(spec, SHARE_NODELETE))
        g_array_append_vals(guard->roots, roots->data, roots->len);
    return true;
}
