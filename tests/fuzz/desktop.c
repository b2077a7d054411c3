/* The frames that a client of `berth serve` sends, and those that it gets back. */
#include "fuzz.h"

#include "desktop/desktop.h"

#include <signal.h>
#include <sys/socket.h>

static guint requests;

/* These three stand in for the rest of the server, which would start sandboxes. */
void request_serve(Request *request, const char *method)
{
    requests++;
    if (g_str_equal(method, "subscribeEvents"))
        connection_subscribe(request->connection);
    g_autofree char *name = member_text(request->params, "name", &request->error);
    if (name)
        json_append(request->result, "'name':%s", name);
    request_finish(request);
}

void process_release(gpointer process)
{
}

void processes_pace(Server *server)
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
        g_assert_nonnull(member_node(json_node_get_object(reply), "success"));
    }
    return count;
}

/* Returns how many requests were served when the input came in pieces of this size. */
static guint converse(const uint8_t *data, gsize size, gsize piece)
{
    g_autoptr(GCancellable) stopping = g_cancellable_new();
    g_autoptr(GPtrArray) connections = g_ptr_array_new();
    g_autoptr(GByteArray) replies = g_byte_array_new();
    Server server = {.stopping = stopping, .connections = connections};
    int ends[2];
    g_assert_true(make_socket_pair(ends, nullptr));
    auto_fd peer = ends[1];
    set_nonblocking(ends[0]);
    connection_accept(&server, ends[0]);
    requests = 0;
    for (gsize sent = 0; sent < size && write_all(peer, data + sent, MIN(piece, size - sent)); sent += piece)
        exchange(peer, replies);
    if (connections->len > 0)
        connection_close(connections->pdata[0]);
    g_assert_cmpuint(count_replies(replies), ==, requests);
    return requests;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    g_log_set_always_fatal(G_LOG_LEVEL_CRITICAL | G_LOG_LEVEL_WARNING);
    signal(SIGPIPE, SIG_IGN);
    g_assert_cmpuint(converse(data, size, 7), ==, converse(data, size, 512));
    return 0;
}
