/* Stands in for descriptor passing on a channel that leads to another kernel. Private to the link. */
#pragma once

#include "wire/channel.h"

/* What each direction of a stream may have in flight, and so the most that its receiver buffers. */
#define STREAM_WINDOW ((gsize)512 * 1024)
#define MAX_PEER_SOCKETS 640
/* Three for each command. */
#define MAX_PEER_STREAMS 4096

typedef struct Streams Streams;

/* `flush` is called when frames were queued from the main loop. */
Streams *streams_new(Channel *channel, void (*flush)(gpointer), gpointer data);
void streams_free(Streams *streams);

/* Takes a pipe or socket. The peer's next message finds one like it among its descriptors. */
void streams_offer(Streams *streams, int fd);
[[nodiscard]] bool streams_handle(Streams *streams, const Message *message, GError **error);
/* Stops reading while the channel is behind, so that bulk data never queues in front of a keystroke. */
void streams_pace(Streams *streams);
