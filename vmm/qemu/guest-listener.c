#include "qemu/guest-listener.h"

#include "base/listener.h"
#include "base/watch.h"
#include "qemu/machine.h"
#include "util/sockets.h"

#include <sys/random.h>
#include <sys/socket.h>

#include <linux/vm_sockets.h>

/* The guest writes its half in one piece. */
static constexpr int REST_OF_SECRET_MS = 1000;

struct GuestListener {
    int export_folder; /* borrowed */
    int socket;        /* until `accepting` has it */
    Listener *accepting;
    int connection;
    Watch *connection_watch;
    guint8 secret[2 * SECRET_HALF_SIZE];
    guint port, guest_address;
    GuestListenerFunc done;
    gpointer data;
};

/* Called only where /dev/vhost-vsock opens. Elsewhere AF_VSOCK leads to whatever hypervisor runs this host.
 */
static int listen_on_vsock(guint *port)
{
    struct sockaddr_vm address = {
        .svm_family = AF_VSOCK, .svm_cid = VMADDR_CID_ANY, .svm_port = VMADDR_PORT_ANY};
    socklen_t size = sizeof address;
    auto_fd fd = socket(AF_VSOCK, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0 || bind(fd, (struct sockaddr *)&address, size) < 0)
        return -1;
    if (getsockname(fd, (struct sockaddr *)&address, &size) < 0)
        return -1;
    if (listen(fd, SOMAXCONN) < 0)
        return -1;
    *port = address.svm_port;
    return g_steal_fd(&fd);
}

static bool write_secret(GuestListener *listener)
{
    if (getrandom(listener->secret, sizeof listener->secret, 0) != sizeof listener->secret)
        return false;
    auto_fd file =
        openat(listener->export_folder, EXPORT_SECRET, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (file < 0)
        return false;
    return write_all(file, listener->secret, sizeof listener->secret);
}

GuestListener *guest_listener_new(int vm_folder, int export_folder, bool vsock, GError **error)
{
    g_autoptr(GuestListener) listener = g_new(GuestListener, 1);
    *listener = (GuestListener){.export_folder = export_folder, .connection = -1};
    if (vsock)
        listener->socket = listen_on_vsock(&listener->port);
    else
        listener->socket = listen_in_folder(vm_folder, VM_AGENT_SOCKET);
    if (listener->socket < 0 || !write_secret(listener)) {
        set_errno_error(error, "cannot listen for the guest");
        return nullptr;
    }
    return g_steal_pointer(&listener);
}

void guest_listener_free(GuestListener *listener)
{
    close_fd(&listener->socket);
    g_clear_pointer(&listener->accepting, listener_free);
    watch_clear(&listener->connection_watch);
    close_fd(&listener->connection);
    explicit_bzero(listener->secret, sizeof listener->secret);
    g_free(listener);
}

guint guest_listener_vsock_port(const GuestListener *listener)
{
    return listener->port;
}

/* The file goes first, so that no command can ever read it. */
static bool exchange_secret(const GuestListener *listener, GError **error)
{
    if (unlinkat(listener->export_folder, EXPORT_SECRET, 0) < 0)
        return fail_errno(error, "cannot remove the guest's secret");
    if (!secret_expect(listener->connection, listener->secret, REST_OF_SECRET_MS))
        return fail(error, BERTH_ERROR_PROTOCOL, "the guest did not prove the secret");
    if (!write_all(listener->connection, listener->secret + SECRET_HALF_SIZE, SECRET_HALF_SIZE))
        return fail_errno(error, "cannot answer the guest");
    return true;
}

static void on_greeting(gpointer data)
{
    GuestListener *listener = data;
    watch_clear(&listener->connection_watch);
    /* If QEMU has gone, its output will say why. */
    char first;
    if (recv(listener->connection, &first, 1, MSG_PEEK) <= 0)
        return;
    GError *error = nullptr;
    if (exchange_secret(listener, &error))
        listener->done(g_steal_fd(&listener->connection), nullptr, listener->data);
    else
        listener->done(-1, error, listener->data);
}

/* Any guest of this host can dial a vsock port. Only QEMU can reach the Unix socket. */
static bool is_from_guest(const GuestListener *listener, int connection)
{
    if (!listener->port)
        return true;
    struct sockaddr_vm peer = {};
    socklen_t size = sizeof peer;
    if (getpeername(connection, (struct sockaddr *)&peer, &size) < 0)
        return false;
    return peer.svm_cid == listener->guest_address;
}

static void on_connection(int fd, gpointer data)
{
    GuestListener *listener = data;
    if (!is_from_guest(listener, fd)) {
        close_fd(&fd);
        return;
    }
    g_clear_pointer(&listener->accepting, listener_free);
    listener->connection = fd;
    listener->connection_watch = watch_new(fd, G_IO_IN, on_greeting, listener);
}

void guest_listener_accept(GuestListener *listener, guint vsock_address, GuestListenerFunc done,
                           gpointer data)
{
    listener->guest_address = vsock_address;
    listener->done = done;
    listener->data = data;
    listener->accepting = listener_new(g_steal_fd(&listener->socket), on_connection, listener);
}
