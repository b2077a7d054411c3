/*
 * Requests to a keeper, and the wait for their answers. Nothing here blocks on the socket: sending and
 * receiving share one poll(), so a call can be cancelled at any point, whatever the keeper does.
 */
#include "lib/private.h"

#include <poll.h>

Channel *keeper_greet(int fd)
{
    Channel *channel = channel_new(fd, true);
    channel_queue(channel, MSG_HELLO, 0, g_variant_new_uint32(PROTOCOL_VERSION), nullptr, 0);
    int log = debug_relay_socket();
    if (log < 0)
        return channel;
    int copy = fcntl(log, F_DUPFD_CLOEXEC, 3);
    if (copy >= 0)
        channel_queue(channel, MSG_DEBUG, 0, nullptr, &copy, 1);
    return channel;
}

void keeper_flush(Channel *channel)
{
    /* A keeper that has stopped listening has said why, or is found gone, when its answer is read. */
    (void)channel_flush(channel, nullptr);
}

bool keeper_poll(const Channel *channel, bool reading, int timer, GCancellable *cancellable, GError **error)
{
    int cancel_fd = g_cancellable_get_fd(cancellable);
    struct pollfd fds[] = {
        {channel_fd(channel), (short)((reading ? POLLIN : 0) | (channel_backlog(channel) > 0 ? POLLOUT : 0)),
         0},
        {timer, POLLIN, 0},
        {cancel_fd, POLLIN, 0},
    };
    bool woken = TEMP_FAILURE_RETRY(poll(fds, G_N_ELEMENTS(fds), -1)) >= 0;
    if (!woken)
        set_errno_error(error, "cannot wait for the workspace's keeper");
    if (cancel_fd >= 0)
        g_cancellable_release_fd(cancellable);
    return woken && !g_cancellable_set_error_if_cancelled(cancellable, error);
}

bool keeper_next(Channel *channel, Message *message, GError **error)
{
    g_autoptr(GError) lost = nullptr;
    if (channel_next(channel, message, &lost))
        return true;
    if (!lost && channel_fill(channel, &lost) && channel_next(channel, message, &lost))
        return true;
    if (!lost)
        return false;
    g_debug("lost the keeper: %s", lost->message);
    return fail(error, BERTH_ERROR_BROKEN, KEEPER_ENDED_MESSAGE);
}

bool keeper_relay_notice(BerthWorkspace *workspace, const Message *message)
{
    guint kind;
    const char *text;
    if (message->type != MSG_NOTICE)
        return false;
    g_variant_get(message->body, "(u&s)", &kind, &text);
    notify(workspace, kind, "%s", text);
    return true;
}

static bool wait_for_message(Channel *channel, Message *message, Watchdog *watchdog,
                             GCancellable *cancellable, GError **error)
{
    while (true) {
        GError *lost = nullptr;
        if (keeper_next(channel, message, &lost))
            return true;
        if (lost) {
            g_propagate_error(error, lost);
            return false;
        }
        if (watchdog && !watchdog_check(watchdog, channel))
            return fail(
                error, BERTH_ERROR_BROKEN,
                "the command timed out before it could start: " KEEPER_SILENT_MESSAGE KEEPER_SILENT_REMEDY);
        keeper_flush(channel);
        int timer = watchdog ? watchdog_fd(watchdog) : -1;
        if (!keeper_poll(channel, true, timer, cancellable, error))
            return false;
    }
}

bool keeper_receive(BerthWorkspace *workspace, Channel *channel, Message *answer, Watchdog *watchdog,
                    GCancellable *cancellable, GError **error)
{
    for (;; message_clear(answer)) {
        bool received = wait_for_message(channel, answer, watchdog, cancellable, error);
        debug_relay_flush();
        if (!received)
            return false;
        if (answer->type == MSG_ERROR) {
            g_propagate_error(error, error_from_body(answer->body));
            return false;
        }
        if (watchdog && watchdog_take_answer(watchdog, answer))
            continue;
        if (!keeper_relay_notice(workspace, answer))
            return true;
    }
}

bool keeper_await(BerthWorkspace *workspace, Channel *channel, Watchdog *watchdog, GCancellable *cancellable,
                  GError **error)
{
    g_auto(Message) answer = {};
    return keeper_receive(workspace, channel, &answer, watchdog, cancellable, error);
}

bool keeper_call(BerthWorkspace *workspace, Channel *channel, MessageType type, GVariant *body,
                 GCancellable *cancellable, GError **error)
{
    channel_queue(channel, type, 0, body, nullptr, 0);
    return keeper_await(workspace, channel, nullptr, cancellable, error);
}
