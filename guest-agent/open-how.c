#include "guest-agent/open-how.h"

#include "base/watch.h"
#include "seccomp/filters.h"
#include "wire/protocol.h"

#include <poll.h>
#include <sys/ioctl.h>
#include <sys/uio.h>

static int listener = -1;

/* 0, or an errno. ENOSYS sends a caller whose memory is closed to others on to openat(). */
static int judge(const struct seccomp_notif *notice)
{
    struct open_how how;
    struct iovec local = {&how, sizeof how};
    struct iovec remote = {GSIZE_TO_POINTER(seccomp_argument(notice, 2)), sizeof how};
    if (process_vm_readv((pid_t)notice->pid, &local, 1, &remote, 1, 0) != sizeof how)
        return errno == EFAULT ? EFAULT : ENOSYS;
    return open_how_sets_uid(&how) ? EPERM : 0;
}

static void on_call(gpointer unused)
{
    struct seccomp_notif notice = {};
    /* Receiving blocks when the caller has been killed meanwhile. */
    struct pollfd state = {listener, POLLIN, 0};
    if (poll(&state, 1, 0) <= 0 || ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, &notice) < 0)
        return;
    int error = judge(&notice);
    struct seccomp_notif_resp response = {
        .id = notice.id,
        .error = -error,
        .flags = error ? 0 : SECCOMP_USER_NOTIF_FLAG_CONTINUE,
    };
    /* It fails only when the caller has gone. */
    (void)ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND, &response);
}

bool open_how_listen(void)
{
    if (g_getenv(GUARDED_VARIABLE))
        return true;
    listener = filter_install_with_listener(&open_how_filter);
    if (listener < 0)
        return errno == EBUSY && filter_install(&open_how_filter, 0) == 0;
    watch_new(listener, G_IO_IN, on_call, nullptr);
    return true;
}
