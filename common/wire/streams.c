#include "wire/streams.h"

#include "base/tunnel.h"
#include "base/watch.h"

#include <stdckdint.h>
#include <sys/socket.h>

static constexpr gsize CHUNK_SIZE = (gsize)128 * 1024;
/* Each side numbers the streams that it offers, and sets this bit when it speaks of the other's. */
static constexpr guint32 OFFERED_BY_PEER = 0x80000000U;

struct Streams {
    Channel *channel;
    void (*flush)(gpointer);
    gpointer data;
    GHashTable *by_id;
    guint32 last_id;
    guint offered_by_peer;
    bool paused;
};

typedef struct {
    Streams *streams;
    guint32 id;
    int fd;
    Watch *watch;
    bool is_connection; /* it can end by a reset */
    bool sending, receiving, enlarged;
    bool peer_ended, peer_was_reset;
    gsize credit;         /* what the peer still takes */
    gsize unacknowledged; /* delivered, and not yet given back as credit */
    GByteArray *pending;  /* received, and not yet delivered */
} Stream;

static void stream_free(gpointer data)
{
    Stream *stream = data;
    if (stream->id & OFFERED_BY_PEER)
        stream->streams->offered_by_peer--;
    if (stream->is_connection && stream->receiving)
        socket_reset(stream->fd);
    watch_clear(&stream->watch);
    close_fd(&stream->fd);
    g_byte_array_unref(stream->pending);
    g_free(stream);
}

static void tell_peer(Stream *stream, MessageType type, GVariant *body)
{
    channel_queue(stream->streams->channel, type, stream->id, body, nullptr, 0);
}

static bool may_send(const Stream *stream)
{
    return stream->sending && stream->credit > 0 && !stream->streams->paused;
}

static void update_watch(Stream *stream)
{
    watch_set(stream->watch, (may_send(stream) ? G_IO_IN : 0) | (stream->pending->len > 0 ? G_IO_OUT : 0));
}

static void deliver_end(Stream *stream)
{
    stream->receiving = false;
    if (!stream->is_connection)
        (void)shutdown(stream->fd, SHUT_WR); /* A pipe refuses that, and ends when it is closed. */
    else if (stream->peer_was_reset)
        tunnel_reset(stream->fd, nullptr, nullptr);
    else
        socket_finish(stream->fd);
}

/* Call after any change. It frees a stream that has ended in both directions. */
static void update_stream(Stream *stream)
{
    if (stream->receiving && stream->peer_ended && stream->pending->len == 0)
        deliver_end(stream);
    if (stream->sending || stream->receiving)
        update_watch(stream);
    else
        g_hash_table_remove(stream->streams->by_id, GUINT_TO_POINTER(stream->id));
}

static void enlarge_if_busy(Stream *stream, gsize transferred)
{
    if (transferred < CHUNK_SIZE / 4 || stream->enlarged)
        return;
    stream->enlarged = true;
    /* Only for speed, and only for a pipe. */
    (void)fcntl(stream->fd, F_SETPIPE_SZ, (int)STREAM_WINDOW);
}

/* Returns how much is dealt with; everything, when the reader has gone. */
static gsize deliver(Stream *stream, const guint8 *data, gsize size)
{
    enlarge_if_busy(stream, size);
    ssize_t count = write(stream->fd, data, size);
    if (count < 0 && (errno == EAGAIN || errno == EINTR))
        return 0;
    if (count < 0) {
        stream->receiving = false;
        tell_peer(stream, MSG_STREAM_STOP, nullptr);
        return size;
    }
    stream->unacknowledged += (gsize)count;
    if (stream->unacknowledged >= STREAM_WINDOW / 4) {
        tell_peer(stream, MSG_STREAM_CREDIT, g_variant_new_uint32((guint32)stream->unacknowledged));
        stream->unacknowledged = 0;
    }
    return (gsize)count;
}

static void send_end(Stream *stream)
{
    bool was_reset = stream->is_connection && socket_was_reset(stream->fd);
    tell_peer(stream, was_reset ? MSG_STREAM_RESET : MSG_STREAM_END, nullptr);
    stream->sending = false;
    if (was_reset)
        stream->receiving = false;
}

static void send_some(Stream *stream)
{
    ssize_t count =
        channel_queue_from(stream->streams->channel, stream->id, stream->fd, MIN(stream->credit, CHUNK_SIZE));
    if (count > 0) {
        stream->credit -= (gsize)count;
        enlarge_if_busy(stream, (gsize)count);
    } else if (count == 0 || (errno != EAGAIN && errno != EINTR)) {
        send_end(stream);
    }
}

static void stop_sending(Stream *stream)
{
    if (stream->sending && stream->is_connection)
        tunnel_discard(stream->fd, nullptr, nullptr);
    stream->sending = false;
}

static void on_ready(gpointer data)
{
    Stream *stream = data;
    Streams *streams = stream->streams;
    if (stream->pending->len > 0) {
        gsize delivered = deliver(stream, stream->pending->data, stream->pending->len);
        g_byte_array_remove_range(stream->pending, 0, (guint)delivered);
    }
    if (may_send(stream))
        send_some(stream);
    update_stream(stream);
    streams->flush(streams->data);
}

static Stream *add_stream(Streams *streams, guint32 id, int fd, StreamKind kind)
{
    Stream *stream = g_new(Stream, 1);
    *stream = (Stream){.streams = streams,
                       .id = id,
                       .fd = fd,
                       .credit = STREAM_WINDOW,
                       .is_connection = kind == STREAM_CONNECTION,
                       .sending = kind != STREAM_WRITABLE,
                       .receiving = kind != STREAM_READABLE,
                       .pending = g_byte_array_new()};
    set_nonblocking(fd);
    stream->watch = watch_new(fd, 0, on_ready, stream);
    g_hash_table_insert(streams->by_id, GUINT_TO_POINTER(id), stream);
    update_watch(stream);
    return stream;
}

static StreamKind kind_of(int fd)
{
    if (tcp_resets_on_close(fd))
        return STREAM_CONNECTION;
    return (StreamKind)(fcntl(fd, F_GETFL) & O_ACCMODE);
}

void streams_offer(Streams *streams, int fd)
{
    do
        streams->last_id = (streams->last_id + 1) & ~OFFERED_BY_PEER;
    while (g_hash_table_contains(streams->by_id, GUINT_TO_POINTER(streams->last_id)));
    StreamKind kind = kind_of(fd);
    Stream *stream = add_stream(streams, streams->last_id, fd, kind);
    tell_peer(stream, MSG_STREAM_OPEN, g_variant_new_int32(kind));
}

/* A command can cause this by connecting, so it costs only the one stream, which is closed at both ends. */
static void refuse_offer(Streams *streams, guint32 id, StreamKind kind)
{
    channel_queue(streams->channel, kind == STREAM_CONNECTION ? MSG_STREAM_RESET : MSG_STREAM_END, id,
                  nullptr, nullptr, 0);
    channel_queue(streams->channel, MSG_STREAM_STOP, id, nullptr, nullptr, 0);
}

/* Makes a pipe or a socket pair. One end is like the peer's descriptor, and the stream serves the other. */
static bool accept_offer(Streams *streams, guint32 id, StreamKind offered, GError **error)
{
    if (!(id & OFFERED_BY_PEER))
        return fail(error, BERTH_ERROR_PROTOCOL, "the peer opened a stream with an id that is not its own");
    bool is_pipe = offered == STREAM_READABLE || offered == STREAM_WRITABLE;
    int ends[2];
    bool made = is_pipe ? make_pipe(ends, error) : make_socket_pair(ends, error);
    if (!made)
        return false;
    int supplied = ends[offered == STREAM_WRITABLE];
    auto_fd served = ends[offered != STREAM_WRITABLE];
    StreamKind served_kind = offered;
    if (is_pipe)
        served_kind = offered == STREAM_READABLE ? STREAM_WRITABLE : STREAM_READABLE;

    if (streams->offered_by_peer < (is_pipe ? MAX_PEER_STREAMS : MAX_PEER_SOCKETS)) {
        streams->offered_by_peer++;
        add_stream(streams, id, g_steal_fd(&served), served_kind);
    } else {
        refuse_offer(streams, id, offered);
    }
    return channel_supply_fd(streams->channel, supplied, error);
}

static bool receive_data(Stream *stream, const Message *message, GError **error)
{
    if (!stream->receiving || message->size == 0)
        return true;
    gsize in_flight;
    if (ckd_add(&in_flight, stream->pending->len + stream->unacknowledged, message->size) ||
        in_flight > STREAM_WINDOW)
        return fail(error, BERTH_ERROR_PROTOCOL, "the peer sent more than a stream's window");
    gsize delivered = 0;
    if (stream->pending->len == 0)
        delivered = deliver(stream, message->data, message->size);
    g_byte_array_append(stream->pending, message->data + delivered, (guint)(message->size - delivered));
    return true;
}

static void add_credit(Stream *stream, guint32 credit)
{
    if (ckd_add(&stream->credit, stream->credit, credit) || stream->credit > STREAM_WINDOW)
        stream->credit = STREAM_WINDOW;
}

bool is_stream_message(MessageType type)
{
    return type <= MSG_STREAM_STOP || type == MSG_STREAM_RESET;
}

bool streams_handle(Streams *streams, const Message *message, GError **error)
{
    guint32 id = message->id ^ OFFERED_BY_PEER;
    Stream *stream = g_hash_table_lookup(streams->by_id, GUINT_TO_POINTER(id));
    if (message->type == MSG_STREAM_OPEN && stream)
        return fail(error, BERTH_ERROR_PROTOCOL, "the peer opened a stream twice");
    if (message->type == MSG_STREAM_OPEN)
        return accept_offer(streams, id, g_variant_get_int32(message->body), error);
    /* Frames may cross the one that closed their stream. */
    if (!stream)
        return true;
    switch (message->type) {
    case MSG_STREAM_DATA:
        if (!receive_data(stream, message, error))
            return false;
        break;
    case MSG_STREAM_CREDIT:
        add_credit(stream, g_variant_get_uint32(message->body));
        break;
    case MSG_STREAM_END:
        stream->peer_ended = true;
        break;
    case MSG_STREAM_RESET:
        stream->peer_ended = stream->peer_was_reset = true;
        stop_sending(stream);
        break;
    default:
        stop_sending(stream);
    }
    update_stream(stream);
    return true;
}

void streams_pace(Streams *streams)
{
    bool paused = channel_backlog(streams->channel) >= CHUNK_SIZE;
    if (paused == streams->paused)
        return;
    streams->paused = paused;
    GHashTableIter iter;
    gpointer stream;
    g_hash_table_iter_init(&iter, streams->by_id);
    while (g_hash_table_iter_next(&iter, nullptr, &stream))
        update_watch(stream);
}

Streams *streams_new(Channel *channel, void (*flush)(gpointer), gpointer data)
{
    Streams *streams = g_new(Streams, 1);
    *streams = (Streams){channel, flush, data,
                         .by_id = g_hash_table_new_full(nullptr, nullptr, nullptr, stream_free)};
    return streams;
}

void streams_free(Streams *streams)
{
    g_hash_table_unref(streams->by_id);
    g_free(streams);
}
