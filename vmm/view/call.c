#include "view/call.h"

#include "view/caller.h"

#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/un.h>

void call_clear(Call *call)
{
    g_clear_pointer(&call->target.text, g_free);
    g_clear_pointer(&call->source.text, g_free);
}

static bool read_path(const struct seccomp_notif *notice, PathArguments arguments, CallerPath *path)
{
    if (arguments.path == NO_ARGUMENT)
        return true;
    path->dir = arguments.dir == NO_ARGUMENT ? AT_FDCWD : (int)seccomp_argument(notice, arguments.dir);
    path->text = caller_read_path((pid_t)notice->pid, seccomp_argument(notice, arguments.path));
    return path->text != nullptr;
}

static bool read_socket_address(guint64 pointer, guint32 length, Call *call)
{
    struct sockaddr_un address = {};
    if (!caller_read_memory(call->thread, pointer, &address, MIN(length, sizeof address)))
        return false;
    if (address.sun_family != AF_UNIX || !*address.sun_path) {
        call->effect = CALL_NAMES_NO_FILE;
        return true;
    }
    call->flags = S_IFSOCK;
    call->target = (CallerPath){AT_FDCWD, g_strndup(address.sun_path, sizeof address.sun_path)};
    return true;
}

static bool read_socketcall(guint64 pointer, Call *call)
{
    guint32 arguments[3];
    if (!caller_read_memory(call->thread, pointer, arguments, sizeof arguments))
        return false;
    return read_socket_address(arguments[1], arguments[2], call);
}

static bool read_open_how(guint64 pointer, Call *call)
{
    struct open_how how;
    call->may_set_uid = true;
    if (!caller_read_memory(call->thread, pointer, &how, sizeof how))
        return false;
    call->flags = how.flags;
    call->may_set_uid = open_how_sets_uid(&how);
    call->target.dir_is_root = how.resolve & RESOLVE_IN_ROOT;
    return true;
}

bool call_read(const struct seccomp_notif *notice, Call *call)
{
    const GuardedCall *kind = guarded_calls;
    while (kind->arch && (kind->arch != notice->data.arch || kind->number != notice->data.nr))
        kind++;
    *call = (Call){.thread = (pid_t)notice->pid, .effect = kind->effect};
    if (!kind->arch) {
        errno = ENOSYS;
        return false;
    }
    if (kind->form == FORM_BIND)
        return read_socket_address(seccomp_argument(notice, 1), (guint32)seccomp_argument(notice, 2), call);
    if (kind->form == FORM_SOCKETCALL)
        return read_socketcall(seccomp_argument(notice, 1), call);
    if (kind->form == FORM_OPEN_HOW && !read_open_how(seccomp_argument(notice, kind->flags), call))
        return false;
    if (kind->form == FORM_CREAT)
        call->flags = O_CREAT | O_WRONLY | O_TRUNC;
    if (kind->form == FORM_PLAIN && kind->flags != NO_ARGUMENT)
        call->flags = (guint32)seccomp_argument(notice, kind->flags);
    if (call->effect == CALL_OPENS && call->flags & O_PATH)
        call->flags &= O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC; /* the kernel ignores the rest */
    return read_path(notice, kind->target, &call->target) && read_path(notice, kind->source, &call->source);
}

bool call_makes_name(const Call *call)
{
    if (call->effect == CALL_OPENS)
        return call->flags & O_CREAT;
    return call->effect != CALL_NAMES_NO_FILE && call->effect != CALL_TRUNCATES &&
           call->effect != CALL_REMOVES;
}

/* The descriptor's number in the caller, or a negative errno. */
static int give_file(int listener, guint64 id, const Call *call, int file)
{
    struct seccomp_notif_addfd gift = {
        .id = id, .srcfd = (guint32)file, .newfd_flags = call->flags & O_CLOEXEC};
    int number = ioctl(listener, SECCOMP_IOCTL_NOTIF_ADDFD, &gift);
    return number < 0 ? -errno : number;
}

void call_answer(int listener, guint64 id, const Call *call, Answer answer)
{
    auto_fd file = answer.file;
    int result = file < 0 ? -answer.error : give_file(listener, id, call, file);
    struct seccomp_notif_resp response = {
        .id = id,
        .val = MAX(result, 0),
        .error = MIN(result, 0),
        .flags = answer_continues(answer) ? SECCOMP_USER_NOTIF_FLAG_CONTINUE : 0,
    };
    /* It fails only when the caller has been killed meanwhile, and then the call is not made. */
    (void)ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND, &response);
}
