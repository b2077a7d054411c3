/* From an allowed name to a server: directly at an address that was checked, or through the host's own proxy.
 */
#include "proxy/proxy.h"

#include <netinet/in.h>
#include <netinet/tcp.h>

/* An address that does not answer must leave time for the others. */
#define DEADLINE_WITH_OTHERS_S 3

static const char *proxy_variable(const char *name)
{
    g_autofree char *upper = g_ascii_strup(name, -1);
    const char *value = g_getenv(name) ? g_getenv(name) : g_getenv(upper);
    return value && *value ? value : nullptr;
}

/* The URL of the host's proxy for this connection, or NULL. */
static char *find_upstream(const Connection *connection, bool plain_http)
{
    const char *setting = proxy_variable(plain_http || connection->port == 80 ? "http_proxy" : "https_proxy");
    setting = setting ? setting : proxy_variable("all_proxy");
    const char *exceptions = proxy_variable("no_proxy");
    if (!setting || host_is_localhost(connection->host) || g_strcmp0(exceptions, "*") == 0)
        return nullptr;
    g_autoptr(GString) url = g_string_new(setting);
    g_string_replace(url, "socks5h://", "socks5://", 1);
    if (!strstr(setting, "://"))
        g_string_prepend(url, "http://");
    g_autoptr(GPtrArray) direct = strings_new();
    g_auto(GStrv) items = g_strsplit_set(exceptions ? exceptions : "", ", ", -1);
    for (char **item = items; *item; item++)
        if (**item)
            strings_add(direct, *item, nullptr);
    g_autoptr(GProxyResolver) resolver = g_simple_proxy_resolver_new(url->str, strings_get(direct));
    g_autofree char *place = host_with_port(connection->host, connection->port);
    g_autofree char *destination = g_strconcat("none://", place, nullptr);
    g_auto(GStrv) choices = g_proxy_resolver_lookup(resolver, destination, nullptr, nullptr);
    return choices && !g_str_has_prefix(choices[0], "direct:") ? g_strdup(choices[0]) : nullptr;
}

static GSocketClient *client_new(guint deadline_s, const char *proxy)
{
    GSocketClient *client = g_socket_client_new();
    g_autoptr(GProxyResolver) resolver = g_simple_proxy_resolver_new(proxy, nullptr);
    g_socket_client_set_timeout(client, deadline_s);
    g_socket_client_set_proxy_resolver(client, resolver);
    return client;
}

static GSocketConnection *connect_upstream(const Connection *connection, const char *proxy,
                                           Upstream *upstream, GError **error)
{
    g_autoptr(GUri) url = g_uri_parse(proxy, G_URI_FLAGS_SCHEME_NORMALIZE, nullptr);
    /* The text is not repeated: it may hold a password. */
    if (!url || !g_uri_get_host(url) || g_str_equal(g_uri_get_scheme(url), "https")) {
        g_set_error(error, BERTH_ERROR, BERTH_ERROR_FAILED,
                    "the host's proxy variable is not an http:// or socks5:// URL");
        return nullptr;
    }
    /* Many proxies refuse CONNECT to any port but 443. */
    bool as_request = upstream && g_str_equal(g_uri_get_scheme(url), "http");
    g_autoptr(GSocketClient) client = client_new(HANDSHAKE_DEADLINE_S, as_request ? nullptr : proxy);
    g_autoptr(GSocketConnectable) target =
        as_request ? g_network_address_new(g_uri_get_host(url), (guint16)g_uri_get_port(url))
                   : g_network_address_new(connection->host, (guint16)connection->port);
    const char *credentials = g_uri_get_userinfo(url);
    if (as_request) {
        upstream->to_proxy = true;
        upstream->credentials =
            credentials ? g_base64_encode((const guchar *)credentials, strlen(credentials)) : nullptr;
    }
    return g_socket_client_connect(client, target, connection->cancellable, error);
}

static char *address_text(GInetAddress *address)
{
    g_autofree char *text = g_inet_address_to_string(address);
    return host_canonical(text);
}

static GSocketConnection *connect_directly(Connection *connection, const GPtrArray *addresses, GError **error)
{
    for (guint i = 0; i < addresses->len; i++) {
        const char *address = addresses->pdata[i];
        g_autoptr(GSocketClient) client =
            client_new(i + 1 < addresses->len ? DEADLINE_WITH_OTHERS_S : HANDSHAKE_DEADLINE_S, nullptr);
        g_autoptr(GSocketAddress) target = g_inet_socket_address_new_from_string(address, connection->port);
        g_clear_error(error);
        if (!connection_check_address(connection, address))
            continue;
        GSocketConnection *server =
            g_socket_client_connect(client, G_SOCKET_CONNECTABLE(target), connection->cancellable, error);
        if (server)
            return server;
    }
    if (!*error)
        g_set_error(error, BERTH_ERROR, BERTH_ERROR_FAILED, "it has just been denied");
    return nullptr;
}

/* Fills `usable`. False when the name has addresses, and none of them may be used. */
static bool resolve(Connection *connection, GPtrArray *usable, GError **unresolved)
{
    g_autoptr(GResolver) resolver = g_resolver_get_default();
    g_autolist(GInetAddress) found =
        g_resolver_lookup_by_name(resolver, connection->host, connection->cancellable, unresolved);
    for (const GList *item = found; item; item = item->next) {
        g_autofree char *address = address_text(item->data);
        if (address && connection_check_address(connection, address))
            g_ptr_array_add(usable, g_steal_pointer(&address));
    }
    return !found || usable->len > 0;
}

bool connection_dial(Connection *connection, const char *host, guint port, Upstream *upstream, GError **error)
{
    g_autoptr(GPtrArray) addresses = strings_new();
    g_autoptr(GError) failure = nullptr;
    if (!connection_check_host(connection, host, port, error))
        return false;
    if (!resolve(connection, addresses, &failure))
        return connection_refuse_as_private(connection, error);
    connection_report_allowed(connection);

    /* Behind a proxy, a host often cannot resolve outside names at all. */
    g_autofree char *proxy = find_upstream(connection, upstream != nullptr);
    if (proxy)
        g_clear_error(&failure);
    GSocketConnection *server = proxy     ? connect_upstream(connection, proxy, upstream, &failure)
                                : failure ? nullptr
                                          : connect_directly(connection, addresses, &failure);
    if (!server)
        return fail(error, BERTH_ERROR_UNAVAILABLE, "cannot connect to %s: %s", connection->host,
                    failure->message);
    g_socket_set_option(g_socket_connection_get_socket(server), IPPROTO_TCP, TCP_NODELAY, 1, nullptr);
    g_socket_set_keepalive(g_socket_connection_get_socket(server), true);
    g_socket_set_timeout(g_socket_connection_get_socket(server), 0);
    g_socket_set_timeout(g_socket_connection_get_socket(connection->client), 0);
    return connection_set_server(connection, server, error);
}
