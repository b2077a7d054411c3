/* What the proxy makes of a client's bytes: HTTP, CONNECT and SOCKS. Dialling is replaced, so nothing is
 * connected. */
#include "proxy/proxy.h"

#include <sys/socket.h>

#define BYTES(literal) {literal, sizeof(literal) - 1}

typedef struct {
    const char *data;
    gsize size;
} Bytes;

typedef struct {
    const char *name;
    Bytes request;
    const char *dialled; /* HOST PORT, or NULL */
    Bytes reply;         /* how what the client gets begins */
    const char *forwarded;
    bool becomes_tunnel;
    const char *redirected_to; /* on port 80 */
} Exchange;

#define GET "GET http://a.test/ HTTP/1.1\r\n"
#define POST "POST http://a.test/ HTTP/1.1\r\n"
#define CHUNKED POST "Transfer-Encoding: chunked\r\n\r\n"
#define CLOSE "Connection: close\r\n"
#define CHUNKED_HEAD "POST / HTTP/1.1\r\nHost: a.test\r\nTransfer-Encoding: chunked\r\n" CLOSE "\r\n"
#define BAD_REQUEST BYTES("HTTP/1.1 400 ")
#define SOCKS_HELLO "\5\1\0"

static const Exchange exchanges[] = {
    {"http/plain", BYTES("GET http://a.test:81/p%20q?r HTTP/1.0\r\n\r\n"), "a.test 81",
     .forwarded = "GET /p%20q?r HTTP/1.0\r\nHost: a.test:81\r\n" CLOSE "\r\n"},
    {"http/hop-headers",
     BYTES(GET "Host: forged\r\nProxy-Authorization: x\r\nConnection: keep-alive\r\n\r\n"), "a.test 80",
     .forwarded = "GET / HTTP/1.1\r\nHost: a.test\r\n" CLOSE "\r\n"},
    {"http/user-is-no-host", BYTES("GET http://a.test@refused.test/ HTTP/1.1\r\n\r\n"), "refused.test 80",
     BYTES("HTTP/1.1 403 ")},
    {"http/upstream", BYTES("GET http://far.test/ HTTP/1.1\r\n\r\n"), "far.test 80",
     .forwarded =
         "GET http://far.test/ HTTP/1.1\r\nHost: far.test\r\nProxy-Authorization: Basic c2VjcmV0\r\n" CLOSE
         "\r\n"},
    {"http/one-request", BYTES(POST "Content-Length: 2\r\n\r\nab" GET "\r\n"), "a.test 80",
     .forwarded = "POST / HTTP/1.1\r\nHost: a.test\r\nContent-Length: 2\r\n" CLOSE "\r\nab"},
    {"http/chunks", BYTES(CHUNKED "2;x\r\nab\r\n0\r\nT: 1\r\n\r\n" GET "\r\n"), "a.test 80",
     .forwarded = CHUNKED_HEAD "2;x\r\nab\r\n0\r\nT: 1\r\n\r\n"},
    {"http/chunk-with-bare-newline", BYTES(CHUNKED "2;\nab\r\n0\r\n\r\n"), "a.test 80",
     .forwarded = CHUNKED_HEAD},
    {"http/chunk-too-large", BYTES(CHUNKED "10000000000000001\r\na\r\n"), "a.test 80",
     .forwarded = CHUNKED_HEAD "10000000000000001\r\n"},
    {"http/two-framings", BYTES(POST "Content-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n"),
     .reply = BAD_REQUEST},
    {"http/two-lengths", BYTES(POST "Content-Length: 1\r\nContent-Length: 2\r\n\r\n"), .reply = BAD_REQUEST},
    {"http/negative-length", BYTES(POST "Content-Length: -1\r\n\r\n"), .reply = BAD_REQUEST},
    {"http/other-encoding", BYTES(POST "Transfer-Encoding: gzip, chunked\r\n\r\n"), .reply = BAD_REQUEST},
    {"http/other-scheme", BYTES("GET https://a.test/ HTTP/1.1\r\n\r\n"), .reply = BAD_REQUEST},
    {"http/no-host", BYTES("GET / HTTP/1.1\r\nHost: a.test\r\n\r\n"), .reply = BAD_REQUEST},
    {"http/nul", BYTES(GET "X: \0\r\n\r\n"), .reply = BAD_REQUEST},
    {"http/cut-short", BYTES(GET), .reply = BAD_REQUEST},
    {"http/unreachable", BYTES("GET http://down.test/ HTTP/1.1\r\n\r\n"), "down.test 80",
     BYTES("HTTP/1.1 502 ")},

    {"connect/early-bytes", BYTES("CONNECT a.test:443 HTTP/1.1\r\n\r\nhello"), "a.test 443",
     BYTES("HTTP/1.1 200 "), "hello", true},
    {"connect/ipv6", BYTES("CONNECT [::1]:22 HTTP/1.1\r\n\r\n"), "[::1] 22", BYTES("HTTP/1.1 200 "), "",
     true},
    {"connect/refused", BYTES("CONNECT refused.test:443 HTTP/1.1\r\n\r\n"), "refused.test 443",
     BYTES("HTTP/1.1 403 ")},
    {"connect/bad-port", BYTES("CONNECT a.test:65536 HTTP/1.1\r\n\r\n"), .reply = BAD_REQUEST},

    {"socks/name", BYTES(SOCKS_HELLO "\5\1\0\3\6a.test\1\273hello"), "a.test 443", BYTES("\5\0\5\0"), "hello",
     true},
    {"socks/ipv4", BYTES(SOCKS_HELLO "\5\1\0\1\300\0\2\1\0\26"), "192.0.2.1 22", BYTES("\5\0\5\0"), "", true},
    {"socks/ipv6", BYTES(SOCKS_HELLO "\5\1\0\4\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\1\0\26"), "::1 22",
     BYTES("\5\0\5\0"), "", true},
    {"socks/refused", BYTES(SOCKS_HELLO "\5\1\0\3\14refused.test\0\26"), "refused.test 22",
     BYTES("\5\0\5\2")},
    {"socks/unreachable", BYTES(SOCKS_HELLO "\5\1\0\3\11down.test\0\26"), "down.test 22", BYTES("\5\0\5\4")},
    {"socks/only-passwords", BYTES("\5\1\2"), .reply = BYTES("\5\377")},
    {"socks/bind", BYTES(SOCKS_HELLO "\5\2\0\3\6a.test\0\26"), .reply = BYTES("\5\0\5\7")},
    {"socks/nul-in-name", BYTES(SOCKS_HELLO "\5\1\0\3\10a.test\0x\0\26"), .reply = BYTES("\5\0\5\7")},
    {"socks/unknown-address", BYTES(SOCKS_HELLO "\5\1\0\2\0\0\0\0\0\26"), .reply = BYTES("\5\0\5\7")},
    {"socks/cut-short", BYTES(SOCKS_HELLO "\5\1\0\3\377a"), .reply = BYTES("\5\0\5\7")},

    {"redirected/allowed", BYTES(""), "a.test 80", .forwarded = "", .becomes_tunnel = true,
     .redirected_to = "a.test"},
    {"redirected/refused-http", BYTES("GET / HTTP/1.1\r\n"), "refused.test 80", BYTES("HTTP/1.1 403 "),
     .redirected_to = "refused.test"},
    {"redirected/refused-other", BYTES("SSH-2.0\r\n"), "refused.test 80", .redirected_to = "refused.test"},
};

/* What the proxy has done in one exchange. */
static char *dialled;
static int server_end = -1;
static bool became_tunnel;

static GSocketConnection *connection_to(int *peer)
{
    int ends[2];
    g_assert_true(make_socket_pair(ends, nullptr));
    *peer = ends[1];
    g_autoptr(GSocket) socket = g_socket_new_from_fd(ends[0], nullptr);
    return g_socket_connection_factory_create_connection(socket);
}

bool connection_dial(Connection *connection, const char *host, guint port, Upstream *upstream, GError **error)
{
    g_assert_null(dialled);
    dialled = g_strdup_printf("%s %u", host, port);
    if (g_str_equal(host, "refused.test"))
        return fail(error, BERTH_ERROR_POLICY, "refused");
    if (g_str_equal(host, "down.test"))
        return fail(error, BERTH_ERROR_UNAVAILABLE, "down");
    if (g_str_equal(host, "far.test"))
        *upstream = (Upstream){.to_proxy = true, .credentials = g_strdup("c2VjcmV0")};
    connection->host = g_strdup(host);
    connection->port = port;
    connection->server = connection_to(&server_end);
    return true;
}

void connection_relay(Connection *connection, Relay relay)
{
    became_tunnel |= relay == RELAY_UPLOAD;
}

static GString *read_waiting(int fd)
{
    char bytes[4096];
    ssize_t count = recv(fd, bytes, sizeof bytes, MSG_DONTWAIT);
    return g_string_new_len(bytes, MAX(count, 0));
}

static void test_exchange(gconstpointer data)
{
    const Exchange *exchange = data;
    auto_fd client_end = -1;
    g_autoptr(GSocketConnection) client = connection_to(&client_end);
    g_autoptr(GInputStream) input =
        g_buffered_input_stream_new_sized(g_io_stream_get_input_stream(G_IO_STREAM(client)), MAX_HEAD_SIZE);
    Connection connection = {.client = client, .input = G_BUFFERED_INPUT_STREAM(input)};
    g_assert_true(write_all(client_end, exchange->request.data, exchange->request.size));
    g_assert_no_errno(shutdown(client_end, SHUT_WR));
    became_tunnel = false;

    connection_serve(&connection, exchange->redirected_to, exchange->redirected_to ? 80 : 0);

    g_autoptr(GString) reply = read_waiting(client_end);
    g_autoptr(GString) forwarded = read_waiting(server_end);
    if (exchange->reply.size > 0)
        g_string_truncate(reply, exchange->reply.size);
    g_assert_cmpstr(dialled, ==, exchange->dialled);
    g_assert_cmpmem(reply->str, reply->len, exchange->reply.data, exchange->reply.size);
    g_assert_cmpstr(connection.server ? forwarded->str : nullptr, ==, exchange->forwarded);
    g_assert_cmpint(became_tunnel, ==, exchange->becomes_tunnel);
    g_clear_pointer(&dialled, g_free);
    g_clear_object(&connection.server);
    g_free(connection.host);
    close_fd(&server_end);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, nullptr);
    for (gsize i = 0; i < G_N_ELEMENTS(exchanges); i++) {
        g_autofree char *path = g_strconcat("/", exchanges[i].name, nullptr);
        g_test_add_data_func(path, &exchanges[i], test_exchange);
    }
    return g_test_run();
}
