#include "net/listening.h"

#include "base/tcp.h"

#include <arpa/inet.h>
#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <netinet/tcp.h>

/* Whether the kernel lists any listener for the port, or cannot say. It answers at once. */
static bool may_have_listener(guint8 family, guint port)
{
    struct {
        struct nlmsghdr header;
        struct inet_diag_req_v2 query;
    } request = {
        {sizeof request, SOCK_DIAG_BY_FAMILY, NLM_F_REQUEST | NLM_F_DUMP},
        {family, IPPROTO_TCP, .idiag_states = 1U << TCP_LISTEN, .id.idiag_sport = htons((guint16)port)},
    };
    struct {
        struct nlmsghdr header;
        int error;
    } answer;
    auto_fd fd = socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
    if (fd < 0 || send(fd, &request, sizeof request, 0) < 0)
        return true;
    if (recv(fd, &answer, sizeof answer, MSG_DONTWAIT) != sizeof answer)
        return true;
    return answer.header.nlmsg_type != NLMSG_DONE || answer.error != 0;
}

static bool refuses(const char *address, guint port)
{
    auto_fd fd = tcp_connect(address, port, 0);
    return fd < 0 && errno != EINPROGRESS;
}

bool host_port_is_open(const char *host, guint port)
{
    if (may_have_listener(AF_INET, port) || may_have_listener(AF_INET6, port))
        return true;
    /* A container's port can be served by NAT alone, which only a connection finds. */
    if (g_str_equal(host, "localhost"))
        return !refuses("127.0.0.1", port) || !refuses("::1", port);
    return !refuses(host, port);
}
