#include "guest-agent/watchdog.h"

#include "wire/protocol.h"

#include <glib-unix.h>
#include <stdatomic.h>
#include <sys/timerfd.h>
#include <sys/vfs.h>

static constexpr guint INTERVAL_S = 2;

typedef enum : guint8 {
    PROBE_ANSWERED,
    PROBE_STARTING, /* its thread has not had the processor yet */
    PROBE_WAITING,
} ProbeState;

typedef struct {
    const char *tag;
    int root;
    _Atomic ProbeState state;
} Probe;

static Probe probes[] = {{VIEW_SYSTEM}, {VIEW_EXPORT}};

/* The agent's side. It sets the timer, and the watchdog reads it. */
static struct {
    int timer, host_fd;
    bool (*is_idle)(gpointer);
    gpointer data;
} control;

static gpointer ask_file_server(gpointer data)
{
    Probe *probe = data;
    struct statfs statistics;
    probe->state = PROBE_WAITING;
    (void)fstatfs(probe->root, &statistics); /* an error is an answer too */
    probe->state = PROBE_ANSWERED;
    return nullptr;
}

static void check_probe(Probe *probe)
{
    ProbeState state = probe->state;
    if (state == PROBE_WAITING)
        fprintf(stderr, GUEST_NO_ANSWER_PREFIX "%s\n", probe->tag);
    if (state != PROBE_ANSWERED)
        return;
    probe->state = PROBE_STARTING;
    GThread *thread = g_thread_try_new("probe", ask_file_server, probe, nullptr);
    if (thread)
        g_thread_unref(thread);
    else
        probe->state = PROBE_ANSWERED; /* the guest is out of memory or threads, so try again next time */
}

[[noreturn]] static void run_watchdog(void)
{
    close_fd(&control.host_fd);
    g_autoptr(GError) error = nullptr;
    if (!write_control_file("/proc/self/oom_score_adj", "-1000", &error))
        fprintf(stderr, "berth-agent: %s\n", error->message);
    guint64 expirations;
    while (read(control.timer, &expirations, sizeof expirations) > 0)
        for (gsize i = 0; i < G_N_ELEMENTS(probes); i++)
            check_probe(&probes[i]);
    _exit(EXIT_FAILURE);
}

/* 0 stops the timer. */
static void set_interval(guint seconds)
{
    const struct itimerspec times = {.it_interval.tv_sec = seconds, .it_value.tv_sec = seconds};
    (void)timerfd_settime(control.timer, 0, &times, nullptr); /* it fails only for invalid arguments */
}

static void wake_on_next_message(void);

static gboolean rest_if_idle(gpointer unused)
{
    if (!control.is_idle(control.data))
        return G_SOURCE_CONTINUE;
    set_interval(0);
    wake_on_next_message();
    return G_SOURCE_REMOVE;
}

static gboolean wake(int fd, GIOCondition condition, gpointer unused)
{
    set_interval(INTERVAL_S);
    g_timeout_add(INTERVAL_S * 1000, rest_if_idle, nullptr);
    return G_SOURCE_REMOVE;
}

/* At a high priority, so that the watchdog is awake before the agent acts on the message. */
static void wake_on_next_message(void)
{
    g_unix_fd_add_full(G_PRIORITY_HIGH, control.host_fd, G_IO_IN, wake, nullptr, nullptr);
}

bool watchdog_start(int host_fd, bool (*is_idle)(gpointer), gpointer data, GError **error)
{
    control.host_fd = host_fd;
    control.is_idle = is_idle;
    control.data = data;
    control.timer = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC);
    if (control.timer < 0)
        return fail_errno(error, "cannot make the watchdog's timer");
    for (gsize i = 0; i < G_N_ELEMENTS(probes); i++) {
        g_autofree char *path = path_join(VIEW_PATH, probes[i].tag);
        probes[i].root = open(path, O_PATH | O_CLOEXEC);
        if (probes[i].root < 0)
            return fail_errno(error, "cannot open %s", path);
    }
    pid_t pid = fork();
    if (pid < 0)
        return fail_errno(error, "cannot start the watchdog");
    if (pid == 0)
        run_watchdog();
    for (gsize i = 0; i < G_N_ELEMENTS(probes); i++)
        close_fd(&probes[i].root);
    wake_on_next_message();
    return true;
}
