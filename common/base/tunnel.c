#include "base/tunnel.h"

#include "base/pump.h"
#include "base/watch.h"

#include <sys/socket.h>

/* No event tells that a send queue is empty, so it is looked at, less and less often. */
static constexpr guint FIRST_CHECK_MS = 1;
static constexpr guint SLOWEST_CHECK_MS = 250;
/* A peer that writes this much into the void, and does not read, is reset without further waiting. */
static constexpr gsize MAX_DISCARDED = (gsize)16 * 1024 * 1024;

typedef struct {
    int fd; /* of its own: the source while it copies or discards, the sink while it waits to reset */
    GDestroyNotify done;
    gpointer data;
    Watch *watch;
    gsize discarded;
    guint delay_ms;
} Direction;

static void end_direction(Direction *direction)
{
    watch_clear(&direction->watch);
    close_fd(&direction->fd);
    if (direction->done)
        direction->done(direction->data);
    g_free(direction);
}

/* With no descriptor to spare, it resets the socket, calls `done` and returns NULL. */
static Direction *direction_new(int fd, GDestroyNotify done, gpointer data)
{
    Direction *direction = g_new(Direction, 1);
    *direction = (Direction){.fd = fcntl(fd, F_DUPFD_CLOEXEC, 3), .done = done, .data = data};
    if (direction->fd >= 0)
        return direction;
    socket_reset(fd);
    end_direction(direction);
    return nullptr;
}

static gboolean reset_if_delivered(gpointer data)
{
    Direction *direction = data;
    if (!socket_has_undelivered_bytes(direction->fd)) {
        socket_reset(direction->fd);
        end_direction(direction);
        return G_SOURCE_REMOVE;
    }
    direction->delay_ms = CLAMP(2 * direction->delay_ms, FIRST_CHECK_MS, SLOWEST_CHECK_MS);
    g_autoptr(GSource) timer = g_timeout_source_new(direction->delay_ms);
    g_source_set_callback(timer, reset_if_delivered, direction, nullptr);
    g_source_attach(timer, g_main_context_get_thread_default());
    return G_SOURCE_REMOVE;
}

void tunnel_reset(int to, GDestroyNotify done, gpointer data)
{
    Direction *direction = direction_new(to, done, data);
    if (direction)
        reset_if_delivered(direction);
}

static void discard_some(gpointer data)
{
    Direction *direction = data;
    char bytes[16 * 1024];
    ssize_t count = recv(direction->fd, bytes, sizeof bytes, MSG_DONTWAIT);
    if (count < 0 && (errno == EAGAIN || errno == EINTR))
        return;
    if (count <= 0) {
        end_direction(direction);
        return;
    }
    direction->discarded += (gsize)count;
    if (direction->discarded > MAX_DISCARDED || socket_has_delivered_end(direction->fd)) {
        socket_reset(direction->fd);
        end_direction(direction);
    }
}

void tunnel_discard(int from, GDestroyNotify done, gpointer data)
{
    Direction *direction = direction_new(from, done, data);
    if (!direction)
        return;
    if (socket_has_delivered_end(from)) {
        socket_reset(from);
        end_direction(direction);
        return;
    }
    direction->watch = watch_new(direction->fd, G_IO_IN, discard_some, direction);
}

static void on_pump_done(Pump *pump, int sink, int failure, gpointer data)
{
    /* Its descriptor is the pump's, which closes it after this call. */
    g_autofree Direction *direction = data;
    if (failure) {
        /* Usually it is dead already. If not, its peer must still learn that bytes are missing. */
        if (failure != EPIPE && failure != ECONNRESET)
            socket_reset(sink);
        tunnel_discard(direction->fd, direction->done, direction->data);
    } else if (socket_was_reset(direction->fd)) {
        tunnel_reset(sink, direction->done, direction->data);
    } else {
        socket_finish(sink);
        if (direction->done)
            direction->done(direction->data);
    }
}

void tunnel_start_one_way(int from, int to, GDestroyNotify done, gpointer data)
{
    tcp_reset_on_close(to);
    auto_fd source = fcntl(from, F_DUPFD_CLOEXEC, 3);
    auto_fd sink = fcntl(to, F_DUPFD_CLOEXEC, 3);
    if (source < 0 || sink < 0) {
        socket_reset(from);
        socket_reset(to);
        if (done)
            done(data);
        return;
    }
    set_nonblocking(source);
    set_nonblocking(sink);
    Direction *direction = g_new(Direction, 1);
    *direction = (Direction){.fd = source, .done = done, .data = data};
    pump_new(g_steal_fd(&source), g_steal_fd(&sink), on_pump_done, direction);
}

void tunnel_start(int one, int other)
{
    tunnel_start_one_way(one, other, nullptr, nullptr);
    tunnel_start_one_way(other, one, nullptr, nullptr);
    close_fd(&one);
    close_fd(&other);
}
