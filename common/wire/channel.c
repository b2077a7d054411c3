#include "wire/channel.h"

#include <poll.h>
#include <stdckdint.h>
#include <sys/socket.h>
#include <sys/uio.h>

static constexpr gsize SMALL_BUFFER = 4096;
static constexpr gsize BULK_BUFFER = (gsize)512 * 1024;
static constexpr guint MAX_UNCLAIMED_FDS = 4 * MESSAGE_MAX_FDS;
static constexpr guint MAX_FRAMES_PER_WRITE = 16;

/* Both ends run on one machine, so the byte order is its own. */
typedef struct {
    guint32 size;
    guint32 id;
    guint32 type;
    guint32 n_fds;
} Header;

typedef struct {
    int fds[MESSAGE_MAX_FDS];
    guint n_fds;
    gsize sent;
    Header header;
    alignas(8) guint8 payload[]; /* as GVariant needs */
} Outgoing;
static_assert(offsetof(Outgoing, payload) == offsetof(Outgoing, header) + sizeof(Header));

typedef union {
    struct cmsghdr header;
    char space[CMSG_SPACE(MESSAGE_MAX_FDS * sizeof(int))];
} FdControl;

struct Channel {
    int fd;
    bool carries_fds, is_socket;
    GQueue outgoing;
    gsize backlog;
    guint8 *buffer;
    gsize capacity, start, end;
    GQueue received_fds;
};

static void close_fds(int *fds, guint *count)
{
    while (*count > 0)
        close_fd(&fds[--*count]);
}

void message_clear(Message *message)
{
    g_clear_pointer(&message->body, g_variant_unref);
    close_fds(message->fds, &message->n_fds);
}

Channel *channel_new(int fd, bool carries_fds)
{
    struct stat status;
    Channel *channel = g_new0(Channel, 1);
    channel->fd = fd;
    channel->carries_fds = carries_fds;
    channel->is_socket = carries_fds || (fstat(fd, &status) == 0 && S_ISSOCK(status.st_mode));
    if (!channel->is_socket)
        set_nonblocking(fd);
    return channel;
}

static void outgoing_free(gpointer data)
{
    Outgoing *frame = data;
    close_fds(frame->fds, &frame->n_fds);
    g_free(frame);
}

void channel_free(Channel *channel)
{
    g_queue_clear_full(&channel->outgoing, outgoing_free);
    while (channel->received_fds.length > 0)
        close(GPOINTER_TO_INT(g_queue_pop_head(&channel->received_fds)));
    close_fd(&channel->fd);
    g_free(channel->buffer);
    g_free(channel);
}

int channel_fd(const Channel *channel)
{
    return channel->fd;
}

bool channel_carries_fds(const Channel *channel)
{
    return channel->carries_fds;
}

gsize channel_backlog(const Channel *channel)
{
    return channel->backlog;
}

guint channel_queued_frames(const Channel *channel)
{
    return channel->outgoing.length;
}

static void push_frame(Channel *channel, Outgoing *frame, Header header)
{
    frame->header = header;
    frame->sent = 0;
    channel->backlog += sizeof header + header.size;
    g_queue_push_tail(&channel->outgoing, frame);
}

void channel_queue(Channel *channel, MessageType type, guint32 id, GVariant *body, const int *fds,
                   guint n_fds)
{
    g_autoptr(GVariant) owned = body ? g_variant_ref_sink(body) : nullptr;
    gsize size = owned ? g_variant_get_size(owned) : 0;
    Outgoing *frame = g_malloc(sizeof(Outgoing) + size);
    if (owned)
        g_variant_store(owned, frame->payload);
    for (frame->n_fds = 0; fds && frame->n_fds < n_fds; frame->n_fds++)
        frame->fds[frame->n_fds] = fds[frame->n_fds];
    push_frame(channel, frame, (Header){(guint32)size, id, type, n_fds});
}

ssize_t channel_queue_from(Channel *channel, guint32 stream, int fd, gsize most)
{
    g_autofree Outgoing *frame = g_malloc(sizeof(Outgoing) + most);
    ssize_t count = read(fd, frame->payload, most);
    if (count > 0) {
        frame->n_fds = 0;
        push_frame(channel, g_realloc(g_steal_pointer(&frame), sizeof(Outgoing) + (gsize)count),
                   (Header){(guint32)count, stream, MSG_STREAM_DATA, 0});
    }
    return count;
}

static gsize unsent(const Outgoing *frame)
{
    return sizeof(Header) + frame->header.size - frame->sent;
}

/* Descriptors travel with the first byte of a write, so a frame that has some begins a new one. */
static ssize_t write_frames(Channel *channel)
{
    struct iovec parts[MAX_FRAMES_PER_WRITE];
    struct msghdr message = {.msg_iov = parts};
    for (GList *item = channel->outgoing.head; item && message.msg_iovlen < G_N_ELEMENTS(parts);
         item = item->next) {
        Outgoing *frame = item->data;
        if (frame->n_fds > 0 && message.msg_iovlen > 0)
            break;
        parts[message.msg_iovlen++] = (struct iovec){(char *)&frame->header + frame->sent, unsent(frame)};
    }
    if (!channel->is_socket)
        return writev(channel->fd, parts, (int)message.msg_iovlen);

    Outgoing *first = g_queue_peek_head(&channel->outgoing);
    gsize fds_size = first->n_fds * sizeof(int);
    FdControl control = {.space = {}};
    if (fds_size > 0) {
        control.header.cmsg_len = CMSG_LEN(fds_size);
        control.header.cmsg_level = SOL_SOCKET;
        control.header.cmsg_type = SCM_RIGHTS;
        memcpy(CMSG_DATA(&control.header), first->fds, fds_size);
        message.msg_control = &control;
        message.msg_controllen = CMSG_SPACE(fds_size);
    }
    ssize_t count = sendmsg(channel->fd, &message, MSG_DONTWAIT | MSG_NOSIGNAL);
    if (count > 0)
        close_fds(first->fds, &first->n_fds);
    return count;
}

static bool connection_lost(GError **error)
{
    return fail(error, BERTH_ERROR_BROKEN, "the connection was closed");
}

bool channel_flush(Channel *channel, GError **error)
{
    while (channel->backlog > 0) {
        ssize_t count = write_frames(channel);
        if (count < 0 && (errno == EAGAIN || errno == EINTR))
            return true;
        if (count < 0) {
            /* Whoever holds the other ends of queued descriptors must not wait on them. */
            g_queue_clear_full(&channel->outgoing, outgoing_free);
            channel->backlog = 0;
            return connection_lost(error);
        }
        channel->backlog -= (gsize)count;
        for (gsize left = (gsize)count; left > 0;) {
            Outgoing *frame = g_queue_peek_head(&channel->outgoing);
            gsize part = MIN(left, unsent(frame));
            frame->sent += part;
            left -= part;
            if (unsent(frame) == 0)
                outgoing_free(g_queue_pop_head(&channel->outgoing));
        }
    }
    return true;
}

bool channel_supply_fd(Channel *channel, int fd, GError **error)
{
    g_queue_push_tail(&channel->received_fds, GINT_TO_POINTER(fd));
    if (channel->received_fds.length > MAX_UNCLAIMED_FDS)
        return fail(error, BERTH_ERROR_PROTOCOL, "the peer sent descriptors that belong to no message");
    return true;
}

/* The buffer starts small, and doubles whenever it fills until it suits bulk data or the frame in it. */
static void make_room(Channel *channel)
{
    gsize held = channel->end - channel->start;
    bool was_full = channel->end == channel->capacity;
    if (channel->start > 0 && (held == 0 || was_full)) {
        memmove(channel->buffer, channel->buffer + channel->start, held);
        channel->start = 0;
        channel->end = held;
    }
    if (was_full && (channel->capacity < BULK_BUFFER || held == channel->capacity)) {
        channel->capacity = MAX(SMALL_BUFFER, 2 * channel->capacity);
        channel->buffer = g_realloc(channel->buffer, channel->capacity);
    }
}

bool channel_fill(Channel *channel, GError **error)
{
    make_room(channel);
    struct iovec part = {channel->buffer + channel->end, channel->capacity - channel->end};
    FdControl control = {.space = {}};
    struct msghdr message = {.msg_iov = &part, .msg_iovlen = 1};
    if (channel->carries_fds) {
        message.msg_control = &control;
        message.msg_controllen = sizeof control;
    }
    ssize_t count = channel->is_socket ? recvmsg(channel->fd, &message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC)
                                       : readv(channel->fd, &part, 1);
    if (count < 0 && (errno == EAGAIN || errno == EINTR))
        return true;
    if (count <= 0)
        return connection_lost(error);
    channel->end += (gsize)count;

    struct cmsghdr *rights = CMSG_FIRSTHDR(&message);
    bool accepted = true;
    for (gsize at = 0; rights && rights->cmsg_type == SCM_RIGHTS && CMSG_LEN(at) < rights->cmsg_len;
         at += sizeof(int)) {
        int fd;
        memcpy(&fd, CMSG_DATA(rights) + at, sizeof fd);
        accepted &= channel_supply_fd(channel, fd, accepted ? error : nullptr);
    }
    return accepted;
}

bool channel_next(Channel *channel, Message *message, GError **error)
{
    Header header;
    gsize held = channel->end - channel->start;
    if (held < sizeof header)
        return false;
    memcpy(&header, channel->buffer + channel->start, sizeof header);
    gsize frame_size;
    if (ckd_add(&frame_size, sizeof header, header.size) || header.size > FRAME_MAX_SIZE ||
        header.type >= N_MESSAGE_TYPES || header.n_fds > MESSAGE_MAX_FDS)
        return fail(error, BERTH_ERROR_PROTOCOL, "the peer sent a malformed or oversized frame");
    if (held < frame_size)
        return false;
    if (channel->received_fds.length < header.n_fds)
        return fail(error, BERTH_ERROR_PROTOCOL,
                    "a message lost its descriptors; too many files may be open");

    *message = (Message){.type = header.type, .id = header.id, .size = header.size};
    message->data = channel->buffer + channel->start + sizeof header;
    channel->start += frame_size;
    for (guint i = 0; i < MESSAGE_MAX_FDS; i++)
        message->fds[i] = i < header.n_fds ? GPOINTER_TO_INT(g_queue_pop_head(&channel->received_fds)) : -1;
    message->n_fds = header.n_fds;
    const char *body_type = message_body_type(message->type);
    if (body_type) {
        g_autoptr(GBytes) bytes = g_bytes_new(message->data, message->size);
        message->body = g_variant_ref_sink(g_variant_new_from_bytes(G_VARIANT_TYPE(body_type), bytes, false));
    }
    return true;
}

static bool wait_until(Channel *channel, short events, int cancel_fd, GError **error)
{
    struct pollfd fds[] = {{channel->fd, events, 0}, {cancel_fd, POLLIN, 0}};
    if (TEMP_FAILURE_RETRY(poll(fds, G_N_ELEMENTS(fds), -1)) < 0)
        return fail_errno(error, "cannot wait");
    if (fds[1].revents)
        return fail(error, BERTH_ERROR_STOPPED, "cancelled");
    return true;
}

bool channel_drain(Channel *channel, GError **error)
{
    while (channel_flush(channel, error)) {
        if (channel->backlog == 0)
            return true;
        if (!wait_until(channel, POLLOUT, -1, error))
            break;
    }
    return false;
}

bool channel_send(Channel *channel, MessageType type, GVariant *body, const int *fds, guint n_fds,
                  GError **error)
{
    channel_queue(channel, type, 0, body, fds, n_fds);
    return channel_drain(channel, error);
}

bool channel_receive(Channel *channel, Message *message, int cancel_fd, GError **error)
{
    GError *malformed = nullptr;
    while (!channel_next(channel, message, &malformed)) {
        if (malformed) {
            g_propagate_error(error, malformed);
            return false;
        }
        if (!wait_until(channel, POLLIN, cancel_fd, error))
            return false;
        if (!channel_fill(channel, error))
            return false;
    }
    return true;
}
