/* What a client says before its bytes flow: nothing, SOCKS5 (RFC 1928), or HTTP. */
#include "proxy/proxy.h"

#include "base/tunnel.h"

#include <arpa/inet.h>

#define SOCKS_VERSION 5
#define SOCKS_CONNECT 1
#define SOCKS_NO_AUTHENTICATION 0
#define SOCKS_NO_ACCEPTABLE_METHOD 0xff
#define FIRST_WORDS_US 100000
#define MAX_DRAINED ((gsize)1024 * 1024)

enum {
    SOCKS_IPV4 = 1,
    SOCKS_NAME = 3,
    SOCKS_IPV6 = 4
};
enum {
    SOCKS_SUCCEEDED = 0,
    SOCKS_NOT_ALLOWED = 2,
    SOCKS_UNREACHABLE = 4,
    SOCKS_NOT_SUPPORTED = 7
};

const guint8 *client_peek(Connection *connection, gsize count)
{
    while (g_buffered_input_stream_get_available(connection->input) < count)
        if (g_buffered_input_stream_fill(connection->input, -1, connection->cancellable, nullptr) <= 0)
            return nullptr;
    return g_buffered_input_stream_peek_buffer(connection->input, nullptr);
}

static void take(Connection *connection, gsize count)
{
    g_input_stream_skip(G_INPUT_STREAM(connection->input), count, nullptr, nullptr);
}

char *client_read_until(Connection *connection, const char *end)
{
    for (gsize held = 0; held < MAX_HEAD_SIZE && client_peek(connection, held + 1);) {
        const char *data = g_buffered_input_stream_peek_buffer(connection->input, &held);
        const char *found = memmem(data, held, end, strlen(end));
        gsize size = found ? (gsize)(found - data) + strlen(end) : held;
        if (memchr(data, '\0', size))
            break;
        if (found) {
            char *text = g_strndup(data, size);
            take(connection, size);
            return text;
        }
    }
    return nullptr;
}

bool send_all(Connection *connection, GSocketConnection *to, const void *data, gsize size)
{
    return g_output_stream_write_all(g_io_stream_get_output_stream(G_IO_STREAM(to)), data, size, nullptr,
                                     connection->cancellable, nullptr);
}

bool forward_bytes(Connection *connection, guint64 count)
{
    for (gsize size; count > 0; count -= size) {
        const guint8 *data = client_peek(connection, 1);
        size = MIN(count, g_buffered_input_stream_get_available(connection->input));
        if (!data || !send_all(connection, connection->server, data, size))
            return false;
        take(connection, size);
    }
    return true;
}

void start_tunnel(Connection *connection)
{
    if (forward_bytes(connection, g_buffered_input_stream_get_available(connection->input)))
        connection_start_pumps(connection, true);
}

void client_drain(Connection *connection)
{
    for (gssize count = 1, total = 0; count > 0 && (gsize)total < MAX_DRAINED; total += count)
        count = g_input_stream_skip(G_INPUT_STREAM(connection->input), MAX_HEAD_SIZE, connection->cancellable,
                                    nullptr);
}

void send_last_words(Connection *connection, const void *data, gsize size)
{
    GSocket *socket = g_socket_connection_get_socket(connection->client);
    send_all(connection, connection->client, data, size);
    g_socket_shutdown(socket, false, true, nullptr);
    g_socket_set_timeout(socket, 1);
    client_drain(connection);
}

static bool socks_agree(Connection *connection)
{
    const guint8 *offer = client_peek(connection, 2);
    gsize count = offer ? offer[1] : 0;
    if (!offer || !(offer = client_peek(connection, 2 + count)))
        return false;
    bool agreed = memchr(offer + 2, SOCKS_NO_AUTHENTICATION, count) != nullptr;
    take(connection, 2 + count);
    return send_all(connection, connection->client,
                    (guint8[]){SOCKS_VERSION, agreed ? SOCKS_NO_AUTHENTICATION : SOCKS_NO_ACCEPTABLE_METHOD},
                    2) &&
           agreed;
}

static guint8 socks_connect(Connection *connection)
{
    const guint8 *request = client_peek(connection, 5);
    guint8 kind = request ? request[3] : 0;
    if (!request || request[1] != SOCKS_CONNECT ||
        (kind != SOCKS_NAME && kind != SOCKS_IPV4 && kind != SOCKS_IPV6))
        return SOCKS_NOT_SUPPORTED;
    gsize start = kind == SOCKS_NAME ? 5 : 4;
    gsize length = kind == SOCKS_NAME   ? request[4]
                   : kind == SOCKS_IPV4 ? sizeof(struct in_addr)
                                        : sizeof(struct in6_addr);
    if (!(request = client_peek(connection, start + length + 2)))
        return SOCKS_NOT_SUPPORTED;
    char host[G_MAXUINT8 + 1] = "";
    if (kind == SOCKS_NAME)
        memcpy(host, request + start, length);
    else
        inet_ntop(kind == SOCKS_IPV4 ? AF_INET : AF_INET6, request + start, host, sizeof host);
    guint port = (guint)request[start + length] << 8 | request[start + length + 1];
    take(connection, start + length + 2);
    connection->wants_tunnel = true;
    g_autoptr(GError) error = nullptr;
    if (connection_dial(connection, host, port, nullptr, &error))
        return SOCKS_SUCCEEDED;
    return g_error_matches(error, BERTH_ERROR, BERTH_ERROR_POLICY) ? SOCKS_NOT_ALLOWED : SOCKS_UNREACHABLE;
}

static void socks_serve(Connection *connection)
{
    if (!socks_agree(connection))
        return;
    guint8 reply[10] = {SOCKS_VERSION, socks_connect(connection), 0, SOCKS_IPV4};
    if (reply[1] != SOCKS_SUCCEEDED)
        send_last_words(connection, reply, sizeof reply);
    else if (send_all(connection, connection->client, reply, sizeof reply))
        start_tunnel(connection);
}

/* The client believes itself connected already. Only one that turns out to speak HTTP can be told why not. */
static void serve_transparently(Connection *connection, const char *host, guint port)
{
    g_autoptr(GError) error = nullptr;
    if (connection_dial(connection, host, port, nullptr, &error)) {
        start_tunnel(connection);
        return;
    }
    GSocket *socket = g_socket_connection_get_socket(connection->client);
    bool refused = g_error_matches(error, BERTH_ERROR, BERTH_ERROR_POLICY);
    gsize held = 0;
    const char *words =
        refused && g_socket_condition_timed_wait(socket, G_IO_IN, FIRST_WORDS_US, nullptr, nullptr) &&
                client_peek(connection, 1)
            ? g_buffered_input_stream_peek_buffer(connection->input, &held)
            : nullptr;
    if (words && memmem(words, held, " HTTP/1.", strlen(" HTTP/1.")))
        http_send_failure(connection, error);
    else
        tcp_reset_on_close(g_socket_get_fd(socket));
}

void connection_serve(Connection *connection, const char *host, guint port)
{
    const guint8 *first = port ? nullptr : client_peek(connection, 1);
    if (port)
        serve_transparently(connection, host, port);
    else if (first && *first == SOCKS_VERSION)
        socks_serve(connection);
    else if (first)
        http_serve(connection);
}
