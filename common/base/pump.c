#include "base/pump.h"

#include "base/watch.h"

#include <sys/ioctl.h>
#include <sys/socket.h>

static constexpr gsize BUFFER_SIZE = (gsize)128 * 1024;
static constexpr int DEFAULT_PIPE_SIZE = 64 * 1024;
static constexpr int BULK_PIPE_SIZE = 1024 * 1024;
static constexpr int MAX_ENLARGED_PUMPS = 6;

static gint enlarged_pumps;

struct Pump {
    int source, sink;
    Watch *readable, *writable;
    PumpDone done;
    gpointer data;
    bool splicing, relaying, enlarged, finishing;
    gsize budget; /* while finishing: what may still be delivered */
    int relay[2]; /* between two sockets, a pipe takes the buffer's place once there is much to copy */
    char *buffer;
    gsize start, end;
};

static mode_t file_type(int fd)
{
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0)
        return 0;
    return status.st_mode & S_IFMT;
}

void pump_free(Pump *pump)
{
    watch_clear(&pump->readable);
    watch_clear(&pump->writable);
    close_fd(&pump->source);
    close_fd(&pump->sink);
    close_fd(&pump->relay[0]);
    close_fd(&pump->relay[1]);
    if (pump->enlarged)
        g_atomic_int_add(&enlarged_pumps, -1);
    g_free(pump->buffer);
    g_free(pump);
}

static void end_pump(Pump *pump, int failure)
{
    if (pump->done)
        pump->done(pump, pump->sink, failure, pump->data);
    pump_free(pump);
}

static void start_discarding(Pump *pump)
{
    watch_clear(&pump->writable);
    close_fd(&pump->sink);
    pump->splicing = pump->finishing = false;
    watch_set(pump->readable, G_IO_IN);
}

static void wait_for(Pump *pump, bool sink)
{
    watch_set(pump->readable, sink ? 0 : G_IO_IN);
    if (pump->writable)
        watch_set(pump->writable, sink ? G_IO_OUT : 0);
}

/* Large pipes count against a quota that all of the user's programs share, so only a few busy streams get
 * them. */
static void enlarge_pipes(Pump *pump)
{
    pump->enlarged = true;
    g_atomic_int_inc(&enlarged_pumps);
    /* All of this is only for speed, so a failure changes nothing. */
    (void)fcntl(pump->source, F_SETPIPE_SZ, BULK_PIPE_SIZE);
    (void)fcntl(pump->sink, F_SETPIPE_SZ, BULK_PIPE_SIZE);
    if (file_type(pump->source) != S_IFSOCK || file_type(pump->sink) != S_IFSOCK)
        return;
    if (make_pipe(pump->relay, nullptr))
        (void)fcntl(pump->relay[0], F_SETPIPE_SZ, BULK_PIPE_SIZE);
}

static ssize_t take_from_source(Pump *pump)
{
    gsize most = pump->finishing ? pump->budget : G_MAXINT;
    if (pump->splicing)
        return splice(pump->source, nullptr, pump->sink, nullptr, most, SPLICE_F_NONBLOCK);
    if (!pump->buffer)
        pump->buffer = g_malloc(BUFFER_SIZE);
    pump->relaying = pump->relay[1] >= 0;
    ssize_t count;
    if (pump->relaying)
        count = splice(pump->source, nullptr, pump->relay[1], nullptr, most, SPLICE_F_NONBLOCK);
    else
        count = read(pump->source, pump->buffer, MIN(most, BUFFER_SIZE));
    pump->start = 0;
    pump->end = count > 0 && pump->sink >= 0 ? (gsize)count : 0;
    return count;
}

static ssize_t give_to_sink(Pump *pump)
{
    gsize left = pump->end - pump->start;
    if (pump->relaying)
        return splice(pump->relay[0], nullptr, pump->sink, nullptr, left, SPLICE_F_NONBLOCK);
    return write(pump->sink, pump->buffer + pump->start, left);
}

/* False when the pump must wait for its sink, or has ended. */
static bool empty_buffer(Pump *pump)
{
    while (pump->start < pump->end) {
        ssize_t count = give_to_sink(pump);
        if (count >= 0) {
            pump->start += (gsize)count;
        } else if (errno == EAGAIN) {
            wait_for(pump, true);
            return false;
        } else if (errno != EINTR) {
            end_pump(pump, errno);
            return false;
        }
    }
    return true;
}

static void on_source_readable(gpointer data)
{
    Pump *pump = data;
    do {
        if (pump->finishing && pump->budget == 0) {
            start_discarding(pump);
            return;
        }
        ssize_t count = take_from_source(pump);
        if (count < 0 && (errno == EAGAIN || errno == EINTR)) {
            if (pump->splicing)
                wait_for(pump, true);
            else if (pump->finishing)
                start_discarding(pump);
            return;
        }
        if (count <= 0) {
            end_pump(pump, count < 0 && pump->splicing ? errno : 0);
            return;
        }
        if (count >= DEFAULT_PIPE_SIZE / 2 && !pump->enlarged &&
            g_atomic_int_get(&enlarged_pumps) < MAX_ENLARGED_PUMPS)
            enlarge_pipes(pump);
        if (pump->finishing)
            pump->budget -= (gsize)count;
    } while (empty_buffer(pump) && pump->finishing);
}

static void on_sink_writable(gpointer data)
{
    Pump *pump = data;
    if (!empty_buffer(pump))
        return;
    wait_for(pump, false);
    if (pump->finishing)
        on_source_readable(pump);
}

Pump *pump_new(int source, int sink, PumpDone done, gpointer data)
{
    Pump *pump = g_new(Pump, 1);
    *pump = (Pump){.source = source, .sink = sink, .done = done, .data = data, .relay = {-1, -1}};
    /* Never into a file: splice does not lock the offset, which other writers of that file may share. */
    pump->splicing = file_type(source) == S_IFIFO && file_type(sink) == S_IFIFO;
    pump->readable = watch_new(source, G_IO_IN, on_source_readable, pump);
    pump->writable = watch_new(sink, 0, on_sink_writable, pump);
    return pump;
}

void pump_finish(Pump *pump)
{
    /* A terminal does not count what is still in the kernel's input queue, which is smaller than this. */
    int held = BUFFER_SIZE;
    if (file_type(pump->source) == S_IFIFO && ioctl(pump->source, FIONREAD, &held) < 0)
        held = BULK_PIPE_SIZE;
    pump->budget = (gsize)held;
    pump->finishing = true;
    pump->done = nullptr;
    on_sink_writable(pump);
}
