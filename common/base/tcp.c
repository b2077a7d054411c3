#include "base/tcp.h"

#include <arpa/inet.h>
#include <netinet/tcp.h>

typedef union {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
} Address;

static bool parse_address(const char *text, guint port, Address *address)
{
    *address = (Address){.v6 = {.sin6_port = htons((guint16)port)}};
    if (inet_pton(AF_INET, text, &address->v4.sin_addr) == 1) {
        address->any.sa_family = AF_INET;
        return true;
    }
    if (inet_pton(AF_INET6, text, &address->v6.sin6_addr) == 1) {
        address->any.sa_family = AF_INET6;
        return true;
    }
    errno = EINVAL;
    return false;
}

static int tcp_socket(const char *text, guint port, Address *address)
{
    if (!parse_address(text, port, address))
        return -1;
    int fd = socket(address->any.sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return -1;
    /* Both are only for speed. Loopback has no congestion, and a host's default of BBR would pace it anyway.
     */
    (void)setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    (void)setsockopt(fd, IPPROTO_TCP, TCP_CONGESTION, "reno", strlen("reno"));
    return fd;
}

int tcp_listen(const char *address, guint port)
{
    Address local;
    auto_fd fd = tcp_socket(address, port, &local);
    if (fd < 0)
        return -1;
    if (setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) < 0)
        return -1;
    if (bind(fd, &local.any, sizeof local) < 0)
        return -1;
    if (listen(fd, SOMAXCONN) < 0)
        return -1;
    set_nonblocking(fd);
    return g_steal_fd(&fd);
}

int tcp_connect(const char *address, guint port, int mark)
{
    /* A listener whose queue is full makes the caller wait. */
    static const struct timeval timeout = {.tv_usec = 100000};
    Address remote;
    auto_fd fd = tcp_socket(address, port, &remote);
    if (fd < 0)
        return -1;
    if (mark && setsockopt(fd, SOL_SOCKET, SO_MARK, &mark, sizeof mark) < 0)
        return -1;
    if (setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof timeout) < 0)
        return -1;
    if (connect(fd, &remote.any, sizeof remote) < 0)
        return -1;
    return g_steal_fd(&fd);
}
