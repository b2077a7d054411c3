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
    if (fd < 0)
        return -1;
    if (unlinkat(dir, name, 0) < 0 && errno != ENOENT)
        return -1;
    /* The file that bind() makes takes this mode. */
    if (fchmod(fd, 0600) < 0)
        return -1;
    if (bind(fd, (struct sockaddr *)&address, sizeof address) < 0)
        return -1;
    if (listen(fd, SOMAXCONN) < 0)
        return -1;
    return g_steal_fd(&fd);
}

int connect_in_folder(int dir, const char *name)
{
    struct sockaddr_un address = address_in_folder(dir, name);
    auto_fd fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0)
        return -1;
    if (connect(fd, (struct sockaddr *)&address, sizeof address) < 0)
        return -1;
    if (fcntl(fd, F_SETFL, 0) < 0)
        return -1;
    return g_steal_fd(&fd);
}
