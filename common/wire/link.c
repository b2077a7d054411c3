#include "wire/link.h"

#include "base/watch.h"
#include "wire/streams.h"

#include <sys/socket.h>

/* A peer that lets this much pile up has stopped reading. */
static constexpr gsize MAX_BACKLOG = (gsize)64 * 1024 * 1024;
static constexpr guint MAX_QUEUED_FRAMES = 50000;

struct Link {
    Channel *channel;
    Streams *streams; /* NULL where the channel carries descriptors */
    Watch *watch;     /* NULL once closed or freed */
    const LinkHandlers *handlers;
    gpointer data;
};

static void link_clear(gpointer data)
{
    Link *link = data;
    g_clear_pointer(&link->streams, streams_free);
    channel_free(link->channel);
}

void link_free(Link *link)
{
    watch_clear(&link->watch);
    g_rc_box_release_full(link, link_clear);
}

void link_hang_up(Link *link)
{
    /* This fails only when the peer has gone already. */
    (void)shutdown(channel_fd(link->channel), SHUT_RDWR);
}

/* A failed write is left for the reading side to notice, so that what the peer said last is still heard. */
static void flush(gpointer data)
{
    Link *link = data;
    bool waiting = channel_flush(link->channel, nullptr) && channel_backlog(link->channel) > 0;
    if (link->watch)
        watch_set(link->watch, G_IO_IN | (waiting ? G_IO_OUT : 0));
    if (link->streams)
        streams_pace(link->streams);
}

static bool receive(Link *link, GError **error)
{
    if (!channel_fill(link->channel, error))
        return false;
    while (link->watch) {
        g_auto(Message) message = {};
        if (!channel_next(link->channel, &message, error))
            return !*error;
        if (!is_stream_message(message.type))
            link->handlers->message(link, &message, link->data);
        else if (!link->streams)
            return fail(error, BERTH_ERROR_PROTOCOL, "the peer sent a stream where none is used");
        else if (!streams_handle(link->streams, &message, error))
            return false;
        if (channel_backlog(link->channel) > MAX_BACKLOG ||
            channel_queued_frames(link->channel) > MAX_QUEUED_FRAMES)
            return fail(error, BERTH_ERROR_PROTOCOL, "the peer has stopped reading");
    }
    return true;
}

static void on_ready(gpointer data)
{
    Link *link = g_rc_box_acquire(data);
    g_autoptr(GError) error = nullptr;
    if (receive(link, &error)) {
        flush(link);
    } else if (link->watch) {
        watch_clear(&link->watch);
        link->handlers->closed(link, error, link->data);
    }
    g_rc_box_release_full(link, link_clear);
}

Link *link_new(Channel *channel, const LinkHandlers *handlers, gpointer data)
{
    Link *link = g_rc_box_new0(Link);
    *link = (Link){.channel = channel, .handlers = handlers, .data = data};
    if (!channel_carries_fds(channel))
        link->streams = streams_new(channel, flush, link);
    link->watch = watch_new(channel_fd(channel), G_IO_IN, on_ready, link);
    return link;
}

void link_send_fds(Link *link, MessageType type, guint32 id, GVariant *body, const int *fds, guint n_fds)
{
    for (guint i = 0; link->streams && i < n_fds; i++)
        streams_offer(link->streams, fds[i]);
    channel_queue(link->channel, type, id, body, link->streams ? nullptr : fds, n_fds);
    flush(link);
}

void link_send(Link *link, MessageType type, guint32 id, GVariant *body)
{
    link_send_fds(link, type, id, body, nullptr, 0);
}

void link_forward(Link *link, guint32 id, Message *message)
{
    link_send_fds(link, message->type, id, message->body, message->fds, message->n_fds);
    message->n_fds = 0;
}

void link_answer(Link *link, guint32 id, const GError *error)
{
    link_send(link, error ? MSG_ERROR : MSG_DONE, id, error ? error_to_body(error) : nullptr);
}
