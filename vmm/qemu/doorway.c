#include "qemu/doorway.h"

#include "qemu/machine.h"
#include "util/sockets.h"

#include <sys/random.h>
#include <sys/socket.h>

#include <linux/vm_sockets.h>

/* The guest writes its half in one piece. */
#define REST_OF_SECRET_MS 1000

struct Doorway {
    int export_folder; /* borrowed */
    int fd;            /* the listener, and then the connection */
    Watch *watch;
    guint8 secret[2 * SECRET_HALF_SIZE];
    guint port, guest_address;
    DoorwayFunc done;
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
    if (fd < 0 || bind(fd, (struct sockaddr *)&address, size) < 0 ||
        getsockname(fd, (struct sockaddr *)&address, &size) < 0 || listen(fd, SOMAXCONN) < 0)
        return -1;
    *port = address.svm_port;
    return g_steal_fd(&fd);
}

Doorway *doorway_new(int vm_folder, int export_folder, bool vsock, GError **error)
{
    Doorway *doorway = g_new0(Doorway, 1);
    doorway->export_folder = export_folder;
    doorway->fd = vsock ? listen_on_vsock(&doorway->port) : listen_in_folder(vm_folder, VM_AGENT_SOCKET);
    auto_fd file = doorway->fd < 0
                       ? -1
                       : openat(export_folder, EXPORT_SECRET, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (file >= 0 && getrandom(doorway->secret, sizeof doorway->secret, 0) == sizeof doorway->secret &&
        write_all(file, doorway->secret, sizeof doorway->secret))
        return doorway;
    set_errno_error(error, "cannot listen for the guest");
    doorway_free(doorway);
    return nullptr;
}

void doorway_free(Doorway *doorway)
{
    watch_clear(&doorway->watch);
    close_fd(&doorway->fd);
    explicit_bzero(doorway->secret, sizeof doorway->secret);
    g_free(doorway);
}

guint doorway_vsock_port(const Doorway *doorway)
{
    return doorway->port;
}

static void on_greeting(gpointer data)
{
    Doorway *doorway = data;
    char first;
    watch_clear(&doorway->watch);
    /* QEMU has gone, which its controller will explain. */
    if (recv(doorway->fd, &first, 1, MSG_PEEK) <= 0)
        return;
    unlinkat(doorway->export_folder, EXPORT_SECRET, 0);
    if (secret_expect(doorway->fd, doorway->secret, REST_OF_SECRET_MS) &&
        write_all(doorway->fd, doorway->secret + SECRET_HALF_SIZE, SECRET_HALF_SIZE))
        doorway->done(g_steal_fd(&doorway->fd), nullptr, doorway->data);
    else
        doorway->done(-1,
                      g_error_new(BERTH_ERROR, BERTH_ERROR_PROTOCOL, "the guest did not prove the secret"),
                      doorway->data);
}

static void on_connection(gpointer data)
{
    Doorway *doorway = data;
    struct sockaddr_vm peer = {0};
    socklen_t size = sizeof peer;
    auto_fd fd = accept4(doorway->fd, (struct sockaddr *)&peer, &size, SOCK_CLOEXEC);
    if (fd < 0 || (doorway->port && peer.svm_cid != doorway->guest_address))
        return;
    watch_clear(&doorway->watch);
    close_fd(&doorway->fd);
    doorway->fd = g_steal_fd(&fd);
    doorway->watch = watch_new(doorway->fd, G_IO_IN, on_greeting, doorway);
}

void doorway_open(Doorway *doorway, guint vsock_address, DoorwayFunc done, gpointer data)
{
    doorway->guest_address = vsock_address;
    doorway->done = done;
    doorway->data = data;
    doorway->watch = watch_new(doorway->fd, G_IO_IN, on_connection, doorway);
}
