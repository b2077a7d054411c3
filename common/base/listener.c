#include "base/listener.h"

#include "base/watch.h"

#include <sys/socket.h>

static constexpr guint RETRY_DELAY_MS = 100;

/* Counted, so that it outlives a callback that frees it. */
struct Listener {
    int fd; /* -1 once freed */
    Watch *watch;
    GSource *retry; /* set while the socket is not polled */
    ListenerFunc accepted;
    gpointer data;
};

static void cancel_retry(Listener *listener)
{
    if (!listener->retry)
        return;
    g_source_destroy(listener->retry);
    g_clear_pointer(&listener->retry, g_source_unref);
}

static gboolean resume_polling(gpointer data)
{
    Listener *listener = data;
    cancel_retry(listener);
    watch_set(listener->watch, G_IO_IN);
    return G_SOURCE_REMOVE;
}

static void pause_polling(Listener *listener)
{
    cancel_retry(listener);
    watch_set(listener->watch, 0);
    listener->retry = g_timeout_source_new(RETRY_DELAY_MS);
    g_source_set_callback(listener->retry, resume_polling, listener, nullptr);
    g_source_attach(listener->retry, g_main_context_get_thread_default());
}

/* Returns whether it is worth trying again at once. */
static bool accept_one(Listener *listener)
{
    int fd = accept4(listener->fd, nullptr, nullptr, SOCK_CLOEXEC);
    if (fd >= 0) {
        listener->accepted(fd, listener->data);
        return true;
    }
    if (errno == EINTR || errno == ECONNABORTED)
        return true;
    /* Any other error may last, so none of them is retried without a pause. */
    if (errno != EAGAIN) {
        g_debug("cannot accept a connection, and will try again: %s", strerrordesc_np(errno));
        pause_polling(listener);
    }
    return false;
}

static void on_readable(gpointer listener)
{
    accept_one(listener);
}

Listener *listener_new(int fd, ListenerFunc accepted, gpointer data)
{
    Listener *listener = g_rc_box_new(Listener);
    *listener = (Listener){.fd = fd, .accepted = accepted, .data = data};
    set_nonblocking(fd);
    listener->watch = watch_new(fd, G_IO_IN, on_readable, listener);
    return listener;
}

void listener_free(Listener *listener)
{
    cancel_retry(listener);
    watch_clear(&listener->watch);
    close_fd(&listener->fd);
    g_rc_box_release(listener);
}

void listener_accept_queued(Listener *listener)
{
    g_rc_box_acquire(listener);
    /* No more than a queue holds, since clients may keep connecting. */
    for (int count = 0; count <= SOMAXCONN && listener->fd >= 0; count++)
        if (!accept_one(listener))
            break;
    g_rc_box_release(listener);
}
