/*
 * Brings the debug lines of keepers and their helpers into the caller's log. They get one end of a datagram
 * socket as stderr (see util/helper-log.c), and a thread logs what arrives at the other. When the caller
 * exits their lines are dropped, and they hold nothing that a reader of the caller's output would wait for.
 */
#include "lib/private.h"

#include "util/log.h"

#include <poll.h>
#include <sys/socket.h>

static constexpr gsize MAX_LINE = (gsize)64 * 1024;

static GMutex lock;
static int ends[2] = {-1, -1}; /* this process's, and the keepers' */

static void log_line(char *line)
{
    char *space = strchr(line, ' ');
    if (!space || !is_berth_domain(line)) {
        /* Something else that a helper or one of its libraries wrote to stderr, which could hold anything. */
        return;
    }
    *space = '\0';
    g_log(line, G_LOG_LEVEL_DEBUG, "%s", space + 1);
}

void debug_relay_flush(void)
{
    static char line[MAX_LINE + 1];
    [[maybe_unused]] g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&lock);
    while (ends[0] >= 0) {
        ssize_t size = recv(ends[0], line, MAX_LINE, 0);
        if (size < 0)
            return;
        line[size] = '\0';
        g_autofree char *safe = printable(g_strchomp(line));
        log_line(safe);
    }
}

static gpointer relay_lines(gpointer unused)
{
    struct pollfd readable = {ends[0], POLLIN, 0};
    while (TEMP_FAILURE_RETRY(poll(&readable, 1, -1)) > 0)
        debug_relay_flush();
    return nullptr;
}

int debug_relay_socket(void)
{
    const char *domains = g_getenv("G_MESSAGES_DEBUG");
    if (!g_log_get_debug_enabled() && !(domains && *domains))
        return -1;
    [[maybe_unused]] g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&lock);
    if (ends[1] >= 0)
        return ends[1];
    if (socketpair(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends) < 0) {
        g_debug("the keeper's lines will be missing: cannot make a socket: %s", g_strerror(errno));
        return -1;
    }
    g_autoptr(GError) error = nullptr;
    if (!start_background_thread("berth debug", relay_lines, nullptr, &error))
        g_debug("the keeper's lines will be late: %s", error->message);
    return ends[1];
}
