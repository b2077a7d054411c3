/* What a command says to the proxy. Nothing is dialled: an allowed host gets a socket that leads nowhere. */
#include "fuzz.h"

#include "proxy/proxy.h"

#include <sys/socket.h>

static GSocketConnection *connection_to(int *peer)
{
    int ends[2];
    g_assert_true(make_socket_pair(ends, nullptr));
    *peer = ends[1];
    g_autoptr(GSocket) socket = g_socket_new_from_fd(ends[0], nullptr);
    g_socket_set_timeout(socket, 1);
    return g_socket_connection_factory_create_connection(socket);
}

static int server_end = -1;

bool connection_dial(Connection *connection, const char *host, guint port, Upstream *upstream, GError **error)
{
    g_autofree char *canonical = host ? host_canonical(host) : nullptr;
    if (!canonical || port % 2)
        return fail(error, BERTH_ERROR_POLICY, "refused");
    g_assert_null(connection->server);
    connection->server = connection_to(&server_end);
    return true;
}

void connection_relay(Connection *connection, Relay relay)
{
    g_assert_nonnull(connection->server);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    auto_fd client_end = -1;
    g_autoptr(GSocketConnection) client = connection_to(&client_end);
    g_autoptr(GInputStream) input =
        g_buffered_input_stream_new_sized(g_io_stream_get_input_stream(G_IO_STREAM(client)), MAX_HEAD_SIZE);
    Connection connection = {.client = client, .input = G_BUFFERED_INPUT_STREAM(input)};
    g_assert_true(write_all(client_end, data, MIN(size, 65536)));
    g_assert_no_errno(shutdown(client_end, SHUT_WR));
    connection_serve(&connection, "", 0);
    g_clear_object(&connection.server);
    close_fd(&server_end);
    return 0;
}
