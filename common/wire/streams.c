#include "wire/streams.h"

#include "base/watch.h"

#include <sys/socket.h>

#define CHUNK_SIZE ((gsize)128 * 1024)
/* Each side numbers the streams that it offers, and sets this bit when it speaks of the other's. */
#define OFFERED_BY_PEER 0x80000000U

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
    bool sending, receiving, peer_ended, enlarged;
    gsize credit;         /* what the peer still takes */
    gsize unacknowledged; /* delivered, and not yet given back as credit */
    GByteArray *pending;  /* received, and not yet delivered */
} Stream;

static void stream_free(gpointer data)
{
    Stream *stream = data;
    if (stream->id & OFFERED_BY_PEER)
        stream->streams->offered_by_peer--;
    watch_clear(&stream->watch);
    close_fd(&stream->fd);
    g_byte_array_unref(stream->pending);
    g_free(stream);
}

static void tell_peer(Stream *stream, MessageType type, GVariant *body)
{
    channel_queue(stream->streams->channel, type, stream->id, body, nullptr, 0);
}

static void update_watch(Stream *stream)
{
    bool may_send = stream->sending && stream->credit > 0 && !stream->streams->paused;
    watch_set(stream->watch, (may_send ? G_IO_IN : 0) | (stream->pending->len > 0 ? G_IO_OUT : 0));
}

static void settle(Stream *stream)
{
    if (stream->receiving && stream->peer_ended && stream->pending->len == 0) {
        stream->receiving = false;
        shutdown(stream->fd, SHUT_WR);
    }
    if (stream->sending || stream->receiving)
        update_watch(stream);
    else
        g_hash_table_remove(stream->streams->by_id, GUINT_TO_POINTER(stream->id));
}

static void note_transfer(Stream *stream, gsize size)
{
    if (size >= CHUNK_SIZE / 4 && !stream->enlarged) {
        stream->enlarged = true;
        fcntl(stream->fd, F_SETPIPE_SZ, (int)STREAM_WINDOW);
    }
}

/* Returns how much is dealt with; everything, when the reader has gone. */
static gsize deliver(Stream *stream, const guint8 *data, gsize size)
{
    note_transfer(stream, size);
    ssize_t count = write(stream->fd, data, size);
    if (count < 0 && errno != EAGAIN) {
        stream->receiving = false;
        tell_peer(stream, MSG_STREAM_STOP, nullptr);
        return size;
    }
    stream->unacknowledged += (gsize)MAX(count, 0);
    if (stream->unacknowledged >= STREAM_WINDOW / 4) {
        tell_peer(stream, MSG_STREAM_CREDIT, g_variant_new_uint32((guint32)stream->unacknowledged));
        stream->unacknowledged = 0;
    }
    return (gsize)MAX(count, 0);
}

static void send_some(Stream *stream)
{
    ssize_t count =
        channel_queue_from(stream->streams->channel, stream->id, stream->fd, MIN(stream->credit, CHUNK_SIZE));
    if (count > 0) {
        stream->credit -= (gsize)count;
        note_transfer(stream, (gsize)count);
    } else if (count == 0 || errno != EAGAIN) {
        stream->sending = false;
        tell_peer(stream, MSG_STREAM_END, nullptr);
    }
}

static void on_ready(gpointer data)
{
    Stream *stream = data;
    Streams *streams = stream->streams;
    if (stream->pending->len > 0)
        g_byte_array_remove_range(stream->pending, 0,
                                  (guint)deliver(stream, stream->pending->data, stream->pending->len));
    if (stream->sending && stream->credit > 0 && !streams->paused)
        send_some(stream);
    settle(stream);
    streams->flush(streams->data);
}

static Stream *add_stream(Streams *streams, guint32 id, int fd, int access)
{
    Stream *stream = g_new(Stream, 1);
    *stream = (Stream){.streams = streams,
                       .id = id,
                       .fd = fd,
                       .credit = STREAM_WINDOW,
                       .sending = access != O_WRONLY,
                       .receiving = access != O_RDONLY,
                       .pending = g_byte_array_new()};
    fcntl(fd, F_SETFL, O_NONBLOCK);
    stream->watch = watch_new(fd, 0, on_ready, stream);
    g_hash_table_insert(streams->by_id, GUINT_TO_POINTER(id), stream);
    update_watch(stream);
    return stream;
}

void streams_offer(Streams *streams, int fd)
{
    do
        streams->last_id = (streams->last_id + 1) & ~OFFERED_BY_PEER;
    while (g_hash_table_contains(streams->by_id, GUINT_TO_POINTER(streams->last_id)));
    int access = fcntl(fd, F_GETFL) & O_ACCMODE;
    tell_peer(add_stream(streams, streams->last_id, fd, access), MSG_STREAM_OPEN,
              g_variant_new_int32(access));
}

static bool accept_offer(Streams *streams, guint32 id, int access, GError **error)
{
    int ends[2];
    if (!(id & OFFERED_BY_PEER))
        return fail(error, BERTH_ERROR_PROTOCOL, "the peer opened a stream with an id that is not its own");
    if (access != O_RDONLY && access != O_WRONLY)
        access = O_RDWR;
    if (!(access == O_RDWR ? make_socket_pair(ends, error) : make_pipe(ends, error)))
        return false;
    bool peer_writes = access == O_WRONLY;
    /* A command can cause this by connecting, so it costs only the one stream, which is closed at both ends.
     */
    if (streams->offered_by_peer >= (access == O_RDWR ? MAX_PEER_SOCKETS : MAX_PEER_STREAMS)) {
        close(ends[!peer_writes]);
        channel_queue(streams->channel, MSG_STREAM_END, id, nullptr, nullptr, 0);
        channel_queue(streams->channel, MSG_STREAM_STOP, id, nullptr, nullptr, 0);
        return channel_supply_fd(streams->channel, ends[peer_writes], error);
    }
    streams->offered_by_peer++;
    add_stream(streams, id, ends[!peer_writes],
               access == O_RDWR ? O_RDWR
               : peer_writes    ? O_RDONLY
                                : O_WRONLY);
    return channel_supply_fd(streams->channel, ends[peer_writes], error);
}

static bool receive_data(Stream *stream, const Message *message, GError **error)
{
    if (!stream->receiving || message->size == 0)
        return true;
    if (stream->pending->len + stream->unacknowledged + message->size > STREAM_WINDOW)
        return fail(error, BERTH_ERROR_PROTOCOL, "the peer sent more than a stream's window");
    gsize delivered = stream->pending->len > 0 ? 0 : deliver(stream, message->data, message->size);
    g_byte_array_append(stream->pending, message->data + delivered, (guint)(message->size - delivered));
    return true;
}

bool streams_handle(Streams *streams, const Message *message, GError **error)
{
    guint32 id = message->id ^ OFFERED_BY_PEER;
    Stream *stream = g_hash_table_lookup(streams->by_id, GUINT_TO_POINTER(id));
    if (message->type == MSG_STREAM_OPEN)
        return stream ? fail(error, BERTH_ERROR_PROTOCOL, "the peer opened a stream twice")
                      : accept_offer(streams, id, g_variant_get_int32(message->body), error);
    /* Frames may cross the one that closed their stream. */
    if (!stream)
        return true;
    if (message->type == MSG_STREAM_DATA && !receive_data(stream, message, error))
        return false;
    if (message->type == MSG_STREAM_CREDIT)
        stream->credit = MIN(STREAM_WINDOW, stream->credit + g_variant_get_uint32(message->body));
    if (message->type == MSG_STREAM_END)
        stream->peer_ended = true;
    if (message->type == MSG_STREAM_STOP)
        stream->sending = false;
    settle(stream);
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
