#include "view/guard.h"

#include "view/masked-calls.h"
#include "view/nodelete.h"
#include "view/special-files.h"
#include "wire/channel.h"

#include <poll.h>
#include <sys/ioctl.h>

/* Linux 6.6: the caller and the keeper hand one CPU back and forth, which halves the cost of a call. */
#define NOTIFY_SET_FLAGS SECCOMP_IOW(4, __u64)
static constexpr unsigned long NOTIFY_SYNC_WAKE_UP = 1;

struct Guard {
    GuardLevel level;
    Channel *handover; /* until the listener has come */
    int listener;
    bool gets_no_listener;
    Watch *watch; /* of the one or the other */
    Nodelete *nodelete;
    SpecialFiles *special_files;
    MaskedFiles *masked_files;

    bool is_on_file_server;
    bool has_commands; /* as callers, and not only berth's own programs or a file server */
    WatchFunc restore_masks;
    gpointer restore_masks_data;
    struct seccomp_notif notice; /* the call that is being judged, or that waits for the masks */
};

static void note_special_files(Guard *guard, const Call *call)
{
    if (call->effect == CALL_RENAMES || call->effect == CALL_REMOVES)
        special_files_look(guard->special_files);
    if (call->effect != CALL_MAKES_NODE || !(S_ISSOCK(call->flags) || S_ISFIFO(call->flags)))
        return;
    g_autoptr(Lookup) target = lookup_new(call->thread, &call->target);
    if (target)
        special_files_expect(guard->special_files, lookup_folder(target), lookup_name(target),
                             call->flags & S_IFMT);
}

/* A call that cannot be read could name any file. */
static Answer judge_unread(const Guard *guard, const Call *call, int error)
{
    /* The caller then tries openat(). */
    if (call->may_set_uid)
        return answer_error(error == EFAULT ? EFAULT : ENOSYS);
    bool may_delete = call->effect == CALL_REMOVES && nodelete_is_in_use(guard->nodelete);
    if (may_delete || masked_files_have(guard->masked_files, MASK_PROTECT))
        return answer_error(error);
    return ANSWER_CONTINUE;
}

/*
 * The kernel carries out what is allowed: the keeper, acting for the caller, would have its own rights in
 * /proc and on devices. So a second thread can change the path after the verdict. Against nodelete that gains
 * nothing over truncating the file. Against a mask it works only while that is gone, so no call goes on until
 * it is back.
 */
static Answer judge(Guard *guard, Call *call)
{
    if (!call_read(&guard->notice, call))
        return judge_unread(guard, call, errno);
    if (call->may_set_uid)
        return answer_error(EPERM);
    call->is_file_servers = guard->is_on_file_server;
    MaskKind kind;
    Answer answer = ANSWER_CONTINUE;
    if (masked_call_concerns(call, &kind) && masked_files_have(guard->masked_files, kind))
        answer = masked_call_judge(guard->masked_files, call);
    if (!answer_continues(answer))
        return answer;
    /* Even a call that names no file now. */
    if (guard->has_commands && masked_files_lost_mask(guard->masked_files, call->thread, kind))
        return (Answer){.file = -1, .lacks_mask = true};
    answer = nodelete_judge(guard->nodelete, call);
    if (answer_continues(answer))
        note_special_files(guard, call);
    return answer;
}

/* Nothing goes on without the masks, but a stand-in for a hidden file will do after one wait. */
static void answer_or_wait(Guard *guard, bool has_waited)
{
    g_auto(Call) call = {};
    Answer answer = judge(guard, &call);
    if (!answer.lacks_mask || (has_waited && !answer_continues(answer))) {
        call_answer(guard->listener, guard->notice.id, &call, answer);
        return;
    }
    close_fd(&answer.file);
    watch_set(guard->watch, 0);
    guard->restore_masks(guard->restore_masks_data);
}

void guard_resume(Guard *guard)
{
    watch_set(guard->watch, G_IO_IN);
    answer_or_wait(guard, true);
}

static void on_call(gpointer data)
{
    Guard *guard = data;
    /* Receiving blocks when nothing waits, also after the last filtered process has gone. */
    struct pollfd state = {guard->listener, POLLIN, 0};
    if (poll(&state, 1, 0) <= 0)
        return;
    if (state.revents & POLLHUP)
        watch_set(guard->watch, 0);
    guard->notice = (struct seccomp_notif){};
    if (state.revents & POLLIN && ioctl(guard->listener, SECCOMP_IOCTL_NOTIF_RECV, &guard->notice) == 0)
        answer_or_wait(guard, false);
}

static bool refuse_without_listener(const char *what, GError **error)
{
    return fail(error, BERTH_ERROR_UNAVAILABLE,
                "cannot %s: berth runs under another seccomp listener, as in WSL2's mirrored networking "
                "mode; run it outside of that",
                what);
}

bool guard_wait_for_listener(Guard *guard, GError **error)
{
    watch_clear(&guard->watch);
    g_autoptr(Channel) handover = g_steal_pointer(&guard->handover);
    g_auto(Message) answer = {};
    /* The view helper has ended, and its next answer says why. */
    if (!channel_receive(handover, &answer, -1, nullptr))
        return true;
    if (answer.type == MSG_ERROR) {
        g_propagate_error(error, error_from_body(answer.body));
        return false;
    }
    guard->gets_no_listener = answer.n_fds == 0;
    if (guard->gets_no_listener)
        return guard->level != GUARD_READS || refuse_without_listener("hide a single file", error);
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

void guard_serve_until_readable(Guard *guard, int fd)
{
    for (;;) {
        int own = guard->handover ? channel_fd(guard->handover) : guard->listener;
        struct pollfd states[] = {{fd, POLLIN, 0}, {own, POLLIN, 0}};
        if (poll(states, 2, -1) < 0 || states[0].revents || !(states[1].revents & POLLIN))
            return;
        if (guard->handover)
            on_handover(guard);
        else
            on_call(guard);
    }
}

Guard *guard_new(GuardLevel level, int socket, const char *shares_root)
{
    Guard *guard = g_new(Guard, 1);
    *guard = (Guard){
        .level = level,
        .is_on_file_server = *shares_root != '\0',
        .handover = channel_new(socket, true),
        .listener = -1,
        .watch = watch_new(socket, G_IO_IN, on_handover, guard),
        .nodelete = nodelete_new(),
        .special_files = special_files_new(),
        .masked_files = masked_files_new(shares_root),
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
    masked_files_free(guard->masked_files);
    g_free(guard);
}

bool guard_set_shares(Guard *guard, const Spec *spec, GError **error)
{
    if (guard->gets_no_listener && spec_has_mode(spec, SHARE_NODELETE))
        return refuse_without_listener("enforce nodelete", error);
    return nodelete_set_shares(guard->nodelete, spec, error);
}

void guard_set_masks(Guard *guard, const Layout *layout, const Spec *spec, WatchFunc restore, gpointer data)
{
    if (guard->level < GUARD_WRITES)
        return;
    masked_files_set(guard->masked_files, layout, spec->hidden);
    guard->restore_masks = restore;
    guard->restore_masks_data = data;
}

void guard_expect_commands(Guard *guard)
{
    guard->has_commands = true;
}

bool guard_is_listening(const Guard *guard)
{
    return guard->listener >= 0;
}

bool guard_made_special_file(Guard *guard, const char *host_path)
{
    return special_files_is_own(guard->special_files, host_path);
}
