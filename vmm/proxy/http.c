/*
 * The HTTP proxy: CONNECT, and plain requests. Each connection carries one request, since the next might be
 * for another host. libsoup parses the head, and this file finds where the body ends.
 */
#include "proxy/proxy.h"

#include <libsoup/soup.h>
#include <sys/socket.h>

#define LINE_END "\r\n"

void http_send_failure(Connection *connection, const GError *error)
{
    bool refused = g_error_matches(error, BERTH_ERROR, BERTH_ERROR_POLICY);
    /* Of the answer to a CONNECT, many clients show only the first line. */
    const char *status = "502 Bad Gateway";
    if (refused)
        status = "403 Forbidden (blocked-by-allowlist)";
    else if (g_error_matches(error, BERTH_ERROR, BERTH_ERROR_INVALID))
        status = "400 Bad Request";
    g_autofree char *body = g_strdup_printf("berth: %s\n", error->message);
    g_autofree char *response = g_strdup_printf(
        "HTTP/1.1 %s" LINE_END "%sContent-Type: text/plain; charset=utf-8" LINE_END
        "Content-Length: %zu" LINE_END "Connection: close" LINE_END LINE_END "%s",
        status, refused ? "X-Proxy-Error: blocked-by-allowlist" LINE_END : "", strlen(body), body);
    send_final_reply(connection, response, strlen(response));
}

static bool open_tunnel(Connection *connection, const char *target, GError **error)
{
    static const char established[] = "HTTP/1.1 200 Connection established" LINE_END LINE_END;
    g_autofree char *host = nullptr;
    guint port = 0;
    if (!host_split_port(target, &host, &port))
        return fail(error, BERTH_ERROR_INVALID, "CONNECT takes HOST:PORT");
    connection->wants_tunnel = true;
    if (!connection_dial(connection, host, port, nullptr, error))
        return false;
    start_tunnel(connection, established, strlen(established));
    return true;
}

/* Returns the line that it has passed on, or NULL. */
static char *forward_line(Connection *connection)
{
    g_autofree char *line = client_read_until(connection, LINE_END);
    /* A line that a lenient server would end elsewhere could hide another request. */
    if (!line || strcspn(line, LINE_END) != strlen(line) - strlen(LINE_END))
        return nullptr;
    if (!send_all(connection, connection->server, line, strlen(line)))
        return nullptr;
    return g_steal_pointer(&line);
}

/* Sets `size`, which is 0 for the last chunk. */
static bool forward_chunk(Connection *connection, guint64 *size)
{
    g_autofree char *head = forward_line(connection);
    if (!head)
        return false;
    g_autofree char *digits = g_strndup(head, strcspn(head, ";\r"));
    if (!g_ascii_string_to_unsigned(digits, 16, 0, G_MAXINT32, size, nullptr))
        return false;
    if (*size == 0)
        return true;
    if (!forward_bytes(connection, *size))
        return false;
    g_autofree char *end = forward_line(connection);
    return g_strcmp0(end, LINE_END) == 0;
}

static bool forward_chunked_body(Connection *connection)
{
    for (guint64 size = 1; size > 0;)
        if (!forward_chunk(connection, &size))
            return false;
    /* Trailers, up to an empty line. */
    for (;;) {
        g_autofree char *line = forward_line(connection);
        if (!line)
            return false;
        if (g_str_equal(line, LINE_END))
            return true;
    }
}

static void append_header(const char *name, const char *value, gpointer head)
{
    g_string_append_printf(head, "%s: %s" LINE_END, name, value);
}

/* Written anew from what was parsed and judged, so that the server cannot read it another way. */
static GString *rewrite_head(const Connection *connection, const char *method, GUri *url,
                             SoupHTTPVersion version, SoupMessageHeaders *headers, const Upstream *upstream)
{
    static const char *const for_this_hop[] = {"Proxy-Connection", "Proxy-Authorization", "Keep-Alive",
                                               "Host"};
    g_autofree char *place = host_with_port(connection->host, connection->port);
    const char *query = g_uri_get_query(url);
    if (connection->port == 80)
        *strrchr(place, ':') = '\0';
    for (gsize i = 0; i < G_N_ELEMENTS(for_this_hop); i++)
        soup_message_headers_remove(headers, for_this_hop[i]);
    bool upgrades = soup_message_headers_get_list(headers, "Upgrade") != nullptr;
    soup_message_headers_replace(headers, "Connection", upgrades ? "Upgrade" : "close");

    GString *head = g_string_new(nullptr);
    g_string_printf(head, "%s %s%s%s%s%s HTTP/1.%d" LINE_END "Host: %s" LINE_END, method,
                    upstream->to_proxy ? "http://" : "", upstream->to_proxy ? place : "", g_uri_get_path(url),
                    query ? "?" : "", query ? query : "", version == SOUP_HTTP_1_1, place);
    if (upstream->credentials)
        g_string_append_printf(head, "Proxy-Authorization: Basic %s" LINE_END, upstream->credentials);
    soup_message_headers_foreach(headers, append_header, head);
    return g_string_append(head, LINE_END);
}

static bool is_plain_word(const char *text)
{
    for (; *text; text++)
        if ((guchar)*text <= ' ')
            return false;
    return true;
}

/* How the end of a request's body is found. */
typedef struct {
    bool chunked;
    guint64 length;
} Framing;

static bool read_framing(SoupMessageHeaders *headers, Framing *framing)
{
    const char *encoding = soup_message_headers_get_list(headers, "Transfer-Encoding");
    const char *length = soup_message_headers_get_list(headers, "Content-Length");
    *framing = (Framing){.chunked = encoding != nullptr};
    if (encoding)
        return !length && g_ascii_strcasecmp(encoding, "chunked") == 0;
    if (length)
        return g_ascii_string_to_unsigned(length, 10, 0, G_MAXINT64, &framing->length, nullptr);
    return true;
}

static GUri *parse_http_url(const char *target)
{
    constexpr GUriFlags flags =
        G_URI_FLAGS_ENCODED | G_URI_FLAGS_PARSE_RELAXED | G_URI_FLAGS_SCHEME_NORMALIZE;
    if (!is_plain_word(target))
        return nullptr;
    g_autoptr(GUri) url = g_uri_parse(target, flags, nullptr);
    if (!url || !g_uri_get_host(url) || !g_str_equal(g_uri_get_scheme(url), "http"))
        return nullptr;
    return g_steal_pointer(&url);
}

static bool send_request(Connection *connection, const GString *head, Framing framing)
{
    if (!send_all(connection, connection->server, head->str, head->len))
        return false;
    if (framing.chunked)
        return forward_chunked_body(connection);
    return forward_bytes(connection, framing.length);
}

/* Waits for the start of the server's answer, and leaves it unread. */
static bool switches_protocols(Connection *connection)
{
    static const char status[] = "HTTP/1.1 101";
    char start[sizeof status] = "";
    GSocket *socket = g_socket_connection_get_socket(connection->server);
    /* The few bytes nearly always come at once. A server that then stalls gets no tunnel. */
    for (guint tries = 0; tries < 100 && strlen(start) < strlen(status); tries++) {
        g_usleep(tries ? 10'000 : 0);
        if (!g_socket_condition_wait(socket, G_IO_IN, connection->cancellable, nullptr))
            return false;
        if (recv(fd_of(connection->server), start, strlen(status), MSG_PEEK | MSG_DONTWAIT) <= 0)
            return false;
    }
    return g_str_equal(start, status);
}

static bool forward_request(Connection *connection, const char *method, const char *target,
                            SoupHTTPVersion version, SoupMessageHeaders *headers, GError **error)
{
    g_autoptr(GUri) url = parse_http_url(target);
    if (!url || !is_plain_word(method))
        return fail(error, BERTH_ERROR_INVALID,
                    "a proxy takes an http:// URL, and CONNECT for anything else");
    Framing framing;
    if (!read_framing(headers, &framing))
        return fail(error, BERTH_ERROR_INVALID, "the request's length is unclear");
    /* A body could keep the server's answer waiting. A server may always decline an upgrade. */
    bool upgrades =
        !framing.chunked && framing.length == 0 && soup_message_headers_get_list(headers, "Upgrade");
    if (!upgrades)
        soup_message_headers_remove(headers, "Upgrade");
    Upstream upstream = {};
    bool dialled =
        connection_dial(connection, g_uri_get_host(url), (guint)g_uri_get_port(url), &upstream, error);
    [[maybe_unused]] g_autofree char *credentials = upstream.credentials;
    if (!dialled)
        return false;
    g_autoptr(GString) head = rewrite_head(connection, method, url, version, headers, &upstream);
    bool was_sent = upgrades && send_request(connection, head, framing);
    if (was_sent && switches_protocols(connection)) {
        start_tunnel(connection, nullptr, 0);
        return true;
    }
    connection_relay(connection, RELAY_DOWNLOAD);
    /*
     * Some servers take an early end for a cancellation, so it waits for the client's end or next request.
     * The server then closes after its response, and the client asks again.
     */
    if (upgrades ? was_sent : send_request(connection, head, framing))
        (void)client_peek(connection, 1);
    connection_relay(connection, RELAY_END_OF_UPLOAD);
    return true;
}

static bool serve_request(Connection *connection, GError **error)
{
    g_autoptr(SoupMessageHeaders) headers = soup_message_headers_new(SOUP_MESSAGE_HEADERS_REQUEST);
    g_autofree char *head = client_read_until(connection, LINE_END LINE_END);
    g_autofree char *method = nullptr;
    g_autofree char *target = nullptr;
    SoupHTTPVersion version;
    if (!head || soup_headers_parse_request(head, (int)(strlen(head) - strlen(LINE_END)), headers, &method,
                                            &target, &version) != SOUP_STATUS_OK)
        return fail(error, BERTH_ERROR_INVALID, "the request is not HTTP, or its head is larger than 64 KiB");
    if (g_str_equal(method, "CONNECT"))
        return open_tunnel(connection, target, error);
    return forward_request(connection, method, target, version, headers, error);
}

void http_serve(Connection *connection)
{
    g_autoptr(GError) error = nullptr;
    if (!serve_request(connection, &error))
        http_send_failure(connection, error);
}
