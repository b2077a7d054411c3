#include "view/guard.h"

#include "base/watch.h"
#include "view/nodelete.h"
#include "view/special-files.h"
#include "wire/channel.h"

#include <poll.h>
#include <sys/ioctl.h>

/* Linux 6.6: the caller and the keeper hand one CPU back and forth, which halves the cost of a call. */
#define NOTIFY_SET_FLAGS SECCOMP_IOW(4, __u64)
static constexpr unsigned long NOTIFY_SYNC_WAKE_UP = 1;

struct Guard {
    Channel *handover; /* until the listener has come */
    int listener;
    Watch *watch; /* of the one or the other */
    Nodelete *nodelete;
    SpecialFiles *special_files;
};

static void note_special_files(Guard *guard, const Call *call)
{
    if (call->effect == CALL_RENAMES || call->effect == CALL_REMOVES)
        special_files_look(guard->special_files);
    if (call->effect != CALL_MAKES_NODE || !(S_ISSOCK(call->flags) || S_ISFIFO(call->flags)))
        return;
    g_auto(DirEntry) entry = {.dir = -1};
    if (call_find_entry(call, &call->target, &entry))
        special_files_expect(guard->special_files, entry.dir, entry.name, call->flags & S_IFMT);
}

/* Returns 0, or the errno that the call fails with. */
static int judge(Guard *guard, const struct seccomp_notif *notice)
{
    g_auto(Call) call = {};
    if (!call_read(notice, &call))
        return call.effect == CALL_REMOVES && nodelete_is_in_use(guard->nodelete) ? errno : 0;
    int refusal = nodelete_judge(guard->nodelete, &call);
    if (!refusal)
        note_special_files(guard, &call);
    return refusal;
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

bool guard_wait_for_listener(Guard *guard, GError **error)
{
    watch_clear(&guard->watch);
    g_autoptr(Channel) handover = g_steal_pointer(&guard->handover);
    g_auto(Message) answer = {};
    /* The level was optional, or else the view helper has ended, and its next answer says why. */
    if (!channel_receive(handover, &answer, -1, nullptr))
        return true;
    if (answer.type == MSG_ERROR) {
        g_propagate_error(error, error_from_body(answer.body));
        return false;
    }
    guard->listener = g_steal_fd(&answer.fds[0]);
    guard->watch = watch_new(guard->listener, G_IO_IN, on_call, guard);
    /* An older kernel is only slower. */
    (void)ioctl(guard->listener, NOTIFY_SET_FLAGS, NOTIFY_SYNC_WAKE_UP);
    return true;
}

/* A launch that has failed says so on its output too. */
static void on_handover(gpointer guard)
{
    if (!guard_wait_for_listener(guard, nullptr) || !guard_is_listening(guard))
        g_debug("the sandbox runs without a seccomp listener");
}

Guard *guard_new(int socket)
{
    Guard *guard = g_new(Guard, 1);
    *guard = (Guard){
        .handover = channel_new(socket, true),
        .listener = -1,
        .watch = watch_new(socket, G_IO_IN, on_handover, guard),
        .nodelete = nodelete_new(),
        .special_files = special_files_new(),
    };
    return guard;
}

void guard_remember_in(Guard *guard, const char *path)
{
    nodelete_remember_in(guard->nodelete, path);
}

void guard_free(Guard *guard)
{
    watch_clear(&guard->watch);
    g_clear_pointer(&guard->handover, channel_free);
    close_fd(&guard->listener);
    nodelete_free(guard->nodelete);
    special_files_free(guard->special_files);
    g_free(guard);
}

bool guard_set_shares(Guard *guard, const Spec *spec, GError **error)
{
    return nodelete_set_shares(guard->nodelete, spec, error);
}

bool guard_is_listening(const Guard *guard)
{
    return guard->listener >= 0;
}

bool guard_made_special_file(Guard *guard, const char *host_path)
{
    return special_files_is_own(guard->special_files, host_path);
}
