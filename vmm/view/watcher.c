#include "view/watcher.h"

#include "view/layout.h"

#include <sys/inotify.h>

/* For a user who has run out of inotify instances or watches. */
static constexpr guint POLL_INTERVAL_MS = 100;

struct Watcher {
    guint poll_timer; /* 0 while all is watched */
    int fd;           /* -1 until something is watched: a user has few inotify instances */
    Watch *watch;
    GHashTable *names;   /* that matter, in any of the folders */
    GHashTable *watched; /* those folders, as "DEVICE:INODE" */
    WatchFunc replaced;
    gpointer data;
};

Watcher *watcher_new(WatchFunc replaced, gpointer data)
{
    Watcher *watcher = g_new(Watcher, 1);
    *watcher = (Watcher){
        .fd = -1,
        .names = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, nullptr),
        .watched = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, nullptr),
        .replaced = replaced,
        .data = data,
    };
    return watcher;
}

void watcher_free(Watcher *watcher)
{
    g_clear_handle_id(&watcher->poll_timer, g_source_remove);
    watch_clear(&watcher->watch);
    close_fd(&watcher->fd);
    g_hash_table_unref(watcher->names);
    g_hash_table_unref(watcher->watched);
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

void watcher_poll(Watcher *watcher)
{
    if (watcher->poll_timer)
        watcher->replaced(watcher->data);
}

static gboolean on_poll_timer(gpointer watcher)
{
    watcher_poll(watcher);
    return G_SOURCE_CONTINUE;
}

static void start_polling(Watcher *watcher)
{
    if (watcher->poll_timer)
        return;
    g_debug("protected files are polled, because inotify says: %s", strerrordesc_np(errno));
    watcher->poll_timer = g_timeout_add(POLL_INTERVAL_MS, on_poll_timer, watcher);
}

static bool start(Watcher *watcher)
{
    watcher->fd = inotify_init1(IN_CLOEXEC | IN_NONBLOCK);
    if (watcher->fd < 0) {
        start_polling(watcher);
        return false;
    }
    watcher->watch = watch_new(watcher->fd, G_IO_IN, on_events, watcher);
    return true;
}

/*
 * A folder that cannot be read cannot be watched. That is safe if it is watched already, or if the user can
 * neither change it nor give themselves leave to.
 */
static bool watch_folder(Watcher *watcher, const char *path, GError **error)
{
    struct stat status;
    /* Where the way is barred, the folder above has been judged. */
    if (stat(path, &status) < 0)
        return means_absent(errno) || errno == EACCES || fail_errno(error, "cannot watch %s", path);
    g_autofree char *identity = g_strdup_printf("%lx:%lx", status.st_dev, status.st_ino);
    if (inotify_add_watch(watcher->fd, path, IN_CREATE | IN_MOVED_TO | IN_ONLYDIR) >= 0) {
        g_hash_table_add(watcher->watched, g_steal_pointer(&identity));
        return true;
    }
    if (means_absent(errno) || !S_ISDIR(status.st_mode))
        return true;
    if (errno != EACCES) {
        start_polling(watcher);
        return true;
    }
    if (g_hash_table_contains(watcher->watched, identity))
        return true;
    if (status.st_uid != geteuid() && access(path, W_OK | X_OK) < 0)
        return true;
    return fail(
        error, BERTH_ERROR_DENIED,
        "cannot watch %s, which holds a shared, hidden or protected path; make it readable with chmod u+rx",
        path);
}

bool watcher_add(Watcher *watcher, const char *folder, const char *relative, GError **error)
{
    if (watcher->fd < 0 && !start(watcher))
        return true;
    g_auto(GStrv) names = g_strsplit(relative, "/", -1);
    g_autoptr(GString) path = g_string_new(folder);
    for (char **name = names; *name; name++) {
        if (!watch_folder(watcher, path->str, error))
            return false;
        g_hash_table_add(watcher->names, g_strdup(*name));
        g_string_append_printf(path, "/%s", *name);
    }
    return true;
}
