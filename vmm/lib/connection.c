/* Starting keepers, and talking to them. */
#include "lib/private.h"

#include "gate/spares.h"
#include "util/places.h"

#include <spawn.h>
#include <sys/timerfd.h>
#include <sys/wait.h>

#define BUSY_DEADLINE_US ((gint64)30 * G_USEC_PER_SEC)
#define BUSY_PAUSE_US 10000
#define CLAIM_DEADLINE_S 1

Channel *keeper_greet(int fd)
{
    Channel *channel = channel_new(fd, true);
    channel_queue(channel, MSG_HELLO, 0, g_variant_new_uint32(PROTOCOL_VERSION), nullptr, 0);
    return channel;
}

static gpointer reap(gpointer pid)
{
    TEMP_FAILURE_RETRY(waitpid(GPOINTER_TO_INT(pid), nullptr, 0));
    return nullptr;
}

/* In a session of its own, away from the caller's terminal, and holding none of its pipes or folders. */
static int spawn_detached(const char *program, int fd, pid_t *pid)
{
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    sigset_t all, none;
    sigfillset(&all);
    sigemptyset(&none);
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, fd, INHERITED_FD);
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDWR, 0);
    posix_spawn_file_actions_adddup2(&actions, STDIN_FILENO, STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, STDIN_FILENO, STDERR_FILENO);
    posix_spawn_file_actions_addchdir_np(&actions, "/");
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigdefault(&attributes, &all);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setflags(&attributes,
                             POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGDEF | POSIX_SPAWN_SETSIGMASK);
    int failure =
        posix_spawn(pid, program, &actions, &attributes, (char *[]){(char *)program, nullptr}, environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return failure;
}

static Channel *claim_spare(const OpenRequest *request, GVariant *packed)
{
    if (request->cold || request->mode == OPEN_STOPPED ||
        ((Spec *)request->spec->pdata[0])->backend == BACKEND_NAMESPACE)
        return nullptr;
    for (guint number = 1; number <= MAX_SPARES; number++) {
        g_autofree char *name = g_strdup_printf(SPARE_NAME_FORMAT, number);
        g_autoptr(Store) store = store_open(name, nullptr);
        int fd = store ? store_connect(store) : -1;
        if (fd < 0)
            continue;
        g_autoptr(Channel) channel = keeper_greet(fd);
        g_autofree char *surroundings = surroundings_digest();
        g_auto(Message) answer = {0};
        auto_fd deadline = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC);
        timerfd_settime(deadline, 0, &(struct itimerspec){.it_value.tv_sec = CLAIM_DEADLINE_S}, nullptr);
        if (channel_send(channel, MSG_CLAIM, g_variant_new("(@a{sv}s)", packed, surroundings), nullptr, 0,
                         nullptr) &&
            channel_receive(channel, &answer, deadline, nullptr) && answer.type == MSG_DONE)
            return g_steal_pointer(&channel);
    }
    return nullptr;
}

Channel *keeper_spawn(const OpenRequest *request, GError **error)
{
    g_autoptr(GVariant) packed = request ? g_variant_ref_sink(record_pack(request)) : nullptr;
    int ends[2];
    if (packed && g_variant_get_size(packed) > FRAME_MAX_SIZE) {
        g_set_error(error, BERTH_ERROR, BERTH_ERROR_INVALID, TOO_LARGE_MESSAGE);
        return nullptr;
    }
    Channel *spare = request ? claim_spare(request, packed) : nullptr;
    if (spare || !make_socket_pair(ends, error))
        return spare;
    g_autoptr(Channel) channel = keeper_greet(ends[0]);
    auto_fd keeper_end = ends[1];
    g_autofree char *program = helper_path("berth-keeper");
    pid_t pid;
    errno = spawn_detached(program, keeper_end, &pid);
    if (errno) {
        set_errno_error(error, "cannot run %s (reinstall berth)", program);
        return nullptr;
    }
    if (packed)
        channel_queue(channel, MSG_OPEN, 0, packed, nullptr, 0);
    channel_flush(channel, nullptr);
    /* A thread needs neither the caller's SIGCHLD nor its main loop. */
    GThread *reaper = g_thread_try_new("berth reaper", reap, GINT_TO_POINTER(pid), nullptr);
    g_clear_pointer(&reaper, g_thread_unref);
    return g_steal_pointer(&channel);
}

OpenRequest *open_request_new(OpenMode mode, const char *name, const Spec *spec)
{
    OpenRequest *request = record_new(&open_request_type);
    request->mode = mode;
    request->name = g_strdup(name);
    g_ptr_array_add(request->spec, spec ? record_copy(spec) : record_new(&spec_type));
    return request;
}

static bool receive(Channel *channel, Message *message, GCancellable *cancellable, GError **error)
{
    int cancel_fd = g_cancellable_get_fd(cancellable);
    bool received = channel_receive(channel, message, cancel_fd, nullptr);
    if (cancel_fd >= 0)
        g_cancellable_release_fd(cancellable);
    return received || (!g_cancellable_set_error_if_cancelled(cancellable, error) &&
                        fail(error, BERTH_ERROR_BROKEN, KEEPER_ENDED_MESSAGE));
}

bool keeper_relay_notice(BerthWorkspace *workspace, const Message *message)
{
    guint kind;
    const char *text;
    if (message->type != MSG_NOTICE)
        return false;
    g_variant_get(message->body, "(u&s)", &kind, &text);
    notify(workspace, kind, "%s", text);
    return true;
}

bool keeper_receive(BerthWorkspace *workspace, Channel *channel, Message *answer, GCancellable *cancellable,
                    GError **error)
{
    for (; receive(channel, answer, cancellable, error); message_clear(answer)) {
        if (answer->type == MSG_ERROR) {
            g_propagate_error(error, error_from_body(answer->body));
            return false;
        }
        if (!keeper_relay_notice(workspace, answer))
            return true;
    }
    return false;
}

/* A keeper that has refused to listen has said why, so it is the answer that counts, not a failed send. */
bool keeper_await(BerthWorkspace *workspace, Channel *channel, GCancellable *cancellable, GError **error)
{
    g_auto(Message) answer = {0};
    channel_drain(channel, nullptr);
    return keeper_receive(workspace, channel, &answer, cancellable, error);
}

bool keeper_call(BerthWorkspace *workspace, Channel *channel, MessageType type, GVariant *body,
                 GCancellable *cancellable, GError **error)
{
    channel_queue(channel, type, 0, body, nullptr, 0);
    return keeper_await(workspace, channel, cancellable, error);
}

Channel *keeper_connect(BerthWorkspace *workspace, OpenMode mode, const BerthOptions *asked, bool *started,
                        GCancellable *cancellable, GError **error)
{
    g_autoptr(Store) store = g_cancellable_set_error_if_cancelled(cancellable, error)
                                 ? nullptr
                                 : store_open(workspace->name, error);
    for (gint64 deadline = g_get_monotonic_time() + BUSY_DEADLINE_US; store; g_usleep(BUSY_PAUSE_US)) {
        int fd = store_connect(store);
        if (fd >= 0)
            return keeper_greet(fd);
        bool may_wait = g_get_monotonic_time() < deadline && !g_cancellable_is_cancelled(cancellable);
        if (may_wait && store_is_locked(store))
            continue;
        g_autoptr(GError) failure = nullptr;
        g_autoptr(OpenRequest) request =
            open_request_new(mode, workspace->name, asked ? asked->spec : nullptr);
        request->leased = asked && asked->leased;
        g_autoptr(Channel) channel = keeper_spawn(request, &failure);
        if (channel && keeper_await(workspace, channel, cancellable, &failure)) {
            if (started)
                *started = true;
            return g_steal_pointer(&channel);
        }
        if (!may_wait || !g_error_matches(failure, BERTH_ERROR, BERTH_ERROR_BUSY)) {
            g_propagate_error(error, g_steal_pointer(&failure));
            break;
        }
    }
    return nullptr;
}
