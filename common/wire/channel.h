/*
 * Length-prefixed frames, with descriptors, over a byte stream. All of berth's processes talk through it, and
 * it takes its peer for hostile: every size is checked before use. It knows nothing of main loops; link.h
 * adds that.
 */
#pragma once

#include "wire/protocol.h"

constexpr guint MESSAGE_MAX_FDS = 3;
/* Room for the most that execve() takes with the usual 8 MiB stack, twice over. */
constexpr gsize FRAME_MAX_SIZE = (gsize)4 * 1024 * 1024;
#define TOO_LARGE_MESSAGE                                                                                    \
    "arguments and environment come to more than 4 MiB; pass the data in a file or on stdin"

typedef struct {
    MessageType type;
    guint32 id;
    GVariant *body;     /* of the type that protocol.c gives; NULL for MSG_STREAM_DATA */
    const guint8 *data; /* valid until the channel is read again */
    gsize size;
    int fds[MESSAGE_MAX_FDS];
    guint n_fds;
} Message;

/* Closes the descriptors that were not taken with g_steal_fd(). */
void message_clear(Message *message);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Message, message_clear)

typedef struct Channel Channel;

/* Takes `fd`. Only a Unix socket to this kernel `carries_fds`. */
Channel *channel_new(int fd, bool carries_fds);
void channel_free(Channel *channel);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Channel, channel_free)
int channel_fd(const Channel *channel);
[[nodiscard]] bool channel_carries_fds(const Channel *channel);

/*
 * Queues a frame. Sinks `body`, which may be NULL for a message without one, and takes the descriptors.
 * On a channel that cannot carry them `fds` is NULL, and the peer supplies `n_fds` by channel_supply_fd().
 */
void channel_queue(Channel *channel, MessageType type, guint32 id, GVariant *body, const int *fds,
                   guint n_fds);
/* Reads up to `most` bytes from `fd` straight into a MSG_STREAM_DATA frame. Returns as read() does. */
ssize_t channel_queue_from(Channel *channel, guint32 stream, int fd, gsize most);
gsize channel_backlog(const Channel *channel);
guint channel_queued_frames(const Channel *channel);
/* Writes as much as the peer takes now. */
[[nodiscard]] bool channel_flush(Channel *channel, GError **error);

/* Reads what has arrived. The peer's end is the error BERTH_ERROR_BROKEN. */
[[nodiscard]] bool channel_fill(Channel *channel, GError **error);
/* False without an error when no whole frame is there yet. */
[[nodiscard]] bool channel_next(Channel *channel, Message *message, GError **error);
[[nodiscard]] bool channel_supply_fd(Channel *channel, int fd, GError **error);

/* The blocking forms. A readable `cancel_fd` (or -1) gives BERTH_ERROR_STOPPED. */
[[nodiscard]] bool channel_drain(Channel *channel, GError **error);
[[nodiscard]] bool channel_send(Channel *channel, MessageType type, GVariant *body, const int *fds,
                                guint n_fds, GError **error);
[[nodiscard]] bool channel_receive(Channel *channel, Message *message, int cancel_fd, GError **error);
