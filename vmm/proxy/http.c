/* CONNECT, and plain requests. Each connection carries one request, since the next might be for another host.
 */
#include "proxy/proxy.h"

#include <libsoup/soup.h>

#define LINE_END "\r\n"

void http_send_failure(Connection *connection, const GError *error)
{
    bool refused = g_error_matches(error, BERTH_ERROR, BERTH_ERROR_POLICY);
    /* Of the answer to a CONNECT, many clients show only the first line. */
    const char *status = refused ? "403 Forbidden (blocked-by-allowlist)"
                         : g_error_matches(error, BERTH_ERROR, BERTH_ERROR_INVALID) ? "400 Bad Request"
                                                                                    : "502 Bad Gateway";
    g_autofree char *body = g_strdup_printf("berth: %s\n", error->message);
    g_autofree char *response = g_strdup_printf(
        "HTTP/1.1 %s" LINE_END "%sContent-Type: text/plain; charset=utf-8" LINE_END
        "Content-Length: %zu" LINE_END "Connection: close" LINE_END LINE_END "%s",
        status, refused ? "X-Proxy-Error: blocked-by-allowlist" LINE_END : "", strlen(body), body);
    send_last_words(connection, response, strlen(response));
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
    if (send_all(connection, connection->client, established, strlen(established)))
        start_tunnel(connection);
    return true;
}

static bool forward_line(Connection *connection, char **line)
{
    g_free(*line);
    *line = client_read_until(connection, LINE_END);
    /* A line that a lenient server would end elsewhere could hide another request. */
    return *line && strcspn(*line, LINE_END) == strlen(*line) - 2 &&
           send_all(connection, connection->server, *line, strlen(*line));
}

static bool forward_chunks(Connection *connection)
{
    g_autofree char *line = nullptr;
    for (guint64 size = 1; size > 0;) {
        if (!forward_line(connection, &line))
            return false;
        g_autofree char *digits = g_strndup(line, strcspn(line, ";\r"));
        if (!g_ascii_string_to_unsigned(digits, 16, 0, G_MAXINT32, &size, nullptr) ||
            (size > 0 && !(forward_bytes(connection, size) && forward_line(connection, &line) &&
                           g_str_equal(line, LINE_END))))
            return false;
    }
    while (forward_line(connection, &line))
        if (g_str_equal(line, LINE_END))
            return true;
    return false;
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
                                               "Upgrade", "Host"};
    g_autofree char *place = host_with_port(connection->host, connection->port);
    const char *query = g_uri_get_query(url);
    if (connection->port == 80)
        *strrchr(place, ':') = '\0';
    for (gsize i = 0; i < G_N_ELEMENTS(for_this_hop); i++)
        soup_message_headers_remove(headers, for_this_hop[i]);
    soup_message_headers_replace(headers, "Connection", "close");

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

static bool read_framing(SoupMessageHeaders *headers, bool *chunked, guint64 *length)
{
    const char *encoding = soup_message_headers_get_list(headers, "Transfer-Encoding");
    const char *stated = soup_message_headers_get_list(headers, "Content-Length");
    *chunked = encoding != nullptr;
    *length = 0;
    return encoding ? !stated && g_ascii_strcasecmp(encoding, "chunked") == 0
                    : !stated || g_ascii_string_to_unsigned(stated, 10, 0, G_MAXINT64, length, nullptr);
}

static bool forward_request(Connection *connection, const char *method, const char *target,
                            SoupHTTPVersion version, SoupMessageHeaders *headers, GError **error)
{
    g_autoptr(GUri) url =
        is_plain_word(target) && is_plain_word(method)
            ? g_uri_parse(target,
                          G_URI_FLAGS_ENCODED | G_URI_FLAGS_PARSE_RELAXED | G_URI_FLAGS_SCHEME_NORMALIZE,
                          nullptr)
            : nullptr;
    bool chunked;
    guint64 length;
    if (!url || !g_uri_get_host(url) || !g_str_equal(g_uri_get_scheme(url), "http"))
        return fail(error, BERTH_ERROR_INVALID,
                    "a proxy takes an http:// URL, and CONNECT for anything else");
    if (!read_framing(headers, &chunked, &length))
        return fail(error, BERTH_ERROR_INVALID, "the request's length is unclear");
    Upstream upstream = {0};
    bool dialled =
        connection_dial(connection, g_uri_get_host(url), (guint)g_uri_get_port(url), &upstream, error);
    g_autoptr(GString) head =
        dialled ? rewrite_head(connection, method, url, version, headers, &upstream) : nullptr;
    g_free(upstream.credentials);
    if (!dialled)
        return false;
    connection_start_pumps(connection, false);
    /* A further request makes the server close after this one's response, and the client ask again. */
    if (send_all(connection, connection->server, head->str, head->len) &&
        (chunked ? forward_chunks(connection) : forward_bytes(connection, length)))
        client_peek(connection, 1);
    g_socket_shutdown(g_socket_connection_get_socket(connection->server), false, true, nullptr);
    client_drain(connection);
    return true;
}

void http_serve(Connection *connection)
{
    g_autoptr(GError) error = nullptr;
    g_autoptr(SoupMessageHeaders) headers = soup_message_headers_new(SOUP_MESSAGE_HEADERS_REQUEST);
    g_autofree char *head = client_read_until(connection, LINE_END LINE_END);
    g_autofree char *method = nullptr;
    g_autofree char *target = nullptr;
    SoupHTTPVersion version;
    if (!head || soup_headers_parse_request(head, (int)strlen(head) - 2, headers, &method, &target,
                                            &version) != SOUP_STATUS_OK)
        g_set_error(&error, BERTH_ERROR, BERTH_ERROR_INVALID,
                    "the request is not HTTP, or its head is larger than 64 KiB");
    else if (g_str_equal(method, "CONNECT"))
        open_tunnel(connection, target, &error);
    else
        forward_request(connection, method, target, version, headers, &error);
    if (error)
        http_send_failure(connection, error);
}
