#include "guest-agent/network.h"

#include "base/tunnel.h"
#include "base/watch.h"

#include <arpa/inet.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/pidfd.h>

#include <linux/netfilter_ipv4.h>
#include <linux/sockios.h>

typedef struct {
    Network *network;
    int fd;
    Watch *watch;
    char *host; /* where its connections go; NULL when each knows that itself */
    guint port;
} Listener;

struct Network {
    Link *host;
    guint scope;
    int member; /* a pidfd, or -1 */
    Dns *dns;
    Listener *proxy, *redirected;
    GHashTable *loopback; /* "PORT HOST ADDRESS" to Listener */
};

/* A socket stays in the namespace that it was made in, so the agent only visits a scope's. */
static bool enter(const Network *network, GError **error)
{
    return network->member < 0 || setns(network->member, CLONE_NEWNET) == 0 ||
           fail_errno(error, "cannot enter the scope's network");
}

static int home_namespace = -1;

static void leave(const Network *network)
{
    if (network->member >= 0 && setns(home_namespace, CLONE_NEWNET) < 0)
        g_error("cannot leave a scope's network");
}

static void hand_over(const Network *network, int fd, const char *host, guint port)
{
    link_send_fds(network->host, MSG_CONNECT, 0, g_variant_new("(u^ayq)", network->scope, host, port), &fd,
                  1);
}

static int connect_inside(const Network *network, guint port)
{
    if (!enter(network, nullptr))
        return -1;
    int fd = tcp_connect("127.0.0.1", port, AGENT_MARK);
    if (fd < 0)
        fd = tcp_connect("::1", port, AGENT_MARK);
    leave(network);
    return fd;
}

static void take_redirected(const Network *network, int fd)
{
    struct sockaddr_in meant = {0};
    socklen_t size = sizeof meant;
    char address[INET_ADDRSTRLEN];
    getsockopt(fd, SOL_IP, SO_ORIGINAL_DST, &meant, &size);
    guint port = ntohs(meant.sin_port);
    bool loopback = ntohl(meant.sin_addr.s_addr) == INADDR_LOOPBACK;
    const char *name = dns_name_of(network->dns, ntohl(meant.sin_addr.s_addr));
    if (port == 0 || (loopback && port == REDIRECT_PORT)) {
        close(fd);
        return;
    }
    int inside = loopback ? connect_inside(network, port) : -1;
    if (inside >= 0)
        tunnel_start(fd, inside);
    else
        hand_over(network, fd, name ? name : inet_ntop(AF_INET, &meant.sin_addr, address, sizeof address),
                  port);
}

static bool take_connection(const Listener *listener)
{
    int fd = accept4(listener->fd, nullptr, nullptr, SOCK_CLOEXEC);
    if (fd >= 0 && listener->host)
        hand_over(listener->network, fd, listener->host, listener->port);
    else if (fd >= 0)
        take_redirected(listener->network, fd);
    return fd >= 0;
}

static void on_connection(gpointer listener)
{
    take_connection(listener);
}

/* No more than its queue holds, since commands that still run may keep connecting. */
static void take_queue(gpointer key, gpointer listener, gpointer unused)
{
    for (int count = 0; listener && count <= SOMAXCONN && take_connection(listener); count++)
        continue;
}

void network_take_waiting(const Network *network)
{
    take_queue(nullptr, network->proxy, nullptr);
    take_queue(nullptr, network->redirected, nullptr);
    g_hash_table_foreach(network->loopback, take_queue, nullptr);
}

static Listener *listener_new(Network *network, const char *address, guint port, const char *host,
                              guint host_port, GError **error)
{
    int fd = tcp_listen(address, port);
    if (fd < 0) {
        set_errno_error(error, "cannot listen on port %u inside", port);
        return nullptr;
    }
    Listener *listener = g_new(Listener, 1);
    *listener =
        (Listener){network, fd, watch_new(fd, G_IO_IN, on_connection, listener), g_strdup(host), host_port};
    return listener;
}

static void listener_free(gpointer data)
{
    Listener *listener = data;
    watch_clear(&listener->watch);
    close_fd(&listener->fd);
    g_free(listener->host);
    g_free(listener);
}

void network_free(Network *network)
{
    g_clear_pointer(&network->dns, dns_free);
    g_clear_pointer(&network->proxy, listener_free);
    g_clear_pointer(&network->redirected, listener_free);
    g_hash_table_unref(network->loopback);
    close_fd(&network->member);
    g_free(network);
}

Network *network_new(Link *host, guint scope, pid_t member, GError **error)
{
    if (member && home_namespace < 0) {
        auto_fd any = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
        home_namespace = ioctl(any, SIOCGSKNS);
    }
    Network *network = g_new(Network, 1);
    *network = (Network){host, scope, member ? pidfd_open(member, 0) : -1,
                         .loopback = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, listener_free)};
    if ((member && (network->member < 0 || home_namespace < 0))
            ? fail_errno(error, "cannot reach the scope's network")
            : enter(network, error)) {
        if (loopback_up(error) && (network->dns = dns_new(host, scope, error)))
            network->proxy = listener_new(network, "127.0.0.1", SANDBOX_PROXY_PORT, "", 0, error);
        leave(network);
    }
    if (!network->proxy)
        g_clear_pointer(&network, network_free);
    return network;
}

static gboolean is_unwanted(gpointer key, gpointer listener, gpointer wanted)
{
    g_autofree char *route = g_strndup(key, (gsize)(strrchr(key, ' ') - (char *)key));
    return !strings_contain(wanted, route);
}

static bool listen_for(Network *network, const char *route, const char *address, GError **error)
{
    g_autofree char *key = g_strconcat(route, " ", address, nullptr);
    char *host;
    guint port = (guint)g_ascii_strtoull(route, &host, 10);
    if (g_hash_table_contains(network->loopback, key))
        return true;
    Listener *listener = listener_new(network, address, port, host + 1, port, error);
    if (listener)
        g_hash_table_insert(network->loopback, g_steal_pointer(&key), listener);
    return listener != nullptr;
}

static bool apply_routes(Network *network, const Routes *routes, GError **error)
{
    g_hash_table_foreach_remove(network->loopback, is_unwanted, routes->loopback);
    FOR_EACH (const char, route, routes->loopback) {
        const char *host = strchr(route, ' ') + 1;
        bool both = g_str_equal(host, "localhost");
        if (!listen_for(network, route, both ? "127.0.0.1" : host, error))
            return false;
        /* The kernel may have no IPv6. */
        if (both)
            listen_for(network, route, "::1", nullptr);
    }
    bool wanted = routes->names || routes->any_address || routes->addresses->len > 0 || routes->any_loopback;
    if (wanted && !network->redirected &&
        !(network->redirected = listener_new(network, "127.0.0.1", REDIRECT_PORT, nullptr, 0, error)))
        return false;
    return !network->redirected || redirect_apply(routes, error);
}

bool network_route(Network *network, const Routes *routes, GError **error)
{
    if (!enter(network, error))
        return false;
    bool applied = apply_routes(network, routes, error);
    leave(network);
    return applied;
}

void network_dial(Network *network, guint32 id, guint port)
{
    int fd = connect_inside(network, port);
    link_send_fds(network->host, MSG_DONE, id, nullptr, &fd, fd >= 0);
}
