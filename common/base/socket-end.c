#include "base/socket-end.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/un.h>

#include <linux/sockios.h>

/* -1 when `fd` is no socket. */
static int get_option(int fd, int name)
{
    int value;
    socklen_t size = sizeof value;
    return getsockopt(fd, SOL_SOCKET, name, &value, &size) == 0 ? value : -1;
}

static bool is_unix(int fd)
{
    return get_option(fd, SO_DOMAIN) == AF_UNIX;
}

/* TCP_CLOSE also for what is not TCP. */
static int tcp_state(int fd)
{
    struct tcp_info info;
    socklen_t size = sizeof info;
    return getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &size) == 0 ? info.tcpi_state : TCP_CLOSE;
}

bool socket_is_connection(int fd)
{
    if (get_option(fd, SO_TYPE) != SOCK_STREAM)
        return false;
    if (!is_unix(fd))
        return get_option(fd, SO_PROTOCOL) == IPPROTO_TCP;
    struct sockaddr_un peer;
    socklen_t size = sizeof peer;
    return getpeername(fd, (struct sockaddr *)&peer, &size) == 0;
}

static void set_reset_on_close(int fd, bool reset)
{
    /* This fails only for what is no socket. */
    (void)setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){.l_onoff = reset}, sizeof(struct linger));
}

void tcp_reset_on_close(int fd)
{
    set_reset_on_close(fd, true);
}

bool tcp_resets_on_close(int fd)
{
    struct linger linger;
    socklen_t size = sizeof linger;
    if (getsockopt(fd, SOL_SOCKET, SO_LINGER, &linger, &size) < 0)
        return false;
    return linger.l_onoff && linger.l_linger == 0;
}

static void mark_orderly_end(int fd)
{
    /* A reset that the peer has yet to notice must stay one. */
    struct pollfd state = {.fd = fd};
    if (poll(&state, 1, 0) > 0 && state.revents & POLLHUP)
        return;
    /* The kernel chooses an abstract name. If that fails the peer sees a reset, which is the safe mistake. */
    (void)bind(fd, &(struct sockaddr){.sa_family = AF_UNIX}, sizeof(sa_family_t));
}

void socket_finish(int fd)
{
    if (is_unix(fd))
        mark_orderly_end(fd);
    set_reset_on_close(fd, false);
    /* This fails only when the connection has ended already. */
    (void)shutdown(fd, SHUT_WR);
}

void socket_reset(int fd)
{
    /* Should either fail, the reset still follows when the socket is closed. */
    tcp_reset_on_close(fd);
    if (is_unix(fd))
        (void)shutdown(fd, SHUT_RDWR);
    else
        (void)connect(fd, &(struct sockaddr){.sa_family = AF_UNSPEC}, sizeof(struct sockaddr));
}

static bool unix_was_reset(int fd)
{
    ssize_t count = recv(fd, &(char){}, 1, MSG_PEEK | MSG_DONTWAIT);
    if (count > 0 || (count < 0 && errno == EAGAIN))
        return false;
    struct sockaddr_un peer;
    socklen_t size = sizeof peer;
    if (getpeername(fd, (struct sockaddr *)&peer, &size) < 0)
        return true;
    return size <= sizeof(sa_family_t);
}

/*
 * ECONNRESET is reported only once, perhaps to a writer, and after that a read returns 0 as it does at a FIN.
 * TCP_INQ tells them apart: with nothing left to read, it reports 1 only if a FIN has arrived.
 */
static bool tcp_was_reset(int fd)
{
    union {
        struct cmsghdr header;
        char space[CMSG_SPACE(sizeof(int))];
    } control = {.space = {}};
    char next;
    struct iovec part = {&next, 1};
    struct msghdr message = {
        .msg_iov = &part, .msg_iovlen = 1, .msg_control = &control, .msg_controllen = sizeof control};
    if (setsockopt(fd, IPPROTO_TCP, TCP_INQ, &(int){1}, sizeof(int)) < 0)
        return true;
    ssize_t count = recvmsg(fd, &message, MSG_PEEK | MSG_DONTWAIT);
    if (count != 0)
        return count < 0 && errno != EAGAIN;
    int readable;
    memcpy(&readable, CMSG_DATA(&control.header), sizeof readable);
    return readable == 0;
}

bool socket_was_reset(int fd)
{
    return is_unix(fd) ? unix_was_reset(fd) : tcp_was_reset(fd);
}

/* A Unix socket writes straight into its peer's queue, so it never has any. */
bool socket_has_undelivered_bytes(int fd)
{
    int unacknowledged;
    if (tcp_state(fd) == TCP_CLOSE)
        return false;
    return ioctl(fd, SIOCOUTQ, &unacknowledged) == 0 && unacknowledged > 0;
}

bool socket_has_delivered_end(int fd)
{
    if (!is_unix(fd))
        return tcp_state(fd) == TCP_FIN_WAIT2;
    struct sockaddr_un own;
    socklen_t size = sizeof own;
    return getsockname(fd, (struct sockaddr *)&own, &size) == 0 && size > sizeof(sa_family_t);
}
