/* SOCKS5 (RFC 1928): the CONNECT command, without authentication. */
#include "proxy/proxy.h"

#include <arpa/inet.h>

static constexpr guint8 COMMAND_CONNECT = 1;
static constexpr guint8 NO_AUTHENTICATION = 0;
static constexpr guint8 NO_ACCEPTABLE_METHOD = 0xff;

typedef enum : guint8 {
    ADDRESS_IPV4 = 1,
    ADDRESS_NAME = 3,
    ADDRESS_IPV6 = 4,
} AddressType;

typedef enum : guint8 {
    REPLY_SUCCEEDED = 0,
    REPLY_NOT_ALLOWED = 2,
    REPLY_UNREACHABLE = 4,
    REPLY_NOT_SUPPORTED = 7,
} ReplyCode;

/* The client sends its version, a count, and that many methods. */
static bool agree_on_method(Connection *connection)
{
    const guint8 *offer = client_peek(connection, 2);
    if (!offer)
        return false;
    gsize count = offer[1];
    offer = client_peek(connection, 2 + count);
    if (!offer)
        return false;
    bool acceptable = memchr(offer + 2, NO_AUTHENTICATION, count) != nullptr;
    client_skip(connection, 2 + count);
    if (acceptable)
        return send_all(connection, connection->client, (guint8[]){SOCKS_VERSION, NO_AUTHENTICATION}, 2);
    send_final_reply(connection, (guint8[]){SOCKS_VERSION, NO_ACCEPTABLE_METHOD}, 2);
    return false;
}

static char *read_name(Connection *connection)
{
    const guint8 *data = client_peek(connection, 1);
    if (!data)
        return nullptr;
    gsize length = data[0];
    data = client_peek(connection, 1 + length);
    if (!data || memchr(data + 1, '\0', length))
        return nullptr;
    char *name = g_strndup((const char *)data + 1, length);
    client_skip(connection, 1 + length);
    return name;
}

static char *read_address(Connection *connection, int family, gsize size)
{
    const guint8 *data = client_peek(connection, size);
    if (!data)
        return nullptr;
    char text[INET6_ADDRSTRLEN];
    char *address = g_strdup(inet_ntop(family, data, text, sizeof text));
    client_skip(connection, size);
    return address;
}

static char *read_host(Connection *connection, AddressType type)
{
    switch (type) {
    case ADDRESS_IPV4:
        return read_address(connection, AF_INET, sizeof(struct in_addr));
    case ADDRESS_IPV6:
        return read_address(connection, AF_INET6, sizeof(struct in6_addr));
    case ADDRESS_NAME:
        return read_name(connection);
    default:
        return nullptr;
    }
}

/* The client sends its version, a command, a reserved byte, the type of its address, the address and a port.
 */
static ReplyCode serve_request(Connection *connection)
{
    const guint8 *head = client_peek(connection, 4);
    if (!head || head[1] != COMMAND_CONNECT)
        return REPLY_NOT_SUPPORTED;
    AddressType type = head[3];
    client_skip(connection, 4);
    g_autofree char *host = read_host(connection, type);
    if (!host)
        return REPLY_NOT_SUPPORTED;
    const guint8 *port_bytes = client_peek(connection, 2);
    if (!port_bytes)
        return REPLY_NOT_SUPPORTED;
    guint port = (guint)port_bytes[0] << 8 | port_bytes[1];
    client_skip(connection, 2);

    connection->wants_tunnel = true;
    g_autoptr(GError) error = nullptr;
    if (connection_dial(connection, host, port, nullptr, &error))
        return REPLY_SUCCEEDED;
    return g_error_matches(error, BERTH_ERROR, BERTH_ERROR_POLICY) ? REPLY_NOT_ALLOWED : REPLY_UNREACHABLE;
}

void socks_serve(Connection *connection)
{
    if (!agree_on_method(connection))
        return;
    ReplyCode code = serve_request(connection);
    /* It ends with the proxy's own address and port, which are left at zero. */
    const guint8 reply[10] = {SOCKS_VERSION, code, 0, ADDRESS_IPV4};
    if (code == REPLY_SUCCEEDED)
        start_tunnel(connection, reply, sizeof reply);
    else
        send_final_reply(connection, reply, sizeof reply);
}
