#include "base/tunnel.h"

#include "base/pump.h"

#include <arpa/inet.h>
#include <netinet/tcp.h>

typedef struct {
    int source; /* the pump's own */
    GDestroyNotify done;
    gpointer data;
} Direction;

static void on_direction_done(Pump *pump, int sink, int failure, gpointer data)
{
    g_autofree Direction *direction = data;
    shutdown(sink, SHUT_WR);
    /* Nobody hears the source any more, and its peer must learn that even while the other direction idles. */
    if (failure)
        shutdown(direction->source, SHUT_RD);
    if (direction->done)
        direction->done(direction->data);
}

void tunnel_start_one_way(int from, int to, GDestroyNotify done, gpointer data)
{
    int source = fcntl(from, F_DUPFD_CLOEXEC, 3), sink = fcntl(to, F_DUPFD_CLOEXEC, 3);
    if (source < 0 || sink < 0) {
        close_fd(&source);
        close_fd(&sink);
        shutdown(from, SHUT_RDWR);
        shutdown(to, SHUT_RDWR);
        if (done)
            done(data);
        return;
    }
    set_nonblocking(source);
    set_nonblocking(sink);
    Direction *direction = g_new(Direction, 1);
    *direction = (Direction){source, done, data};
    pump_new(source, sink, on_direction_done, direction);
}

void tunnel_start(int one, int other)
{
    tunnel_start_one_way(one, other, nullptr, nullptr);
    tunnel_start_one_way(other, one, nullptr, nullptr);
    close_fd(&one);
    close_fd(&other);
}

typedef union {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
} Address;

static int tcp_socket(const char *text, guint port, Address *address)
{
    *address = (Address){
        .v6 = {.sin6_family = strchr(text, ':') ? AF_INET6 : AF_INET, .sin6_port = htons((guint16)port)}};
    sa_family_t family = address->any.sa_family;
    if (inet_pton(family, text, family == AF_INET ? (void *)&address->v4.sin_addr : &address->v6.sin6_addr) !=
        1) {
        errno = EINVAL;
        return -1;
    }
    int fd = socket(family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return -1;
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    /* Loopback has no congestion, and a host's default of BBR would pace it all the same. */
    setsockopt(fd, IPPROTO_TCP, TCP_CONGESTION, "reno", strlen("reno"));
    return fd;
}

int tcp_listen(const char *address, guint port)
{
    Address local;
    auto_fd fd = tcp_socket(address, port, &local);
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) < 0 ||
        bind(fd, &local.any, sizeof local) < 0 || listen(fd, SOMAXCONN) < 0)
        return -1;
    set_nonblocking(fd);
    return g_steal_fd(&fd);
}

int tcp_connect(const char *address, guint port, int mark)
{
    /* A listener whose queue is full makes the caller wait. */
    static const struct timeval patience = {.tv_usec = 100000};
    Address remote;
    auto_fd fd = tcp_socket(address, port, &remote);
    if (fd < 0 || (mark && setsockopt(fd, SOL_SOCKET, SO_MARK, &mark, sizeof mark) < 0) ||
        setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience) < 0 ||
        connect(fd, &remote.any, sizeof remote) < 0)
        return -1;
    return g_steal_fd(&fd);
}

void tcp_reset_on_close(int fd)
{
    setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){.l_onoff = 1}, sizeof(struct linger));
}
