/* Finds out what a client says before its bytes flow: SOCKS5, HTTP, or nothing because it was redirected
 * here. */
#include "proxy/proxy.h"

/* How long a refused client is given to show that it speaks HTTP. */
static constexpr gint64 FIRST_BYTES_US = 100'000;

static bool speaks_http(Connection *connection)
{
    static const char version[] = " HTTP/1.";
    GSocket *socket = g_socket_connection_get_socket(connection->client);
    if (!g_socket_condition_timed_wait(socket, G_IO_IN, FIRST_BYTES_US, nullptr, nullptr))
        return false;
    if (!client_peek(connection, 1))
        return false;
    gsize held;
    const char *data = g_buffered_input_stream_peek_buffer(connection->input, &held);
    return memmem(data, held, version, strlen(version)) != nullptr;
}

/* The client believes itself connected already. Only one that turns out to speak HTTP can be told why not. */
static void serve_redirected(Connection *connection, const char *host, guint port)
{
    g_autoptr(GError) error = nullptr;
    connection->is_redirected = true;
    if (connection_dial(connection, host, port, nullptr, &error)) {
        start_tunnel(connection, nullptr, 0);
        return;
    }
    if (g_error_matches(error, BERTH_ERROR, BERTH_ERROR_POLICY) && speaks_http(connection))
        http_send_failure(connection, error);
}

void connection_serve(Connection *connection, const char *host, guint port)
{
    if (port) {
        serve_redirected(connection, host, port);
        return;
    }
    const guint8 *first = client_peek(connection, 1);
    if (!first)
        return;
    if (*first == SOCKS_VERSION)
        socks_serve(connection);
    else
        http_serve(connection);
}
