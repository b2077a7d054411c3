/*
 * Stands in for descriptor passing on a channel that leads to another kernel. The peer gets a pipe or socket
 * of its own, and the bytes cross in frames, with credit so that a slow reader holds up only its own stream.
 * Private to the link.
 */
#pragma once

#include "wire/channel.h"

/* What each direction of a stream may have in flight, and so the most that its receiver buffers. */
constexpr gsize STREAM_WINDOW = (gsize)512 * 1024;
constexpr guint MAX_PEER_SOCKETS = 640;
/* Three for each command. */
constexpr guint MAX_PEER_STREAMS = 4096;

/* The body of MSG_STREAM_OPEN: what the offered descriptor is. */
typedef enum : gint32 {
    STREAM_READABLE = O_RDONLY,
    STREAM_WRITABLE = O_WRONLY,
    STREAM_DUPLEX = O_RDWR,
    /* A socket with tcp_reset_on_close(). Its stand-in ends as base/socket-end.h describes. */
    STREAM_CONNECTION = O_ACCMODE + 1,
} StreamKind;

typedef struct Streams Streams;

/* `flush` is called when frames were queued from the main loop. */
Streams *streams_new(Channel *channel, void (*flush)(gpointer), gpointer data);
void streams_free(Streams *streams);

/* Takes a pipe or socket. The peer's next message finds one like it among its descriptors. */
void streams_offer(Streams *streams, int fd);
[[nodiscard]] bool is_stream_message(MessageType type);
[[nodiscard]] bool streams_handle(Streams *streams, const Message *message, GError **error);
/* Stops reading while the channel is behind, so that bulk data never queues in front of a keystroke. */
void streams_pace(Streams *streams);
