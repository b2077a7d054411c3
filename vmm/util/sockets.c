#include "util/sockets.h"

#include <sys/socket.h>
#include <sys/un.h>

/* Through the folder's descriptor, since a socket's address holds only 107 bytes. */
static struct sockaddr_un address_in_folder(int dir, const char *name)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    g_autofree char *path = path_through_fd(dir, name);
    g_strlcpy(address.sun_path, path, sizeof address.sun_path);
    return address;
}

int listen_in_folder(int dir, const char *name)
{
    struct sockaddr_un address = address_in_folder(dir, name);
    auto_fd fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    unlinkat(dir, name, 0);
    if (fd < 0 || fchmod(fd, 0600) < 0 || bind(fd, (struct sockaddr *)&address, sizeof address) < 0 ||
        listen(fd, SOMAXCONN) < 0)
        return -1;
    return g_steal_fd(&fd);
}

int connect_in_folder(int dir, const char *name)
{
    struct sockaddr_un address = address_in_folder(dir, name);
    auto_fd fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    return fd >= 0 && connect(fd, (struct sockaddr *)&address, sizeof address) == 0 ? g_steal_fd(&fd) : -1;
}
