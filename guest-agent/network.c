/*
 * The sockets on a scope's loopback: the proxy's port, the port to which nftables redirects, and a port for
 * each allowed service of the host. The agent judges nothing. It hands each connection to the host, with
 * where it was meant to go.
 */
#include "guest-agent/network.h"

#include "base/listener.h"
#include "base/tunnel.h"
#include "guest-agent/doorman.h"

#include <arpa/inet.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/pidfd.h>

#include <linux/netfilter_ipv4.h>
#include <linux/sockios.h>

/* A port that stands for the same port on the host's loopback. */
typedef struct {
    Network *network;
    Listener *listener;
    char *host, *address;
    guint port;
} ForwardedPort;

struct Network {
    Link *host;
    guint scope;
    int member; /* a pidfd, or -1 */
    Dns *dns;
    Listener *proxy, *redirected;
    GHashTable *forwarded; /* "PORT HOST ADDRESS" to ForwardedPort */
    Doorman *doorman_v4, *doorman_v6;
};

static int home_namespace = -1;

/* A socket stays in the namespace that it was made in, so the agent only visits a scope's. */
static bool enter(const Network *network, GError **error)
{
    if (network->member >= 0 && setns(network->member, CLONE_NEWNET) < 0)
        return fail_errno(error, "cannot enter the scope's network");
    return true;
}

static void leave(const Network *network)
{
    if (network->member >= 0 && setns(home_namespace, CLONE_NEWNET) < 0)
        g_error("cannot leave a scope's network");
}

/* Wherever the socket is dropped from now on, and whoever dies holding it, its client sees a reset. */
static void hand_over(const Network *network, int fd, const char *host, guint port)
{
    tcp_reset_on_close(fd);
    link_send_fds(network->host, MSG_CONNECT, 0, g_variant_new("(u^ayq)", network->scope, host, port), &fd,
                  1);
}

static int connect_inside(const Network *network, const char *address, guint port)
{
    if (!enter(network, nullptr))
        return -1;
    int fd = tcp_connect(*address ? address : "127.0.0.1", port, AGENT_MARK);
    if (fd < 0 && !*address)
        fd = tcp_connect("::1", port, AGENT_MARK);
    leave(network);
    return fd;
}

static void on_redirected(int accepted, gpointer data)
{
    const Network *network = data;
    auto_fd fd = accepted;
    struct sockaddr_in meant = {};
    socklen_t size = sizeof meant;
    if (getsockopt(fd, SOL_IP, SO_ORIGINAL_DST, &meant, &size) < 0)
        return;
    guint port = ntohs(meant.sin_port);
    bool loopback = ntohl(meant.sin_addr.s_addr) == INADDR_LOOPBACK;
    if (port == 0 || (loopback && port == REDIRECT_PORT))
        return;
    /* A server inside comes before the host's. */
    int inside = loopback ? connect_inside(network, "", port) : -1;
    if (inside >= 0) {
        tunnel_start(g_steal_fd(&fd), inside);
        return;
    }
    char address[INET_ADDRSTRLEN];
    const char *host = dns_name_of(network->dns, ntohl(meant.sin_addr.s_addr));
    if (!host)
        host = inet_ntop(AF_INET, &meant.sin_addr, address, sizeof address);
    hand_over(network, g_steal_fd(&fd), host, port);
}

static void on_proxy_client(int fd, gpointer network)
{
    hand_over(network, fd, "", 0);
}

static void on_forwarded(int fd, gpointer data)
{
    const ForwardedPort *forwarded = data;
    hand_over(forwarded->network, fd, forwarded->host, forwarded->port);
}

static void accept_queued_forwarded(gpointer key, gpointer forwarded, gpointer unused)
{
    listener_accept_queued(((ForwardedPort *)forwarded)->listener);
}

void network_take_waiting(const Network *network)
{
    listener_accept_queued(network->proxy);
    if (network->redirected)
        listener_accept_queued(network->redirected);
    g_hash_table_foreach(network->forwarded, accept_queued_forwarded, nullptr);
}

static Listener *listen_at(const char *address, guint port, const Doorman *doorman, ListenerFunc accepted,
                           gpointer data, GError **error)
{
    auto_fd fd = tcp_listen(address, port);
    if (fd < 0 || (doorman && !doorman_guard(fd))) {
        set_errno_error(error, "cannot listen on port %u inside", port);
        return nullptr;
    }
    return listener_new(g_steal_fd(&fd), accepted, data);
}

static void forwarded_port_free(gpointer data)
{
    ForwardedPort *forwarded = data;
    g_clear_pointer(&forwarded->listener, listener_free);
    g_free(forwarded->host);
    g_free(forwarded->address);
    g_free(forwarded);
}

void network_free(Network *network)
{
    g_clear_pointer(&network->dns, dns_free);
    g_clear_pointer(&network->proxy, listener_free);
    g_clear_pointer(&network->redirected, listener_free);
    g_clear_pointer(&network->doorman_v4, doorman_free);
    g_clear_pointer(&network->doorman_v6, doorman_free);
    g_hash_table_unref(network->forwarded);
    close_fd(&network->member);
    g_free(network);
}

static bool open_namespaces(Network *network, pid_t member, GError **error)
{
    if (home_namespace < 0) {
        auto_fd any = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
        home_namespace = ioctl(any, SIOCGSKNS);
    }
    if (home_namespace < 0)
        return fail_errno(error, "cannot open the agent's own network");
    network->member = pidfd_open(member, 0);
    if (network->member < 0)
        return fail_errno(error, "cannot reach the scope's network");
    return true;
}

static bool start_services(Network *network, GError **error)
{
    if (!loopback_up(error))
        return false;
    network->dns = dns_new(network->host, network->scope, error);
    if (!network->dns)
        return false;
    network->proxy = listen_at("127.0.0.1", SANDBOX_PROXY_PORT, nullptr, on_proxy_client, network, error);
    return network->proxy != nullptr;
}

static bool set_up(Network *network, pid_t member, GError **error)
{
    if (member && !open_namespaces(network, member, error))
        return false;
    if (!enter(network, error))
        return false;
    bool started = start_services(network, error);
    leave(network);
    return started;
}

Network *network_new(Link *host, guint scope, pid_t member, GError **error)
{
    Network *network = g_new(Network, 1);
    *network = (Network){.host = host, .scope = scope, .member = -1};
    network->forwarded = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, forwarded_port_free);
    if (!set_up(network, member, error))
        g_clear_pointer(&network, network_free);
    return network;
}

static gboolean is_unwanted(gpointer key, gpointer forwarded, gpointer wanted)
{
    g_autofree char *route = g_strndup(key, (gsize)(strrchr(key, ' ') - (char *)key));
    return !strings_contain(wanted, route);
}

static const char *forwarded_host(const char *address, guint port, gpointer data)
{
    const Network *network = data;
    GHashTableIter iter;
    g_hash_table_iter_init(&iter, network->forwarded);
    for (const ForwardedPort *forwarded; g_hash_table_iter_next(&iter, nullptr, (gpointer *)&forwarded);)
        if (forwarded->port == port && g_str_equal(forwarded->address, address))
            return forwarded->host;
    return nullptr;
}

/* Without one, a connection to a service that is down is accepted and then reset. */
static const Doorman *doorman_for(Network *network, const char *address)
{
    bool is_v6 = strchr(address, ':') != nullptr;
    Doorman **doorman = is_v6 ? &network->doorman_v6 : &network->doorman_v4;
    if (!*doorman)
        *doorman =
            doorman_new(is_v6 ? AF_INET6 : AF_INET, network->host, network->scope, forwarded_host, network);
    return *doorman;
}

/* `route` is "PORT HOST". */
static bool forward_port(Network *network, const char *route, const char *address, GError **error)
{
    g_autofree char *key = g_strconcat(route, " ", address, nullptr);
    if (g_hash_table_contains(network->forwarded, key))
        return true;
    char *space;
    guint port = (guint)g_ascii_strtoull(route, &space, 10);
    ForwardedPort *forwarded = g_new(ForwardedPort, 1);
    *forwarded = (ForwardedPort){
        .network = network, .host = g_strdup(space + 1), .address = g_strdup(address), .port = port};
    forwarded->listener =
        listen_at(address, port, doorman_for(network, address), on_forwarded, forwarded, error);
    if (!forwarded->listener) {
        forwarded_port_free(forwarded);
        return false;
    }
    g_hash_table_insert(network->forwarded, g_steal_pointer(&key), forwarded);
    return true;
}

static bool apply_routes(Network *network, const Routes *routes, GError **error)
{
    g_hash_table_foreach_remove(network->forwarded, is_unwanted, routes->loopback);
    FOR_EACH (const char, route, routes->loopback) {
        const char *host = strchr(route, ' ') + 1;
        bool both = g_str_equal(host, "localhost");
        if (!forward_port(network, route, both ? "127.0.0.1" : host, error))
            return false;
        /* The kernel may have no IPv6. */
        if (both)
            (void)forward_port(network, route, "::1", nullptr);
    }
    bool wanted = routes->names || routes->any_address || routes->addresses->len > 0 || routes->any_loopback;
    if (!wanted && !network->redirected)
        return true;
    if (!network->redirected)
        network->redirected = listen_at("127.0.0.1", REDIRECT_PORT, nullptr, on_redirected, network, error);
    if (!network->redirected)
        return false;
    return redirect_apply(routes, error);
}

bool network_route(Network *network, const Routes *routes, GError **error)
{
    if (!enter(network, error))
        return false;
    bool applied = apply_routes(network, routes, error);
    leave(network);
    return applied;
}

void network_dial(Network *network, guint32 id, const char *address, guint port)
{
    int fd = connect_inside(network, address, port);
    if (fd < 0) {
        link_send(network->host, MSG_DONE, id, nullptr);
        return;
    }
    tcp_reset_on_close(fd);
    link_send_fds(network->host, MSG_DONE, id, nullptr, &fd, 1);
}
