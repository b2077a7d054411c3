#include "view/guard.h"

#include "base/watch.h"
#include "seccomp/filters.h"
#include "view/caller-paths.h"
#include "view/made-names.h"

#include <poll.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/un.h>

/* Linux 6.6: the caller and the keeper hand one CPU back and forth, which halves the cost of a call. */
#define NOTIFY_SET_FLAGS SECCOMP_IOW(4, __u64)
static constexpr unsigned long NOTIFY_SYNC_WAKE_UP = 1;

typedef struct {
    char *target;
    dev_t device;
    ino_t inode;
    bool nodelete;
} ShareRoot;

struct Guard {
    int listener;
    Watch *watch;
    GPtrArray *roots; /* empty when no share is nodelete */
    MadeNames *made;
};

static void share_root_free(gpointer data)
{
    ShareRoot *root = data;
    g_free(root->target);
    g_free(root);
}

/* A folder that is shared twice gets the stricter mode. */
static const ShareRoot *find_root(const GPtrArray *roots, dev_t device, ino_t inode)
{
    const ShareRoot *found = nullptr;
    FOR_EACH (const ShareRoot, root, roots)
        if (root->device == device && root->inode == inode && (!found || root->nodelete))
            found = root;
    return found;
}

/*
 * The nearest share above a folder decides. A folder whose way up is blocked counts as guarded, since a
 * command can block it with chmod.
 */
static bool is_guarded(const Guard *guard, int dir)
{
    struct stat below = {};
    auto_fd ancestor = -1;
    for (int current = dir;; current = ancestor) {
        struct stat here;
        if (fstat(current, &here) < 0)
            return true;
        const ShareRoot *root = find_root(guard->roots, here.st_dev, here.st_ino);
        if (root)
            return root->nodelete;
        /* The top is its own parent. */
        if (is_same_file(&here, &below))
            return false;
        below = here;
        int parent = openat(current, "..", O_PATH | O_CLOEXEC);
        if (parent < 0)
            return true;
        close_fd(&ancestor);
        ancestor = parent;
    }
}

static bool read_argument(const struct seccomp_notif *call, int argument, void *buffer, gsize size)
{
    return caller_read_memory((pid_t)call->pid, call->data.args[argument], buffer, size);
}

/* Returns NULL with errno set. */
static char *read_path(const struct seccomp_notif *call, int argument)
{
    char path[PATH_MAX + 1] = "";
    return read_argument(call, argument, path, PATH_MAX) ? g_strdup(path) : nullptr;
}

/* NULL also for an address that names no file. */
static char *read_socket_path(const struct seccomp_notif *call, int argument)
{
    struct sockaddr_un address = {};
    gsize size = MIN((guint32)call->data.args[argument + 1], sizeof address);
    if (!read_argument(call, argument, &address, size) || address.sun_family != AF_UNIX || !*address.sun_path)
        return nullptr;
    return g_strndup(address.sun_path, sizeof address.sun_path);
}

static bool find_entry(const struct seccomp_notif *call, PathArguments arguments, bool socket_address,
                       DirEntry *entry)
{
    g_autofree char *path =
        socket_address ? read_socket_path(call, arguments.path) : read_path(call, arguments.path);
    int dir_fd = arguments.dir == NO_ARGUMENT ? AT_FDCWD : (int)call->data.args[arguments.dir];
    return path && caller_find_entry((pid_t)call->pid, dir_fd, path, entry);
}

/*
 * Returns 0, or the errno that the call fails with. A path that the guard cannot follow is refused with the
 * guard's own error: the kernel would mostly give the same, and where it would not, the file might be the
 * user's.
 */
static int judge_removal(Guard *guard, const struct seccomp_notif *call, const GuardedCall *kind)
{
    g_auto(DirEntry) entry = {.dir = -1};
    errno = 0;
    if (!find_entry(call, kind->target, false, &entry))
        return errno ? errno : EPERM;
    if (!is_guarded(guard, entry.dir))
        return 0;
    return made_names_remove(guard->made, entry.dir, entry.name);
}

static bool opens_to_create(const struct seccomp_notif *call, const GuardedCall *kind)
{
    guint64 flags = 0;
    return read_argument(call, kind->target.path + 1, &flags, sizeof flags) && flags & O_CREAT;
}

/* A name that cannot be noted only stays the user's, so such a call is never refused. */
static void note_new_name(Guard *guard, const struct seccomp_notif *call, const GuardedCall *kind)
{
    if (kind->effect == CALL_OPENS && !opens_to_create(call, kind))
        return;
    g_auto(DirEntry) target = {.dir = -1};
    if (!find_entry(call, kind->target, kind->socket_address, &target) || !is_guarded(guard, target.dir))
        return;
    if (kind->effect != CALL_RENAMES) {
        made_names_create(guard->made, target.dir, target.name);
        return;
    }
    g_auto(DirEntry) source = {.dir = -1};
    if (!find_entry(call, kind->source, false, &source))
        return;
    bool exchange =
        kind->rename_flags != NO_ARGUMENT && call->data.args[kind->rename_flags] & RENAME_EXCHANGE;
    made_names_rename(guard->made, source.dir, source.name, target.dir, target.name, exchange);
}

/* Returns 0, or the errno that the call fails with. */
static int judge(Guard *guard, const struct seccomp_notif *call)
{
    if (guard->roots->len == 0)
        return 0;
    const GuardedCall *kind = guarded_calls;
    while (kind->arch && (kind->arch != call->data.arch || kind->number != call->data.nr))
        kind++;
    /* The filter reports one call that is not listed: the socketcall() of 32-bit programs, which removes
     * nothing.
     */
    if (!kind->arch)
        return 0;
    if (kind->effect == CALL_REMOVES)
        return judge_removal(guard, call, kind);
    note_new_name(guard, call, kind);
    return 0;
}

/*
 * The kernel carries out what is allowed. A caller that changes its path after the verdict gains nothing that
 * truncating the file would not give it, whereas the keeper, acting for it, would not be held by the masks.
 */
static void on_call(gpointer data)
{
    Guard *guard = data;
    /* Receiving blocks when nothing waits, also after the last filtered process has gone. */
    struct pollfd state = {guard->listener, POLLIN, 0};
    if (poll(&state, 1, 0) <= 0)
        return;
    if (state.revents & POLLHUP)
        watch_set(guard->watch, 0);
    struct seccomp_notif call = {};
    if (!(state.revents & POLLIN) || ioctl(guard->listener, SECCOMP_IOCTL_NOTIF_RECV, &call) < 0)
        return;
    int refusal = judge(guard, &call);
    struct seccomp_notif_resp verdict = {
        .id = call.id,
        .error = -refusal,
        .flags = refusal ? 0 : SECCOMP_USER_NOTIF_FLAG_CONTINUE,
    };
    /* It fails only when the caller has been killed meanwhile, and then the call is not made. */
    (void)ioctl(guard->listener, SECCOMP_IOCTL_NOTIF_SEND, &verdict);
}

Guard *guard_new(int listener)
{
    Guard *guard = g_new(Guard, 1);
    *guard = (Guard){
        .listener = listener,
        .watch = watch_new(listener, G_IO_IN, on_call, guard),
        .roots = g_ptr_array_new_with_free_func(share_root_free),
        .made = made_names_new(nullptr),
    };
    /* An older kernel is only slower. */
    (void)ioctl(listener, NOTIFY_SET_FLAGS, NOTIFY_SYNC_WAKE_UP);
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
    g_ptr_array_unref(guard->roots);
    made_names_free(guard->made);
    g_free(guard);
}

static void add_root(GPtrArray *roots, const Share *share, dev_t device, ino_t inode)
{
    ShareRoot *root = g_new(ShareRoot, 1);
    *root = (ShareRoot){g_strdup(share->target), device, inode, share->mode == SHARE_NODELETE};
    g_ptr_array_add(roots, root);
}

/* When the host puts another folder in a share's place, running commands still have the old one. */
static void keep_replaced_roots(const Guard *guard, const Spec *spec, GPtrArray *roots)
{
    FOR_EACH (const ShareRoot, old, guard->roots) {
        const Share *share = spec_find_share(spec, old->target);
        bool still_nodelete = old->nodelete && share && share->mode == SHARE_NODELETE;
        if (still_nodelete && !find_root(roots, old->device, old->inode))
            add_root(roots, share, old->device, old->inode);
    }
}

bool guard_set_shares(Guard *guard, const Spec *spec, GError **error)
{
    if (!spec_has_mode(spec, SHARE_NODELETE)) {
        g_ptr_array_set_size(guard->roots, 0);
        return true;
    }
    g_autoptr(GPtrArray) roots = g_ptr_array_new_with_free_func(share_root_free);
    FOR_EACH (const Share, share, spec->shares) {
        struct stat status;
        if (stat(share->source, &status) == 0)
            add_root(roots, share, status.st_dev, status.st_ino);
        else if (share->mode == SHARE_NODELETE)
            return fail_errno(error, "cannot guard %s ('berth umount' drops the share)", share->source);
    }
    keep_replaced_roots(guard, spec, roots);
    g_ptr_array_unref(guard->roots);
    guard->roots = g_steal_pointer(&roots);
    return true;
}
