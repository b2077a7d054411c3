/* Reads from the client and writes to either side, in a connection's own thread. All of it can be cancelled.
 */
#include "proxy/proxy.h"

#include "base/socket-end.h"

static constexpr gsize MAX_DRAINED = (gsize)1024 * 1024;
static constexpr guint DRAIN_DEADLINE_S = 1;

const guint8 *client_peek(Connection *connection, gsize count)
{
    while (g_buffered_input_stream_get_available(connection->input) < count)
        if (g_buffered_input_stream_fill(connection->input, -1, connection->cancellable, nullptr) <= 0)
            return nullptr;
    return g_buffered_input_stream_peek_buffer(connection->input, nullptr);
}

void client_skip(Connection *connection, gsize count)
{
    /* They are in the buffer, so this cannot fail. */
    (void)g_input_stream_skip(G_INPUT_STREAM(connection->input), count, nullptr, nullptr);
}

char *client_read_until(Connection *connection, const char *end)
{
    gsize held = 0;
    while (held < MAX_HEAD_SIZE && client_peek(connection, held + 1)) {
        const char *data = g_buffered_input_stream_peek_buffer(connection->input, &held);
        const char *found = memmem(data, held, end, strlen(end));
        gsize size = found ? (gsize)(found - data) + strlen(end) : held;
        if (memchr(data, '\0', size))
            return nullptr;
        if (found) {
            char *text = g_strndup(data, size);
            client_skip(connection, size);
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
    while (count > 0) {
        const guint8 *data = client_peek(connection, 1);
        if (!data)
            return false;
        gsize size = MIN(count, g_buffered_input_stream_get_available(connection->input));
        if (!send_all(connection, connection->server, data, size))
            return false;
        client_skip(connection, size);
        count -= size;
    }
    return true;
}

void start_tunnel(Connection *connection, const void *reply, gsize size)
{
    /* A client that has gone may have sent bytes ahead. They are still passed on, and the relays find its
     * end. */
    if (size > 0)
        (void)send_all(connection, connection->client, reply, size);
    connection_relay(connection, RELAY_DOWNLOAD);
    bool forwarded = forward_bytes(connection, g_buffered_input_stream_get_available(connection->input));
    connection_relay(connection, forwarded ? RELAY_UPLOAD : RELAY_END_OF_UPLOAD);
}

/* Closing a socket with unread bytes in it resets the connection, and the client may then miss the reply. */
static void drain_client(Connection *connection)
{
    g_socket_set_timeout(g_socket_connection_get_socket(connection->client), DRAIN_DEADLINE_S);
    for (gsize total = 0; total < MAX_DRAINED;) {
        gssize count = g_input_stream_skip(G_INPUT_STREAM(connection->input), MAX_HEAD_SIZE,
                                           connection->cancellable, nullptr);
        if (count <= 0)
            return;
        total += (gsize)count;
    }
}

void send_final_reply(Connection *connection, const void *reply, gsize size)
{
    if (!send_all(connection, connection->client, reply, size))
        return;
    socket_finish(fd_of(connection->client));
    drain_client(connection);
}
