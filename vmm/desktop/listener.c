/* The socket, and the server's life. */
#include "desktop/desktop.h"

#include "util/sockets.h"

#include <signal.h>
#include <sys/file.h>
#include <sys/pidfd.h>
#include <sys/socket.h>

#define APP_SOCKET "claude-cowork-vm.sock"
#define MAX_CONNECTIONS 256

typedef struct {
    Server *server;
    int folder, fd;
    char *name;
    struct stat identity;
} Listener;

static void listener_clear(Listener *listener)
{
    struct stat present;
    if (listener->fd >= 0 && fstatat(listener->folder, listener->name, &present, AT_SYMLINK_NOFOLLOW) == 0 &&
        is_same_file(&present, &listener->identity))
        unlinkat(listener->folder, listener->name, 0);
    close_fd(&listener->fd);
    close_fd(&listener->folder);
    g_free(listener->name);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Listener, listener_clear)

static bool claim(Listener *listener, const char *path, GError **error)
{
    struct stat status;
    if (fstatat(listener->folder, listener->name, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
        !S_ISSOCK(status.st_mode))
        return fail(error, BERTH_ERROR_EXISTS, "%s exists and is no socket; choose another --socket", path);
    auto_fd other = connect_in_folder(listener->folder, listener->name);
    if (other >= 0)
        return fail(error, BERTH_ERROR_BUSY,
                    "another server listens on %s; stop it, or choose another --socket", path);
    listener->fd =
        errno == ECONNREFUSED || errno == ENOENT ? listen_in_folder(listener->folder, listener->name) : -1;
    if (listener->fd < 0 || fstatat(listener->folder, listener->name, &listener->identity, 0) < 0)
        return fail_errno(error, "cannot listen on %s", path);
    set_nonblocking(listener->fd);
    return true;
}

static bool listen_at(Listener *listener, const char *socket, GError **error)
{
    const char *runtime = g_getenv("XDG_RUNTIME_DIR");
    if (!socket && (!runtime || *runtime != '/'))
        return fail(error, BERTH_ERROR_INVALID, "XDG_RUNTIME_DIR is not set; name the socket with --socket");
    g_autofree char *path = socket ? g_strdup(socket) : path_join(runtime, APP_SOCKET);
    g_autofree char *folder = g_path_get_dirname(path);
    listener->name = g_path_get_basename(path);
    listener->folder =
        g_mkdir_with_parents(folder, 0700) == 0 ? open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
    if (listener->folder < 0)
        return fail_errno(error, "cannot listen in %s", folder);
    /* Or two that start at once would each take the other's socket for stale. */
    flock(listener->folder, LOCK_EX);
    bool claimed = claim(listener, path, error);
    flock(listener->folder, LOCK_UN);
    return claimed;
}

/* A sandbox that was shared the socket's folder must not get to mount what it likes. */
static bool is_sandboxed(pid_t pid)
{
    g_autofree char *theirs = g_strdup_printf("/proc/%d/ns/user", pid);
    g_autofree char *status = g_strdup_printf("/proc/%d/status", pid);
    struct stat own, other;
    /* It is outside this server's own container, and so below none of its keepers. */
    if (pid == 0)
        return false;
    /* Commands are under a filter, in another user namespace. A peer that has gone may have been one. */
    return access(status, F_OK) < 0 || (read_counter(status, "Seccomp:") &&
                                        (stat(theirs, &other) < 0 || stat("/proc/self/ns/user", &own) < 0 ||
                                         !is_same_file(&own, &other)));
}

static void on_connection(gpointer data)
{
    const Listener *listener = data;
    auto_fd fd = accept4(listener->fd, nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK);
    struct ucred peer;
    socklen_t size = sizeof peer;
    if (fd >= 0 && getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 && peer.uid == geteuid() &&
        !is_sandboxed(peer.pid) && listener->server->connections->len < MAX_CONNECTIONS)
        connection_accept(listener->server, g_steal_fd(&fd));
}

static void set_true(gpointer flag)
{
    *(bool *)flag = true;
}

bool desktop_serve(const char *socket, BerthOptions *options, bool with_parent, GError **error)
{
    /* Threads may still use it while the process exits. The keepers of its sessions then stop by themselves.
     */
    static Server server;
    pid_t parent = getppid();
    auto_fd parent_fd = with_parent ? pidfd_open(parent, 0) : -1;
    auto_fd signals = signals_open((int[]){SIGTERM, SIGINT, SIGHUP, 0});
    g_auto(Listener) listener = {&server, -1, -1};
    signal(SIGPIPE, SIG_IGN);
    raise_file_limit();
    if (!listen_at(&listener, socket, error))
        return false;
    berth_options_set(options, "no-default-share", nullptr, nullptr);
    berth_options_set(options, "leased", nullptr, nullptr);
    server = (Server){
        .options = g_object_ref(options),
        .pool = g_thread_pool_new(request_work, nullptr, -1, false, nullptr),
        .sessions = g_hash_table_new(g_str_hash, g_str_equal),
        .stopping = g_cancellable_new(),
        .connections = g_ptr_array_new(),
        .processes = g_hash_table_new_full(g_str_hash, g_str_equal, nullptr, process_release),
    };
    bool leaving = with_parent && getppid() != parent;
    Watch *watches[] = {
        watch_new(listener.fd, G_IO_IN, on_connection, &listener),
        watch_new(signals, G_IO_IN, set_true, &leaving),
        watch_new(parent_fd, parent_fd >= 0 ? G_IO_IN : 0, set_true, &leaving),
    };
    while (!leaving)
        g_main_context_iteration(nullptr, true);
    for (gsize i = 0; i < G_N_ELEMENTS(watches); i++)
        watch_clear(&watches[i]);
    return true;
}
