/* A line with the seconds so far, for a call that tells nothing of its own progress. */
#include "console/print.h"

static struct {
    GThread *thread;
    GMutex lock;
    GCond ended;
    bool has_ended;
} clock_line;

static gpointer count_seconds(gpointer what)
{
    gint64 start = g_get_monotonic_time();
    [[maybe_unused]] g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&clock_line.lock);
    for (gint64 seconds = 1; !clock_line.has_ended;) {
        if (g_cond_wait_until(&clock_line.ended, &clock_line.lock, start + seconds * G_USEC_PER_SEC))
            continue;
        g_autofree char *text = g_strdup_printf("%s (%" G_GINT64_FORMAT " s)", (const char *)what, seconds++);
        print_notice(nullptr, BERTH_NOTICE_PROGRESS, text, nullptr);
    }
    return nullptr;
}

void start_progress(const char *what)
{
    if (!isatty(STDERR_FILENO))
        return;
    clock_line.has_ended = false;
    clock_line.thread = g_thread_new("progress", count_seconds, (gpointer)what);
}

void end_progress(void)
{
    if (!clock_line.thread)
        return;
    g_mutex_lock(&clock_line.lock);
    clock_line.has_ended = true;
    g_cond_signal(&clock_line.ended);
    g_mutex_unlock(&clock_line.lock);
    g_thread_join(g_steal_pointer(&clock_line.thread));
    clear_progress();
}
