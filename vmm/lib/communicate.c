/*
 * berth_process_communicate(): feeds a command its input and gathers its output in one poll() loop, so that
 * neither side waits for the other. Memory stays bounded, because the middle of a long output is dropped as
 * it arrives.
 */
#include "lib/private.h"

#include <poll.h>
#include <signal.h>

static constexpr gsize CHUNK_SIZE = (gsize)64 * 1024;

/* After the three streams. */
enum {
    POLL_KEEPER = 3,
    POLL_WATCHDOG,
    POLL_CANCEL,
    N_POLLED
};

typedef struct {
    GString *text;
    guint64 dropped; /* from the middle */
} Capture;

static void trim(Capture *capture, gsize most)
{
    gsize excess = capture->text->len - MIN(most, capture->text->len);
    if (excess > 0)
        g_string_erase(capture->text, (gssize)(most / 2), (gssize)excess);
    capture->dropped += excess;
}

static void capture_some(int *fd, Capture *capture, gsize most)
{
    gsize held = capture->text->len;
    ssize_t count = read(*fd, g_string_set_size(capture->text, held + CHUNK_SIZE)->str + held, CHUNK_SIZE);
    if (count == 0 || (count < 0 && errno != EINTR))
        close_fd(fd);
    g_string_truncate(capture->text, held + (gsize)MAX(count, 0));
    if (capture->text->len / 2 > most)
        trim(capture, most);
}

static bool is_continuation(char byte)
{
    return ((guchar)byte & 0xc0) == 0x80;
}

/* The gap grows so that no character of UTF-8 is split. */
static void mark_gap(Capture *capture, gsize gap)
{
    GString *text = capture->text;
    gsize start = gap, end = gap;
    while (end < gap + 3 && is_continuation(text->str[end]))
        end++;
    while (start > 0 && start + 3 > gap && is_continuation(text->str[start - 1]))
        start--;
    start -= start > 0 && (guchar)text->str[start - 1] >= 0xc0;
    g_autofree char *note = g_strdup_printf("\n[cut: %" G_GUINT64_FORMAT " bytes are missing here]\n",
                                            capture->dropped + end - start);
    g_string_erase(text, (gssize)start, (gssize)(end - start));
    g_string_insert(text, (gssize)start, note);
}

static void finish_capture(BerthProcess *process, Capture *capture, gsize most, GBytes **result)
{
    trim(capture, most);
    if (capture->dropped > 0) {
        mark_gap(capture, most / 2);
        process->flags |= EXIT_CUT;
    }
    if (result)
        *result = g_string_free_to_bytes(capture->text);
    else
        g_string_free(capture->text, true);
}

/* The caller's own handling of SIGPIPE is left as it is. */
static ssize_t write_quietly(int fd, const char *data, gsize size)
{
    sigset_t pipe_signal, before;
    sigemptyset(&pipe_signal);
    sigaddset(&pipe_signal, SIGPIPE);
    pthread_sigmask(SIG_BLOCK, &pipe_signal, &before);
    ssize_t count = write(fd, data, size);
    bool is_full = count < 0 && errno == EAGAIN;
    if (count < 0 && !is_full)
        sigtimedwait(&pipe_signal, nullptr, &(struct timespec){});
    pthread_sigmask(SIG_SETMASK, &before, nullptr);
    return is_full ? 0 : count;
}

static void feed(int *fd, GBytes *input, gsize *sent)
{
    gsize size = 0;
    const char *data = input ? g_bytes_get_data(input, &size) : nullptr;
    ssize_t count = *sent < size ? write_quietly(*fd, data + *sent, size - *sent) : 0;
    *sent += (gsize)MAX(count, 0);
    if (count < 0 || *sent == size)
        close_fd(fd);
}

/* A command that failed or was given up may never close its pipes. */
static bool expects_more(const BerthProcess *process)
{
    if (!process->over)
        return true;
    if (process->failure || process->abandoned)
        return false;
    return process->fds[STDOUT_FILENO] >= 0 || process->fds[STDERR_FILENO] >= 0;
}

static void exchange(BerthProcess *process, GBytes *input, Capture captures[3], gsize most,
                     GCancellable *cancellable)
{
    int *fds = process->fds;
    int cancel_fd = g_cancellable_get_fd(cancellable);
    gsize sent = 0;
    if (fds[STDIN_FILENO] >= 0)
        set_nonblocking(fds[STDIN_FILENO]);
    /* Answers may have arrived with an earlier one, and the socket does not show those. */
    bool over = process_advance(process);
    while (expects_more(process) && !g_cancellable_is_cancelled(cancellable)) {
        struct pollfd polled[N_POLLED] = {
            [STDIN_FILENO] = {fds[STDIN_FILENO], POLLOUT, 0},
            [STDOUT_FILENO] = {fds[STDOUT_FILENO], POLLIN, 0},
            [STDERR_FILENO] = {fds[STDERR_FILENO], POLLIN, 0},
            [POLL_KEEPER] = {over ? -1 : channel_fd(process->channel), POLLIN, 0},
            [POLL_WATCHDOG] = {over ? -1 : watchdog_fd(process->watchdog), POLLIN, 0},
            [POLL_CANCEL] = {cancel_fd, POLLIN, 0},
        };
        if (poll(polled, N_POLLED, -1) < 0)
            continue;
        if (polled[STDIN_FILENO].revents)
            feed(&fds[STDIN_FILENO], input, &sent);
        for (int number = STDOUT_FILENO; number <= STDERR_FILENO; number++)
            if (polled[number].revents)
                capture_some(&fds[number], &captures[number], most);
        if (polled[POLL_KEEPER].revents || polled[POLL_WATCHDOG].revents)
            over = process_advance(process);
    }
    if (cancel_fd >= 0)
        g_cancellable_release_fd(cancellable);
}

gboolean berth_process_communicate(BerthProcess *process, GBytes *input, gsize most, GBytes **output,
                                   GBytes **errors, int *status, GCancellable *cancellable, GError **error)
{
    Capture captures[3] = {{}, {g_string_new(nullptr)}, {g_string_new(nullptr)}};
    exchange(process, input, captures, most, cancellable);
    bool done = false;
    if (!g_cancellable_set_error_if_cancelled(cancellable, error))
        done = berth_process_wait(process, status, nullptr, error);
    finish_capture(process, &captures[STDOUT_FILENO], most, done ? output : nullptr);
    finish_capture(process, &captures[STDERR_FILENO], most, done ? errors : nullptr);
    return done;
}
