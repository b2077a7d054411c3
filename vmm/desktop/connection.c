/* Frames in and out, and events to subscribers. No event is dropped: processes wait for a slow subscriber. */
#include "desktop/desktop.h"

#include <sys/socket.h>

#define HEADER_SIZE 4
#define READ_SIZE ((gsize)256 * 1024)
#define MAX_BACKLOG ((gsize)8 * 1024 * 1024)
#define MAX_OPEN_REQUESTS 1024
/* A subscriber that holds up everything for this long is disconnected. */
#define STALL_DEADLINE_S 30

/* Counted with g_rc_box_acquire() and connection_release(). */
struct Connection {
    Server *server;
    int fd; /* -1 once closed */
    Watch *watch;
    GByteArray *incoming;
    GQueue outgoing; /* of GBytes */
    gsize backlog, sent;
    guint open_requests;
    bool input_ended, subscribed, has_read;
};

static void connection_clear(gpointer data)
{
    Connection *connection = data;
    g_byte_array_unref(connection->incoming);
    g_queue_clear_full(&connection->outgoing, (GDestroyNotify)g_bytes_unref);
}

static void connection_release(Connection *connection)
{
    g_rc_box_release_full(connection, connection_clear);
}
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Connection, connection_release)

static bool has_subscriber(const Server *server)
{
    FOR_EACH (const Connection, connection, server->connections)
        if (connection->subscribed)
            return true;
    return false;
}

static gboolean on_stall_deadline(gpointer data)
{
    Server *server = data;
    for (guint i = server->connections->len; i-- > 0;) {
        Connection *connection = server->connections->pdata[i];
        bool stalled = connection->subscribed && connection->backlog > MAX_BACKLOG && !connection->has_read;
        connection->has_read = false;
        if (stalled)
            connection_close(connection);
    }
    return G_SOURCE_CONTINUE;
}

static void update_congestion(Server *server)
{
    bool congested = server->unheard_size > MAX_BACKLOG;
    FOR_EACH (const Connection, connection, server->connections)
        congested |= connection->subscribed && connection->backlog > MAX_BACKLOG;
    if (congested == server->congested)
        return;
    server->congested = congested;
    g_clear_handle_id(&server->stall_timer, g_source_remove);
    if (congested)
        server->stall_timer = g_timeout_add_seconds(STALL_DEADLINE_S, on_stall_deadline, server);
    processes_pace(server);
}

static bool is_event(GBytes *frame)
{
    return g_str_has_prefix((const char *)g_bytes_get_data(frame, nullptr) + HEADER_SIZE, "{\"type\"");
}

static void keep_unheard(Server *server, GBytes *frame)
{
    g_queue_push_tail(&server->unheard, g_bytes_ref(frame));
    server->unheard_size += g_bytes_get_size(frame);
}

void connection_close(Connection *connection)
{
    Server *server = connection->server;
    if (connection->fd < 0)
        return;
    watch_clear(&connection->watch);
    close_fd(&connection->fd);
    g_ptr_array_remove(server->connections, connection);
    for (const GList *item = connection->outgoing.head; item && !has_subscriber(server); item = item->next)
        if (is_event(item->data))
            keep_unheard(server, item->data);
    update_congestion(server);
    connection_release(connection);
}

/* False when the peer has gone. */
static bool write_frames(Connection *connection)
{
    for (GBytes *frame; (frame = g_queue_peek_head(&connection->outgoing));) {
        gsize size;
        const char *data = g_bytes_get_data(frame, &size);
        ssize_t count = send(connection->fd, data + connection->sent, size - connection->sent, MSG_NOSIGNAL);
        if (count < 0)
            return errno == EAGAIN || errno == EINTR;
        connection->has_read = true;
        connection->backlog -= (gsize)count;
        connection->sent = (connection->sent + (gsize)count) % size;
        if (connection->sent == 0)
            g_bytes_unref(g_queue_pop_head(&connection->outgoing));
    }
    return true;
}

static void flush(Connection *connection)
{
    if (connection->fd < 0)
        return;
    bool is_done = connection->input_ended && !connection->subscribed && connection->open_requests == 0;
    if (!write_frames(connection) || (is_done && connection->backlog == 0)) {
        connection_close(connection);
        return;
    }
    bool may_read = !connection->input_ended && connection->backlog <= MAX_BACKLOG &&
                    connection->open_requests < MAX_OPEN_REQUESTS;
    watch_set(connection->watch, (may_read ? G_IO_IN : 0) | (connection->backlog > 0 ? G_IO_OUT : 0));
    update_congestion(connection->server);
}

static GBytes *frame_of(GString *body)
{
    guint32 size = GUINT32_TO_BE((guint32)body->len);
    return g_string_free_to_bytes(g_string_prepend_len(body, (const char *)&size, HEADER_SIZE));
}

static void send_frame(Connection *connection, GBytes *frame)
{
    g_queue_push_tail(&connection->outgoing, g_bytes_ref(frame));
    connection->backlog += g_bytes_get_size(frame);
    flush(connection);
}

void connection_emit(Connection *connection, GString *event)
{
    g_autoptr(GBytes) frame = frame_of(event);
    send_frame(connection, frame);
}

void server_emit(Server *server, GString *event)
{
    g_autoptr(GBytes) frame = frame_of(event);
    if (!has_subscriber(server)) {
        keep_unheard(server, frame);
        update_congestion(server);
    }
    /* Backwards, because sending can close one. */
    for (guint i = server->connections->len; i-- > 0;)
        if (((Connection *)server->connections->pdata[i])->subscribed)
            send_frame(server->connections->pdata[i], frame);
}

void connection_subscribe(Connection *connection)
{
    Server *server = connection->server;
    if (connection->fd < 0)
        return;
    connection->subscribed = true;
    for (GBytes *frame; (frame = g_queue_pop_head(&server->unheard));)
        g_queue_push_tail(&connection->outgoing, frame);
    connection->backlog += server->unheard_size;
    server->unheard_size = 0;
    flush(connection);
}

void request_finish(Request *request)
{
    g_autoptr(Connection) connection = request->connection;
    GString *reply = g_string_new(nullptr);
    if (request->result->len > MAX_FRAME_SIZE - 1024)
        g_set_error(&request->error, BERTH_ERROR, BERTH_ERROR_TOO_LARGE, "the result does not fit a frame");
    if (request->error)
        json_append(reply, "{'success':false,'error':%s", request->error->message);
    else
        json_append(reply, "{'success':true,'result':{%j}", request->result->str);
    json_append(reply, request->id ? ",'id':%j}" : "}", request->id);
    connection_emit(connection, reply);
    if (request->then)
        request->then(request);
    connection->open_requests--;
    flush(connection);
    g_clear_pointer(&request->process, process_release);
    g_clear_error(&request->error);
    g_object_unref(request->cancellable);
    g_string_free(request->result, true);
    json_node_unref(request->message);
    g_free(request->id);
    g_free(request);
}

/* False for a frame that is no request. */
static bool serve_frame(Connection *connection, const char *body, gsize size)
{
    g_autoptr(JsonNode) root = message_parse(body, size, nullptr);
    JsonObject *message = root && JSON_NODE_HOLDS_OBJECT(root) ? json_node_get_object(root) : nullptr;
    g_autofree char *method = member_text(message, "method", nullptr);
    g_autofree char *id = id_to_json(member_node(message, "id"));
    if (!message || (id && strlen(id) > 256))
        return false;
    Request *request = g_new(Request, 1);
    *request = (Request){connection->server,
                         g_rc_box_acquire(connection),
                         g_steal_pointer(&id),
                         g_steal_pointer(&root),
                         member_object(message, "params"),
                         g_string_new(nullptr),
                         g_object_ref(connection->server->stopping)};
    connection->open_requests++;
    request_serve(request, method ? method : "");
    return true;
}

static bool serve_frames(Connection *connection)
{
    GByteArray *incoming = connection->incoming;
    gsize start = 0;
    for (guint32 size; connection->fd >= 0 && incoming->len - start >= HEADER_SIZE;
         start += HEADER_SIZE + size) {
        memcpy(&size, incoming->data + start, HEADER_SIZE);
        size = GUINT32_FROM_BE(size);
        if (size == 0 || size > MAX_FRAME_SIZE)
            return false;
        if (incoming->len - start - HEADER_SIZE < size)
            break;
        if (!serve_frame(connection, (const char *)incoming->data + start + HEADER_SIZE, size))
            return false;
    }
    g_byte_array_remove_range(incoming, 0, (guint)start);
    return true;
}

static void on_ready(gpointer data)
{
    static guint8 chunk[READ_SIZE];
    g_autoptr(Connection) connection = g_rc_box_acquire(data);
    ssize_t count = connection->backlog <= MAX_BACKLOG ? read(connection->fd, chunk, sizeof chunk) : -1;
    connection->input_ended |=
        count == 0 || (count < 0 && connection->backlog <= MAX_BACKLOG && errno != EAGAIN && errno != EINTR);
    if (count > 0)
        g_byte_array_append(connection->incoming, chunk, (guint)count);
    if (!serve_frames(connection))
        connection_close(connection);
    flush(connection);
}

void connection_accept(Server *server, int fd)
{
    Connection *connection = g_rc_box_new(Connection);
    *connection = (Connection){server, fd, watch_new(fd, G_IO_IN, on_ready, connection), g_byte_array_new()};
    g_ptr_array_add(server->connections, connection);
}
