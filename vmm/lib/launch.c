/*
 * Finds a keeper for a workspace: the one that is running, else a spare whose VM has booted already, else a
 * new one. The workspace's lock decides between callers that try at once.
 */
#include "lib/private.h"

#include "gate/spares.h"
#include "util/places.h"

#include <spawn.h>
#include <sys/timerfd.h>
#include <sys/wait.h>

static constexpr gint64 BUSY_DEADLINE_US = (gint64)30 * G_USEC_PER_SEC;
static constexpr gulong BUSY_PAUSE_US = 10'000;
static constexpr time_t CLAIM_DEADLINE_S = 1;

OpenRequest *open_request_new(OpenMode mode, const char *name, const Spec *spec)
{
    OpenRequest *request = record_new(&open_request_type);
    request->mode = mode;
    request->name = g_strdup(name);
    g_ptr_array_add(request->spec, spec ? record_copy(spec) : record_new(&spec_type));
    return request;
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
    int log = debug_relay_socket();
    sigset_t all, none;
    sigfillset(&all);
    sigemptyset(&none);
    posix_spawn_file_actions_init(&actions);
    /* In this order, since `log` may have the number of INHERITED_FD, and `fd` that of a standard stream. */
    if (log >= 0)
        posix_spawn_file_actions_adddup2(&actions, log, STDERR_FILENO);
    posix_spawn_file_actions_adddup2(&actions, fd, INHERITED_FD);
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDWR, 0);
    posix_spawn_file_actions_adddup2(&actions, STDIN_FILENO, STDOUT_FILENO);
    if (log < 0)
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

static Channel *start_keeper(GError **error)
{
    int ends[2];
    if (!make_socket_pair(ends, error))
        return nullptr;
    g_autoptr(Channel) channel = keeper_greet(ends[0]);
    auto_fd keeper_end = ends[1];
    g_autofree char *program = helper_path("berth-keeper");
    pid_t pid;
    errno = spawn_detached(program, keeper_end, &pid);
    if (errno) {
        set_errno_error(error, "cannot run %s (reinstall berth)", program);
        return nullptr;
    }
    g_debug("started %s as process %d", program, pid);
    /* A thread needs neither the caller's SIGCHLD nor its main loop. Without it, a zombie is all that is
     * left. */
    (void)start_background_thread("berth reaper", reap, GINT_TO_POINTER(pid), nullptr);
    return g_steal_pointer(&channel);
}

/* A spare that refuses, is silent or has gone is no failure: a new keeper does the job. */
static bool spare_accepts(Channel *channel, GCancellable *cancellable)
{
    auto_fd timer = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK);
    if (timer < 0 ||
        timerfd_settime(timer, 0, &(struct itimerspec){.it_value.tv_sec = CLAIM_DEADLINE_S}, nullptr) < 0)
        return false;
    for (guint64 expirations; read(timer, &expirations, sizeof expirations) < 0;) {
        g_auto(Message) answer = {};
        g_autoptr(GError) lost = nullptr;
        if (!channel_flush(channel, nullptr))
            return false;
        if (keeper_next(channel, &answer, &lost))
            return answer.type == MSG_DONE;
        if (lost || !keeper_poll(channel, true, timer, cancellable, nullptr))
            return false;
    }
    return false;
}

static Channel *claim_spare(const OpenRequest *request, GVariant *packed, GCancellable *cancellable)
{
    const Spec *spec = request->spec->pdata[0];
    if (request->cold || request->mode == OPEN_STOPPED || !backend_may_take_spare(spec->backend))
        return nullptr;
    for (guint number = 1; number <= MAX_SPARES && !g_cancellable_is_cancelled(cancellable); number++) {
        g_autofree char *name = g_strdup_printf(SPARE_NAME_FORMAT, number);
        g_autoptr(Store) store = store_open(name, nullptr);
        if (!store)
            continue;
        int fd = store_connect(store);
        if (fd < 0)
            continue;
        g_autoptr(Channel) channel = keeper_greet(fd);
        g_autofree char *surroundings = surroundings_digest();
        channel_queue(channel, MSG_CLAIM, 0, g_variant_new("(@a{sv}s)", packed, surroundings), nullptr, 0);
        bool accepted = spare_accepts(channel, cancellable);
        g_debug("%s %s", name, accepted ? "takes the workspace" : "does not take the workspace");
        if (accepted)
            return g_steal_pointer(&channel);
    }
    return nullptr;
}

Channel *keeper_spawn(const OpenRequest *request, GCancellable *cancellable, GError **error)
{
    if (!request)
        return start_keeper(error);
    g_autoptr(GVariant) packed = g_variant_ref_sink(record_pack(request));
    if (g_variant_get_size(packed) > FRAME_MAX_SIZE) {
        g_set_error(error, BERTH_ERROR, BERTH_ERROR_INVALID, TOO_LARGE_MESSAGE);
        return nullptr;
    }
    Channel *channel = claim_spare(request, packed, cancellable);
    if (channel)
        return channel;
    if (g_cancellable_set_error_if_cancelled(cancellable, error))
        return nullptr;
    channel = start_keeper(error);
    if (!channel)
        return nullptr;
    channel_queue(channel, MSG_OPEN, 0, packed, nullptr, 0);
    keeper_flush(channel);
    return channel;
}

typedef struct {
    OpenMode mode;
    const BerthOptions *asked;
    Watchdog *watchdog;
    bool started;
} Attempt;

static Channel *open_workspace(BerthWorkspace *workspace, const Attempt *attempt, GCancellable *cancellable,
                               GError **error)
{
    const BerthOptions *asked = attempt->asked;
    g_debug("workspace %s has no keeper, so it gets one", workspace->name);
    g_autoptr(OpenRequest) request =
        open_request_new(attempt->mode, workspace->name, asked ? asked->spec : nullptr);
    request->leased = asked && asked->launch.leased;
    g_autoptr(Channel) channel = keeper_spawn(request, cancellable, error);
    if (!channel || !keeper_await(workspace, channel, attempt->watchdog, cancellable, error))
        return nullptr;
    return g_steal_pointer(&channel);
}

/* BERTH_ERROR_BUSY while another process holds the workspace's lock and takes no connection. */
static Channel *try_to_connect(BerthWorkspace *workspace, const Store *store, Attempt *attempt,
                               GCancellable *cancellable, GError **error)
{
    if (g_cancellable_set_error_if_cancelled(cancellable, error))
        return nullptr;
    int fd = store_connect(store);
    if (fd >= 0) {
        g_debug("connected to the keeper of workspace %s", workspace->name);
        return keeper_greet(fd);
    }
    if (store_is_locked(store)) {
        g_set_error(error, BERTH_ERROR, BERTH_ERROR_BUSY,
                    "workspace '%s' is being started, stopped or changed; try again", workspace->name);
        return nullptr;
    }
    Channel *channel = open_workspace(workspace, attempt, cancellable, error);
    attempt->started = channel != nullptr;
    return channel;
}

static Channel *connect_when_free(BerthWorkspace *workspace, Attempt *attempt, GCancellable *cancellable,
                                  GError **error)
{
    g_autoptr(Store) store = store_open(workspace->name, error);
    if (!store)
        return nullptr;
    gint64 deadline = g_get_monotonic_time() + BUSY_DEADLINE_US;
    while (true) {
        g_autoptr(GError) failure = nullptr;
        Channel *channel = try_to_connect(workspace, store, attempt, cancellable, &failure);
        if (channel)
            return channel;
        if (!g_error_matches(failure, BERTH_ERROR, BERTH_ERROR_BUSY) || g_get_monotonic_time() > deadline) {
            g_propagate_error(error, g_steal_pointer(&failure));
            return nullptr;
        }
        g_usleep(BUSY_PAUSE_US);
    }
}

Channel *keeper_connect(BerthWorkspace *workspace, OpenMode mode, const BerthOptions *asked, bool *started,
                        GCancellable *cancellable, GError **error)
{
    Attempt attempt = {mode, asked};
    Channel *channel = connect_when_free(workspace, &attempt, cancellable, error);
    if (started)
        *started = attempt.started;
    return channel;
}

Channel *keeper_connect_for_command(BerthWorkspace *workspace, Watchdog *watchdog, GCancellable *cancellable,
                                    GError **error)
{
    return connect_when_free(workspace, &(Attempt){OPEN_START, .watchdog = watchdog}, cancellable, error);
}
