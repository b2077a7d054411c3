/*
 * The log writer of the keeper and of berth's other helper programs.
 *
 * A helper may outlive its caller, so it must not hold the caller's stderr. A caller that wants the debug log
 * gives it a datagram socket as stderr instead, and prints what arrives (lib/debug-relay.c). Each datagram is
 * the log domain, a space and the message. Any other stderr gets no debug lines, and stdout never does.
 */
#include "log.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

static GLogWriterOutput send_to_caller(GLogLevelFlags level, const GLogField *fields, gsize count,
                                       gpointer unused)
{
    if (!(level & (G_LOG_LEVEL_DEBUG | G_LOG_LEVEL_INFO)))
        return g_log_writer_default(level, fields, count, nullptr);

    const char *domain = log_field(fields, count, "GLIB_DOMAIN");
    if (!is_berth_domain(domain))
        return G_LOG_WRITER_HANDLED;

    const char *text = log_field(fields, count, "MESSAGE");
    struct iovec parts[] = {{(char *)domain, strlen(domain)}, {" ", 1}, {(char *)text, strlen(text)}};
    struct msghdr datagram = {.msg_iov = parts, .msg_iovlen = G_N_ELEMENTS(parts)};
    int saved = errno;
    /* The line is dropped when nobody listens, or the listener is too slow: a helper never waits for it. */
    (void)sendmsg(STDERR_FILENO, &datagram, MSG_DONTWAIT | MSG_NOSIGNAL);
    errno = saved;
    return G_LOG_WRITER_HANDLED;
}

[[gnu::constructor]] static void install_writer(void)
{
    g_log_set_writer_func(send_to_caller, nullptr, nullptr);
}
