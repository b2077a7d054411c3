/*
 * Fuzzes the frames that a client of `berth serve` sends. Each request must get one reply that is valid JSON,
 * however the bytes are split. The methods, which would start sandboxes, are replaced by one that reads a
 * spawn's parameters and echoes its name.
 */
#include "fuzz.h"

#include "desktop/connection.h"
#include "desktop/params.h"

#include <signal.h>
#include <sys/socket.h>

static void read_params(JsonObject *params)
{
    /* Only a crash counts here, so the errors have no use. */
    [[maybe_unused]] g_autoptr(GPtrArray) variables = params_environment(params, "/sessions/s", nullptr);
    [[maybe_unused]] g_autoptr(GPtrArray) hosts = params_hosts(params, nullptr);
    int number;
    if (params_signal(params, &number, nullptr))
        g_assert_cmpint(number, >, 0);
}

static void on_request(Connection *connection, JsonNode *message, gpointer data)
{
    guint *requests = data;
    ++*requests;
    g_autoptr(GError) error = nullptr;
    g_autoptr(JsonObject) result = json_object_new();
    JsonObject *params = member_object(node_object(message), "params");
    read_params(params);
    g_autofree char *name = member_text(params, "name", &error);
    if (name)
        object_set_text(result, "name", name);
    connection_reply(connection, message, result, error);
    g_autofree char *method = node_text(member_node(node_object(message), "method"));
    if (g_strcmp0(method, "subscribeEvents") == 0)
        connection_subscribe(connection);
    connection_end_request(connection);
    json_node_unref(message);
}

static void on_congestion(bool congested, gpointer data)
{
}

static void exchange(int peer, GByteArray *replies)
{
    guint8 chunk[4096];
    g_main_context_iteration(nullptr, false);
    for (ssize_t count; (count = recv(peer, chunk, sizeof chunk, MSG_DONTWAIT)) > 0;)
        g_byte_array_append(replies, chunk, (guint)count);
}

static guint count_replies(const GByteArray *replies)
{
    guint count = 0;
    for (guint32 start = 0, size; start < replies->len; start += sizeof size + size, count++) {
        memcpy(&size, replies->data + start, sizeof size);
        size = GUINT32_FROM_BE(size);
        g_autoptr(JsonNode) reply = message_parse((char *)replies->data + start + sizeof size, size, nullptr);
        g_assert_nonnull(member_node(node_object(reply), "success"));
    }
    return count;
}

/* Returns how many requests were served when the input came in pieces of this size. */
static guint converse(const uint8_t *data, gsize size, gsize piece)
{
    static const ConnectionHandlers handlers = {on_request, on_congestion};
    guint requests = 0;
    g_autoptr(Connections) connections = connections_new(&handlers, &requests);
    g_autoptr(GByteArray) replies = g_byte_array_new();
    int ends[2];
    g_assert_true(make_socket_pair(ends, nullptr));
    auto_fd peer = ends[1];
    g_assert_true(connections_add(connections, ends[0], nullptr));
    for (gsize sent = 0; sent < size; sent += piece) {
        /* The server closes the connection after a bad frame. */
        if (!write_all(peer, data + sent, MIN(piece, size - sent)))
            break;
        exchange(peer, replies);
    }
    g_assert_cmpuint(count_replies(replies), ==, requests);
    return requests;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    g_log_set_always_fatal(G_LOG_LEVEL_CRITICAL | G_LOG_LEVEL_WARNING);
    g_assert_true(signal(SIGPIPE, SIG_IGN) != SIG_ERR);
    g_assert_cmpuint(converse(data, size, 7), ==, converse(data, size, 512));
    return 0;
}
