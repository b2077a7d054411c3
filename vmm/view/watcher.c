#include "view/watcher.h"

#include <sys/inotify.h>

struct Watcher {
    int fd; /* -1 until something is watched: a user has few inotify instances */
    Watch *watch;
    GHashTable *names;
    WatchFunc replaced;
    gpointer data;
};

Watcher *watcher_new(WatchFunc replaced, gpointer data)
{
    Watcher *watcher = g_new(Watcher, 1);
    *watcher = (Watcher){-1, nullptr, g_hash_table_new_full(g_str_hash, g_str_equal, g_free, nullptr),
                         replaced, data};
    return watcher;
}

void watcher_free(Watcher *watcher)
{
    watch_clear(&watcher->watch);
    close_fd(&watcher->fd);
    g_hash_table_unref(watcher->names);
    g_free(watcher);
}

static void on_events(gpointer data)
{
    Watcher *watcher = data;
    alignas(struct inotify_event) char buffer[16384];
    ssize_t size = read(watcher->fd, buffer, sizeof buffer);
    for (ssize_t at = 0; at < size;) {
        const struct inotify_event *event = (struct inotify_event *)(buffer + at);
        if (event->mask & IN_Q_OVERFLOW ||
            (event->len > 0 && g_hash_table_contains(watcher->names, event->name))) {
            watcher->replaced(watcher->data);
            return;
        }
        at += (ssize_t)(sizeof *event + event->len);
    }
}

bool watcher_add(Watcher *watcher, const char *folder, const char *relative, GError **error)
{
    if (watcher->fd < 0) {
        watcher->fd = inotify_init1(IN_CLOEXEC | IN_NONBLOCK);
        if (watcher->fd < 0)
            return fail_errno(
                error, "cannot watch protected files (raise the sysctl fs.inotify.max_user_instances)");
        watcher->watch = watch_new(watcher->fd, G_IO_IN, on_events, watcher);
    }
    g_auto(GStrv) names = g_strsplit(relative, "/", -1);
    g_autoptr(GString) path = g_string_new(folder);
    for (char **name = names; *name; name++) {
        if (inotify_add_watch(watcher->fd, path->str, IN_CREATE | IN_MOVED_TO | IN_ONLYDIR) < 0 &&
            (errno == ENOSPC || errno == ENOMEM))
            return fail_errno(error, "cannot watch %s (raise the sysctl fs.inotify.max_user_watches)",
                              path->str);
        g_hash_table_add(watcher->names, g_strdup(*name));
        g_string_append_printf(path, "/%s", *name);
    }
    return true;
}
