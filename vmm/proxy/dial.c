/*
 * From an allowed name to a server: directly, at an address that was checked, or through the host's own
 * proxy. A name is resolved only once it is allowed, since a query alone could carry data out.
 */
#include "proxy/proxy.h"

#include "base/socket-end.h"
#include "net/this-machine.h"

#include <libsoup/soup.h>
#include <netinet/in.h>
#include <netinet/tcp.h>

/* An address that does not answer must leave time for the others. */
static constexpr guint DEADLINE_WITH_OTHERS_S = 3;

const char *const upstream_variables[] = {"http_proxy",  "https_proxy", "all_proxy", "no_proxy", "HTTP_PROXY",
                                          "HTTPS_PROXY", "ALL_PROXY",   "NO_PROXY",  nullptr};

static const char *proxy_variable(const char *name)
{
    g_autofree char *upper = g_ascii_strup(name, -1);
    const char *value = g_getenv(name);
    if (!value)
        value = g_getenv(upper);
    return value && *value ? value : nullptr;
}

/* Whether no_proxy names the connection's host. */
static bool is_exempt(const Connection *connection)
{
    const char *setting = proxy_variable("no_proxy");
    if (!setting)
        return false;
    if (g_str_equal(setting, "*"))
        return true;
    g_autoptr(GPtrArray) exceptions = strings_new();
    g_auto(GStrv) items = g_strsplit_set(setting, ", ", -1);
    for (char **item = items; *item; item++)
        if (**item)
            strings_add(exceptions, *item, nullptr);
    /* GLib matches them only as part of choosing a proxy, so it is given one to choose. */
    g_autoptr(GProxyResolver) resolver = g_simple_proxy_resolver_new("http://proxy", strings_get(exceptions));
    g_autofree char *place = host_with_port(connection->host, connection->port);
    g_autofree char *destination = g_strconcat("none://", place, nullptr);
    g_auto(GStrv) choices = g_proxy_resolver_lookup(resolver, destination, nullptr, nullptr);
    return choices && g_str_has_prefix(choices[0], "direct:");
}

/* The URL of the host's proxy for this connection, or NULL. */
static char *find_upstream(const Connection *connection, bool plain_http)
{
    const char *setting = proxy_variable(plain_http || connection->port == 80 ? "http_proxy" : "https_proxy");
    if (!setting)
        setting = proxy_variable("all_proxy");
    if (!setting || host_is_localhost(connection->host) || is_exempt(connection))
        return nullptr;
    GString *url = g_string_new(setting);
    g_string_replace(url, "socks5h://", "socks5://", 1);
    if (!strstr(setting, "://"))
        g_string_prepend(url, "http://");
    return g_string_free(url, false);
}

static GSocketClient *client_new(guint deadline_s, const char *proxy)
{
    GSocketClient *client = g_socket_client_new();
    g_autoptr(GProxyResolver) resolver = g_simple_proxy_resolver_new(proxy, nullptr);
    g_socket_client_set_timeout(client, deadline_s);
    g_socket_client_set_proxy_resolver(client, resolver);
    return client;
}

/* Byte by byte, because what follows the head is the server's. */
static char *read_head(const Connection *connection, GSocketConnection *from, GError **error)
{
    g_autoptr(GString) head = g_string_new(nullptr);
    GInputStream *input = g_io_stream_get_input_stream(G_IO_STREAM(from));
    while (head->len < MAX_HEAD_SIZE &&
           !g_str_has_suffix(head->str + head->len - MIN(head->len, 4), "\r\n\r\n")) {
        char byte;
        gssize count = g_input_stream_read(input, &byte, 1, connection->cancellable, error);
        if (count < 0)
            return nullptr;
        if (count == 0)
            break;
        g_string_append_c(head, byte);
    }
    return g_string_free(g_steal_pointer(&head), false);
}

/* GLib's own CONNECT is HTTP/1.0, which Envoy and others refuse. */
static bool ask_for_tunnel(Connection *connection, GSocketConnection *proxy, const char *credentials,
                           GError **error)
{
    g_autofree char *place = host_with_port(connection->host, connection->port);
    g_autoptr(GString) request = g_string_new(nullptr);
    g_string_printf(request, "CONNECT %s HTTP/1.1\r\nHost: %s\r\n", place, place);
    if (credentials)
        g_string_append_printf(request, "Proxy-Authorization: Basic %s\r\n", credentials);
    g_string_append(request, "\r\n");
    if (!send_all(connection, proxy, request->str, request->len))
        return fail(error, BERTH_ERROR_FAILED, "the host's proxy has closed the connection");
    g_autofree char *head = read_head(connection, proxy, error);
    guint status = 0;
    if (!head)
        return false;
    if (!g_str_has_suffix(head, "\r\n\r\n") ||
        !soup_headers_parse_status_line(head, nullptr, &status, nullptr))
        return fail(error, BERTH_ERROR_FAILED, "the host's proxy does not answer in HTTP");
    if (!SOUP_STATUS_IS_SUCCESSFUL(status))
        return fail(error, BERTH_ERROR_FAILED, "the host's proxy answers %u %s", status,
                    soup_status_get_phrase(status));
    return true;
}

static GSocketConnection *connect_http_proxy(Connection *connection, GUri *url, Upstream *upstream,
                                             GError **error)
{
    const char *account = g_uri_get_userinfo(url);
    g_autofree char *credentials =
        account ? g_base64_encode((const guchar *)account, strlen(account)) : nullptr;
    g_autoptr(GSocketClient) client = client_new(HANDSHAKE_DEADLINE_S, nullptr);
    g_autoptr(GSocketConnectable) target =
        g_network_address_new(g_uri_get_host(url), (guint16)g_uri_get_port(url));
    g_autoptr(GSocketConnection) proxy =
        g_socket_client_connect(client, target, connection->cancellable, error);
    if (!proxy)
        return nullptr;
    /* A plain request goes as it is, because many proxies refuse CONNECT to any port but 443. */
    if (upstream)
        *upstream = (Upstream){true, g_steal_pointer(&credentials)};
    else if (!ask_for_tunnel(connection, proxy, credentials, error))
        return nullptr;
    return g_steal_pointer(&proxy);
}

static GSocketConnection *connect_upstream(Connection *connection, const char *proxy, Upstream *upstream,
                                           GError **error)
{
    g_autoptr(GUri) url = g_uri_parse(proxy, G_URI_FLAGS_SCHEME_NORMALIZE, nullptr);
    /* The text is not repeated: it may hold a password. */
    if (!url || !g_uri_get_host(url) || g_str_equal(g_uri_get_scheme(url), "https")) {
        g_set_error(error, BERTH_ERROR, BERTH_ERROR_FAILED,
                    "the host's proxy variable is not an http:// or socks5:// URL");
        return nullptr;
    }
    g_debug("connecting to %s through the host's proxy at %s", connection->host, g_uri_get_host(url));
    if (g_str_equal(g_uri_get_scheme(url), "http"))
        return connect_http_proxy(connection, url, upstream, error);
    g_autoptr(GSocketClient) client = client_new(HANDSHAKE_DEADLINE_S, proxy);
    g_autoptr(GSocketConnectable) target = g_network_address_new(connection->host, (guint16)connection->port);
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
        g_debug("connecting to %s at %s", connection->host, address);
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

static void configure_for_relay(Connection *connection, GSocketConnection *server)
{
    GSocket *socket = g_socket_connection_get_socket(server);
    tcp_reset_on_close(fd_of(server));
    /* Only for speed. */
    (void)g_socket_set_option(socket, IPPROTO_TCP, TCP_NODELAY, 1, nullptr);
    g_socket_set_keepalive(socket, true);
    g_socket_set_timeout(socket, 0);
    g_socket_set_timeout(g_socket_connection_get_socket(connection->client), 0);
}

/* Where nothing listens inside, the command may have meant the host, and its refusal names the rule for that.
 */
static GSocketConnection *connect_inside(Connection *connection, const char *typed, guint port)
{
    g_autofree char *host = port ? host_canonical(typed) : nullptr;
    if (!host || !host_means_this_machine(host) || connection_rule_names(connection, host, port))
        return nullptr;
    GSocketConnection *server = inside_connect(connection->scope, host, port);
    if (server) {
        connection->host = g_steal_pointer(&host);
        connection->port = port;
    }
    return server;
}

bool connection_dial(Connection *connection, const char *host, guint port, Upstream *upstream, GError **error)
{
    GSocketConnection *inside = connection->is_redirected ? nullptr : connect_inside(connection, host, port);
    if (inside) {
        configure_for_relay(connection, inside);
        return connection_set_server(connection, inside, error);
    }
    g_autoptr(GPtrArray) addresses = strings_new();
    g_autoptr(GError) failure = nullptr;
    if (!connection_check_host(connection, host, port, error))
        return false;
    if (!resolve(connection, addresses, &failure))
        return connection_refuse_as_private(connection, error);
    connection_report_allowed(connection);

    g_autofree char *proxy = find_upstream(connection, upstream != nullptr);
    GSocketConnection *server = nullptr;
    if (proxy) {
        /* Behind a proxy, a host often cannot resolve outside names at all. */
        g_clear_error(&failure);
        server = connect_upstream(connection, proxy, upstream, &failure);
    } else if (!failure) {
        server = connect_directly(connection, addresses, &failure);
    }
    if (!server)
        return fail(error, BERTH_ERROR_UNAVAILABLE, "cannot connect to %s: %s", connection->host,
                    failure->message);
    configure_for_relay(connection, server);
    return connection_set_server(connection, server, error);
}
