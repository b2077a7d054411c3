/*
 * A frame is a 4-byte big-endian length and that much JSON. No event is dropped: while nobody subscribes the
 * events are kept, and when too many are unread the server is told to stop producing them.
 */
#include "desktop/connection.h"

#include "base/watch.h"

#include <sys/socket.h>

static constexpr gsize HEADER_SIZE = 4;
static constexpr gsize READ_SIZE = (gsize)256 * 1024;
static constexpr gsize MAX_BACKLOG = (gsize)8 * 1024 * 1024;
static constexpr gsize MAX_ID_SIZE = 256;
static constexpr guint MAX_CONNECTIONS = 256;
static constexpr guint MAX_OPEN_REQUESTS = 1024;
/* A subscriber that holds up everything, and reads nothing for a whole such period, is disconnected. */
static constexpr guint STALL_PERIOD_S = 30;

typedef struct {
    GBytes *bytes;
    bool is_event;
} Frame;

struct Connections {
    const ConnectionHandlers *handlers;
    gpointer data;
    GPtrArray *open;
    GQueue undelivered; /* of Frame: the events that came while nobody subscribed */
    gsize undelivered_size;
    bool congested;
    guint stall_timer;
};

/* Counted: the list of open ones has a reference, and so has each open request. */
struct Connection {
    Connections *owner;
    int fd; /* -1 once closed */
    Watch *watch;
    GByteArray *incoming;
    GQueue outgoing; /* of Frame */
    gsize backlog;   /* the bytes in `outgoing` that are not sent yet */
    gsize sent;      /* of the first frame */
    guint open_requests;
    bool input_ended, subscribed;
    bool made_progress; /* in this stall period */
};

static void connection_close(Connection *connection);

/* Takes `body`. */
static GBytes *add_header(GString *body)
{
    guint32 size = GUINT32_TO_BE((guint32)body->len);
    return g_string_free_to_bytes(g_string_prepend_len(body, (const char *)&size, HEADER_SIZE));
}

static Frame *frame_new(GBytes *bytes, bool is_event)
{
    Frame *frame = g_new(Frame, 1);
    *frame = (Frame){g_bytes_ref(bytes), is_event};
    return frame;
}

static void frame_free(gpointer data)
{
    Frame *frame = data;
    g_bytes_unref(frame->bytes);
    g_free(frame);
}

static void connection_clear(gpointer data)
{
    Connection *connection = data;
    g_byte_array_unref(connection->incoming);
    g_queue_clear_full(&connection->outgoing, frame_free);
}

static void connection_unref(Connection *connection)
{
    g_rc_box_release_full(connection, connection_clear);
}
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Connection, connection_unref)

static bool has_subscriber(const Connections *connections)
{
    FOR_EACH (const Connection, connection, connections->open)
        if (connection->subscribed)
            return true;
    return false;
}

static bool holds_up_events(const Connection *connection)
{
    return connection->subscribed && connection->backlog > MAX_BACKLOG;
}

static gboolean on_stall_period(gpointer data)
{
    Connections *connections = data;
    /* Backwards, because closing removes it from the list. */
    for (guint i = connections->open->len; i-- > 0;) {
        Connection *connection = connections->open->pdata[i];
        bool stalled = holds_up_events(connection) && !connection->made_progress;
        connection->made_progress = false;
        if (!stalled)
            continue;
        g_debug("closing a subscriber that reads no events");
        connection_close(connection);
    }
    return G_SOURCE_CONTINUE;
}

static void update_congestion(Connections *connections)
{
    bool congested = connections->undelivered_size > MAX_BACKLOG;
    FOR_EACH (const Connection, connection, connections->open)
        congested |= holds_up_events(connection);
    if (congested == connections->congested)
        return;
    connections->congested = congested;
    g_clear_handle_id(&connections->stall_timer, g_source_remove);
    if (congested)
        connections->stall_timer = g_timeout_add_seconds(STALL_PERIOD_S, on_stall_period, connections);
    connections->handlers->on_congestion(congested, connections->data);
}

static void keep_undelivered(Connections *connections, GBytes *event)
{
    g_queue_push_tail(&connections->undelivered, frame_new(event, true));
    connections->undelivered_size += g_bytes_get_size(event);
}

static void keep_unsent_events(Connection *connection)
{
    for (const GList *item = connection->outgoing.head; item; item = item->next) {
        const Frame *frame = item->data;
        if (frame->is_event)
            keep_undelivered(connection->owner, frame->bytes);
    }
}

static void connection_close(Connection *connection)
{
    Connections *connections = connection->owner;
    if (connection->fd < 0)
        return;
    watch_clear(&connection->watch);
    close_fd(&connection->fd);
    g_ptr_array_remove(connections->open, connection);
    if (!has_subscriber(connections))
        keep_unsent_events(connection);
    update_congestion(connections);
    connection_unref(connection);
}

/* False when the peer has gone. */
[[nodiscard]] static bool write_frames(Connection *connection)
{
    for (const Frame *frame; (frame = g_queue_peek_head(&connection->outgoing));) {
        gsize size;
        const char *data = g_bytes_get_data(frame->bytes, &size);
        ssize_t count = send(connection->fd, data + connection->sent, size - connection->sent, MSG_NOSIGNAL);
        if (count < 0)
            return errno == EAGAIN || errno == EINTR;
        connection->made_progress = true;
        connection->backlog -= (gsize)count;
        connection->sent += (gsize)count;
        if (connection->sent < size)
            continue;
        connection->sent = 0;
        frame_free(g_queue_pop_head(&connection->outgoing));
    }
    return true;
}

/* A peer that does not read its replies gets to send no more requests. */
static bool may_read(const Connection *connection)
{
    return !connection->input_ended && connection->backlog <= MAX_BACKLOG &&
           connection->open_requests < MAX_OPEN_REQUESTS;
}

/* A client may close its sending half and still wait for replies or events. */
static bool is_finished(const Connection *connection)
{
    return connection->input_ended && !connection->subscribed && connection->open_requests == 0 &&
           connection->backlog == 0;
}

/* Sends what it can. It may close the connection. */
static void flush(Connection *connection)
{
    if (connection->fd < 0)
        return;
    bool peer_is_there = write_frames(connection);
    if (!peer_is_there || is_finished(connection)) {
        connection_close(connection);
        return;
    }
    watch_set(connection->watch,
              (may_read(connection) ? G_IO_IN : 0) | (connection->backlog > 0 ? G_IO_OUT : 0));
    update_congestion(connection->owner);
}

static void send_frame(Connection *connection, GBytes *bytes, bool is_event)
{
    g_queue_push_tail(&connection->outgoing, frame_new(bytes, is_event));
    connection->backlog += g_bytes_get_size(bytes);
    flush(connection);
}

JsonObject *event_new(const char *type)
{
    JsonObject *event = json_object_new();
    object_set_text(event, "type", type);
    return event;
}

void connection_emit(Connection *connection, JsonObject *event)
{
    g_autoptr(GBytes) bytes = add_header(object_to_json(event));
    send_frame(connection, bytes, true);
}

void connections_emit_json(Connections *connections, GString *event)
{
    g_autoptr(GBytes) bytes = add_header(event);
    if (!has_subscriber(connections)) {
        keep_undelivered(connections, bytes);
        update_congestion(connections);
        return;
    }
    /* Backwards, because sending can close one. */
    for (guint i = connections->open->len; i-- > 0;) {
        Connection *connection = connections->open->pdata[i];
        if (connection->subscribed)
            send_frame(connection, bytes, true);
    }
}

void connections_emit(Connections *connections, JsonObject *event)
{
    connections_emit_json(connections, object_to_json(event));
}

void connection_subscribe(Connection *connection)
{
    Connections *connections = connection->owner;
    if (connection->fd < 0)
        return;
    connection->subscribed = true;
    for (Frame *frame; (frame = g_queue_pop_head(&connections->undelivered));)
        g_queue_push_tail(&connection->outgoing, frame);
    connection->backlog += connections->undelivered_size;
    connections->undelivered_size = 0;
    flush(connection);
}

static JsonNode *copy_id(JsonNode *message)
{
    return node_copy_id(member_node(node_object(message), "id"));
}

static GString *format_reply(JsonNode *message, JsonObject *result, const char *failure)
{
    g_autoptr(JsonObject) reply = json_object_new();
    json_object_set_boolean_member(reply, "success", !failure);
    if (failure)
        object_set_text(reply, "error", failure);
    else
        json_object_set_object_member(reply, "result", json_object_ref(result));
    JsonNode *id = copy_id(message);
    if (id)
        json_object_set_member(reply, "id", id);
    return object_to_json(reply);
}

void connection_reply(Connection *connection, JsonNode *message, JsonObject *result, const GError *error)
{
    GString *reply = format_reply(message, result, error ? error->message : nullptr);
    if (reply->len > MAX_FRAME_SIZE) {
        g_string_free(reply, true);
        reply = format_reply(message, nullptr, "the result does not fit a frame");
    }
    g_autoptr(GBytes) bytes = add_header(reply);
    send_frame(connection, bytes, false);
}

void connection_end_request(Connection *connection)
{
    connection->open_requests--;
    flush(connection);
    connection_unref(connection);
}

/* The id is echoed, and a reply must fit a frame. */
static bool has_long_id(JsonNode *message)
{
    g_autoptr(JsonNode) id = copy_id(message);
    g_autoptr(GString) json = id ? node_to_json(id) : nullptr;
    return json && json->len > MAX_ID_SIZE;
}

[[nodiscard]] static bool serve_frame(Connection *connection, const char *body, gsize size, GError **error)
{
    g_autoptr(JsonNode) message = message_parse(body, size, error);
    if (!message)
        return false;
    if (!node_object(message))
        return fail(error, BERTH_ERROR_PROTOCOL, "a request must be a JSON object");
    if (has_long_id(message))
        return fail(error, BERTH_ERROR_PROTOCOL, "a request's id can have at most %zu bytes", MAX_ID_SIZE);
    Connections *connections = connection->owner;
    connection->open_requests++;
    connections->handlers->on_request(g_rc_box_acquire(connection), g_steal_pointer(&message),
                                      connections->data);
    return true;
}

[[nodiscard]] static bool serve_frames(Connection *connection, GError **error)
{
    GByteArray *incoming = connection->incoming;
    gsize start = 0;
    while (connection->fd >= 0 && incoming->len - start >= HEADER_SIZE) {
        guint32 size;
        memcpy(&size, incoming->data + start, HEADER_SIZE);
        size = GUINT32_FROM_BE(size);
        if (size == 0 || size > MAX_FRAME_SIZE)
            return fail(error, BERTH_ERROR_PROTOCOL, "a frame has 1 to %zu bytes, not %u", MAX_FRAME_SIZE,
                        size);
        if (incoming->len - start - HEADER_SIZE < size)
            break;
        if (!serve_frame(connection, (const char *)incoming->data + start + HEADER_SIZE, size, error))
            return false;
        start += HEADER_SIZE + size;
    }
    g_byte_array_remove_range(incoming, 0, (guint)start);
    return true;
}

static void receive(Connection *connection)
{
    static guint8 chunk[READ_SIZE];
    ssize_t count = read(connection->fd, chunk, sizeof chunk);
    if (count > 0)
        g_byte_array_append(connection->incoming, chunk, (guint)count);
    else if (count == 0 || (errno != EAGAIN && errno != EINTR))
        connection->input_ended = true;
}

static void on_ready(gpointer data)
{
    g_autoptr(Connection) connection = g_rc_box_acquire(data);
    g_autoptr(GError) error = nullptr;
    if (may_read(connection))
        receive(connection);
    if (!serve_frames(connection, &error)) {
        g_debug("closing a connection: %s", error->message);
        connection_close(connection);
    }
    flush(connection);
}

bool connections_add(Connections *connections, int fd, GError **error)
{
    auto_fd owned = fd;
    if (connections->open->len >= MAX_CONNECTIONS)
        return fail(error, BERTH_ERROR_BUSY, "%u connections are open already", MAX_CONNECTIONS);
    set_nonblocking(fd);
    Connection *connection = g_rc_box_new(Connection);
    *connection = (Connection){
        .owner = connections,
        .fd = g_steal_fd(&owned),
        .watch = watch_new(fd, G_IO_IN, on_ready, connection),
        .incoming = g_byte_array_new(),
    };
    g_ptr_array_add(connections->open, connection);
    return true;
}

Connections *connections_new(const ConnectionHandlers *handlers, gpointer data)
{
    Connections *connections = g_new(Connections, 1);
    *connections = (Connections){.handlers = handlers, .data = data, .open = g_ptr_array_new()};
    return connections;
}

void connections_free(Connections *connections)
{
    while (connections->open->len > 0)
        connection_close(connections->open->pdata[0]);
    g_clear_handle_id(&connections->stall_timer, g_source_remove);
    g_queue_clear_full(&connections->undelivered, frame_free);
    g_ptr_array_unref(connections->open);
    g_free(connections);
}
