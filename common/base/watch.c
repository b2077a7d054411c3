#include "base/watch.h"

#include <sys/signalfd.h>

struct Watch {
    GSource source;
    int fd;
    GIOCondition events;
    gpointer tag;
    WatchFunc ready;
    gpointer data;
};

static gboolean dispatch(GSource *source, GSourceFunc callback, gpointer unused)
{
    Watch *watch = (Watch *)source;
    if (watch->events)
        watch->ready(watch->data);
    return G_SOURCE_CONTINUE;
}

Watch *watch_new(int fd, GIOCondition events, WatchFunc ready, gpointer data)
{
    static GSourceFuncs functions = {.dispatch = dispatch};
    Watch *watch = (Watch *)g_source_new(&functions, sizeof(Watch));
    watch->fd = fd;
    watch->ready = ready;
    watch->data = data;
    /* Spares GLib taking the descriptor out of the poll set around every dispatch. */
    g_source_set_can_recurse(&watch->source, true);
    watch_set(watch, events);
    g_source_attach(&watch->source, g_main_context_get_thread_default());
    return watch;
}

void watch_set(Watch *watch, GIOCondition events)
{
    if (events == watch->events)
        return;
    if (!watch->events)
        watch->tag = g_source_add_unix_fd(&watch->source, watch->fd, events);
    else if (!events)
        g_source_remove_unix_fd(&watch->source, watch->tag);
    else
        g_source_modify_unix_fd(&watch->source, watch->tag, events);
    watch->events = events;
}

void watch_clear(Watch **watch)
{
    GSource *source = (GSource *)g_steal_pointer(watch);
    if (source) {
        g_source_destroy(source);
        g_source_unref(source);
    }
}

int signals_open(const int *numbers)
{
    sigset_t set;
    sigemptyset(&set);
    for (; *numbers; numbers++)
        sigaddset(&set, *numbers);
    /* Blocked only once they can be read, so that a failure leaves them their effect. */
    int fd = signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK);
    if (fd >= 0)
        (void)pthread_sigmask(SIG_BLOCK, &set, nullptr); /* It fails only for a wrong first argument. */
    return fd;
}

int signals_next(int fd)
{
    struct signalfd_siginfo info;
    return read(fd, &info, sizeof info) == sizeof info ? (int)info.ssi_signo : 0;
}
