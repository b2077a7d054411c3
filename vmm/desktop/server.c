/* The server's life: it listens, lets peers in, and runs the main loop until a signal or its parent's end. */
#include "desktop/desktop.h"

#include "base/listener.h"
#include "base/watch.h"
#include "console/print.h"
#include "desktop/connection.h"
#include "desktop/methods.h"
#include "desktop/peer.h"
#include "desktop/process.h"
#include "desktop/socket-file.h"

#include <malloc.h>
#include <signal.h>
#include <sys/pidfd.h>

#define APP_SOCKET "claude-cowork-vm.sock"

void server_log(const char *subject, const char *text)
{
    g_autofree char *line = g_strconcat(subject, ": ", text, nullptr);
    print_notice(nullptr, BERTH_NOTICE_INFO, line, nullptr);
}

/* Takes `fd`. */
[[nodiscard]] static bool admit(Server *server, int fd, GError **error)
{
    auto_fd owned = fd;
    struct ucred peer;
    socklen_t size = sizeof peer;
    if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) < 0)
        return fail_errno(error, "cannot learn who the peer is");
    if (!peer_check("/proc", &peer, error))
        return false;
    return connections_add(server->connections, g_steal_fd(&owned), error);
}

static void on_accepted(int fd, gpointer server)
{
    g_autoptr(GError) error = nullptr;
    if (!admit(server, fd, &error))
        server_log("refused a connection", error->message);
}

static void on_congestion(bool congested, gpointer data)
{
    const Server *server = data;
    processes_pause_output(server->processes, congested);
}

[[nodiscard]] static bool server_init(Server *server, BerthOptions *options, GError **error)
{
    static const ConnectionHandlers handlers = {methods_serve, on_congestion};
    if (!berth_options_set(options, "no-default-share", nullptr, error))
        return false;
    /* The keepers of the sessions then stop by themselves when this process ends, however it does. */
    if (!berth_options_set(options, "leased", nullptr, error))
        return false;
    server->options = g_object_ref(options);
    server->sessions = g_hash_table_new(g_str_hash, g_str_equal);
    server->stopping = g_cancellable_new();
    server->connections = connections_new(&handlers, server);
    server->processes = processes_new(server->connections);
    server->pool = g_thread_pool_new(methods_work, nullptr, -1, false, error);
    return server->pool != nullptr;
}

/*
 * A queue of output events grows by megabytes and empties again, many times a second. By default malloc gives
 * that memory back each time, and faulting it in again costs about a tenth of the server's time.
 */
static void keep_freed_memory(void)
{
    /* A failure costs only speed. */
    (void)mallopt(M_MMAP_THRESHOLD, 1024 * 1024);
    (void)mallopt(M_TRIM_THRESHOLD, 32 * 1024 * 1024);
}

static char *socket_path(const char *given, GError **error)
{
    if (given)
        return g_strdup(given);
    const char *runtime = g_getenv("XDG_RUNTIME_DIR");
    if (runtime && *runtime == '/')
        return path_join(runtime, APP_SOCKET);
    g_set_error(error, BERTH_ERROR, BERTH_ERROR_INVALID,
                "XDG_RUNTIME_DIR is not set; name the socket with --socket");
    return nullptr;
}

/* `fd` becomes readable when the parent ends. */
[[nodiscard]] static bool open_parent(int *fd, bool *has_gone, GError **error)
{
    pid_t parent = getppid();
    *fd = pidfd_open(parent, 0);
    *has_gone = getppid() != parent;
    if (*fd < 0 && !*has_gone)
        return fail_errno(error, "cannot watch the parent process, as --with-parent asks");
    return true;
}

static void set_true(gpointer flag)
{
    *(bool *)flag = true;
}

/* `parent` may be -1. */
static void run_main_loop(int signals, int parent)
{
    bool leaving = false;
    Watch *signal_watch = watch_new(signals, G_IO_IN, set_true, &leaving);
    Watch *parent_watch = parent >= 0 ? watch_new(parent, G_IO_IN, set_true, &leaving) : nullptr;
    while (!leaving)
        g_main_context_iteration(nullptr, true);
    watch_clear(&signal_watch);
    watch_clear(&parent_watch);
}

bool desktop_serve(const char *socket, BerthOptions *options, bool with_parent, GError **error)
{
    /* Static, because threads may still use it while the process exits. */
    static Server server;
    auto_fd parent = -1;
    bool parent_has_gone = false;
    if (with_parent && !open_parent(&parent, &parent_has_gone, error))
        return false;
    if (parent_has_gone)
        return true;
    auto_fd signals = signals_open((int[]){SIGTERM, SIGINT, SIGHUP, 0});
    if (signals < 0)
        return fail_errno(error, "cannot watch for signals");
    if (signal(SIGPIPE, SIG_IGN) == SIG_ERR)
        return fail_errno(error, "cannot ignore SIGPIPE");
    /* Whatever the limit is afterwards, a call that runs out of descriptors reports it. */
    (void)raise_file_limit();
    keep_freed_memory();
    g_autofree char *path = socket_path(socket, error);
    if (!path)
        return false;
    if (!server_init(&server, options, error))
        return false;

    int listening;
    SocketFile *file = socket_file_claim(path, &listening, error);
    if (!file)
        return false;
    g_autoptr(Listener) listener = listener_new(listening, on_accepted, &server);
    g_debug("serving the desktop protocol on %s", path);
    run_main_loop(signals, parent);
    socket_file_free(file);
    return true;
}
