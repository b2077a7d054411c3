#include "guest-agent/runner.h"

#include "base/pump.h"
#include "base/watch.h"
#include "guest-agent/open-how.h"
#include "guest-agent/processes.h"
#include "guest-agent/spawn.h"
#include "wire/link.h"

#include <signal.h>
#include <sys/ioctl.h>
#include <sys/wait.h>
#include <termios.h>

static constexpr guint SHUTDOWN_GRACE_MS = 2000;

typedef struct {
    guint32 id;
    pid_t pid, group;
    CommandFlags flags;
    int terminal;
    Pump *pumps[3];
    guint64 oom_kills_before;
    WorkerReport *report;

    /* Under a leader. */
    Link *link;
    int stops;
    Watch *stops_watch;
    bool was_stopped_by_client;
} Job;

typedef struct {
    Link *link;
    int signals;
    GPtrArray *jobs;
    guint32 shutdown_request;
    bool owes_idle;
} Runner;

/* The agent or the keeper notices, and ends the scope. */
[[noreturn]] static void die(const char *reason)
{
    fprintf(stderr, "berth-agent: %s\n", reason);
    _exit(EXIT_FAILURE);
}

/* Whether there was any. Outside a namespace of its own, that is only its children. */
static bool signal_everyone(int number)
{
    if (getpid() == 1)
        return kill(-1, number) == 0;
    g_autofree char *children = nullptr;
    bool any = false;
    if (!g_file_get_contents("/proc/thread-self/children", &children, nullptr, nullptr)) {
        fputs("berth: cannot list what the command has started, so some of it may still run\n", stderr);
        return false;
    }
    for (char *next = children; g_ascii_isdigit(*next); next += *next == ' ')
        any |= kill((pid_t)g_ascii_strtoll(next, &next, 10), number) == 0;
    return any;
}

static void end_everyone(void)
{
    while (signal_everyone(SIGKILL) && wait(nullptr) > 0)
        continue;
}

/* Every orphan in the scope becomes the runner's child. */
static bool has_children(void)
{
    siginfo_t child;
    return waitid(P_ALL, 0, &child, WEXITED | WNOHANG | WNOWAIT | __WALL) == 0 || errno != ECHILD;
}

static guint64 count_oom_kills(const Job *job)
{
    return job->flags & COMMAND_WATCH_MEMORY ? read_counter("/proc/vmstat", "oom_kill ") : 0;
}

static void on_pump_done(Pump *pump, int sink, int failure, gpointer data)
{
    Job *job = data;
    struct termios modes;
    /* A terminal has no end of file. The first key hands over an unfinished line, the second ends the input.
     */
    if (pump == job->pumps[STDIN_FILENO] && !failure && tcgetattr(sink, &modes) == 0)
        /* It fails when the command has closed its terminal, or has long stopped reading it. */
        (void)write_all(sink, (cc_t[]){modes.c_cc[VEOF], modes.c_cc[VEOF]}, 2);
    /* Nobody reads the terminal any more, as when its window is closed. */
    if (pump == job->pumps[STDOUT_FILENO] && failure && job->terminal >= 0)
        kill(-job->group, SIGHUP);
    for (int fd = 0; fd < 3; fd++)
        if (job->pumps[fd] == pump)
            job->pumps[fd] = nullptr;
}

static void on_stop(gpointer data)
{
    Job *job = data;
    char byte;
    if (read(job->stops, &byte, 1) <= 0)
        watch_clear(&job->stops_watch);
    else if (!job->was_stopped_by_client)
        link_send(job->link, MSG_SUSPENDED, job->id, nullptr);
}

static void start_job(Runner *runner, Message *message)
{
    g_autoptr(GError) error = nullptr;
    g_autoptr(Command) command = record_unpack(&command_type, message->body);
    Job *job = g_new(Job, 1);
    *job = (Job){.id = message->id, .flags = command->flags, .terminal = -1};
    job->oom_kills_before = count_oom_kills(job);
    Child child;
    if (!spawn_command(command, &child, &error)) {
        link_answer(runner->link, message->id, error);
        g_free(job);
        return;
    }
    job->pid = child.pid;
    job->group = child.group;
    job->report = child.report;
    job->link = runner->link;
    job->stops = child.stops;
    if (job->stops >= 0)
        job->stops_watch = watch_new(job->stops, G_IO_IN, on_stop, job);
    if (command->flags & COMMAND_TERMINAL)
        job->terminal = fcntl(child.stdio[STDIN_FILENO], F_DUPFD_CLOEXEC, 3);
    for (int fd = 0; fd < 3 && child.stdio[fd] >= 0; fd++) {
        int host_end = g_steal_fd(&message->fds[fd]);
        set_nonblocking(host_end);
        job->pumps[fd] = fd == STDIN_FILENO ? pump_new(host_end, child.stdio[fd], on_pump_done, job)
                                            : pump_new(child.stdio[fd], host_end, on_pump_done, job);
    }
    g_ptr_array_add(runner->jobs, job);
    if (command->flags & (COMMAND_DETACH | COMMAND_TERMINAL))
        link_send(runner->link, MSG_STARTED, job->id, nullptr);
}

static void finish_job(Runner *runner, Job *job, int status)
{
    bool killed = WIFSIGNALED(status);
    int code = killed ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
    /* A shell whose child was killed exits with the same code. */
    ExitFlags flags =
        code == 128 + SIGKILL && count_oom_kills(job) > job->oom_kills_before ? EXIT_OUT_OF_MEMORY : 0;
    if (job->flags & COMMAND_LAST)
        end_everyone();
    g_clear_pointer(&job->pumps[STDIN_FILENO], pump_free);
    g_clear_pointer(&job->pumps[STDOUT_FILENO], pump_finish);
    g_clear_pointer(&job->pumps[STDERR_FILENO], pump_finish);
    close_fd(&job->terminal);
    watch_clear(&job->stops_watch);
    close_fd(&job->stops);
    WorkerReport *report = job->report;
    if (killed)
        flags |= EXIT_SIGNALLED;
    if (has_children())
        flags |= EXIT_NOT_ALONE;
    runner->owes_idle |= flags & EXIT_NOT_ALONE;
    if (report && report->cut)
        flags |= EXIT_CUT;
    if (report && report->failed) {
        g_autoptr(GError) failure = g_error_new_literal(BERTH_ERROR, (int)report->code, report->message);
        link_answer(runner->link, job->id, failure);
    } else {
        link_send(runner->link, MSG_EXITED, job->id, g_variant_new("(yu)", code, flags));
    }
    g_clear_pointer(&report, worker_report_free);
    g_ptr_array_remove_fast(runner->jobs, job);
}

static Job *find_job(const Runner *runner, guint32 id)
{
    FOR_EACH (Job, job, runner->jobs)
        if (job->id == id)
            return job;
    return nullptr;
}

static Job *find_job_of_process(const Runner *runner, pid_t pid)
{
    FOR_EACH (Job, job, runner->jobs)
        if (job->pid == pid)
            return job;
    return nullptr;
}

static void reap(gpointer data)
{
    Runner *runner = data;
    signals_next(runner->signals);
    FOR_EACH (const Job, job, runner->jobs)
        if (job->report && g_atomic_int_compare_and_exchange(&job->report->input_ended, true, false))
            link_send(runner->link, MSG_INPUT_ENDED, job->id, nullptr);
    pid_t pid;
    for (int status; (pid = waitpid(-1, &status, WNOHANG)) > 0;) {
        Job *job = find_job_of_process(runner, pid);
        if (job)
            finish_job(runner, job, status);
    }
    if (runner->owes_idle && !has_children()) {
        runner->owes_idle = false;
        link_send(runner->link, MSG_IDLE, 0, nullptr);
    }
    if (pid < 0 && runner->shutdown_request) {
        link_answer(runner->link, runner->shutdown_request, nullptr);
        runner->shutdown_request = 0;
    }
}

static gboolean kill_everything(gpointer unused)
{
    signal_everyone(SIGKILL);
    return G_SOURCE_REMOVE;
}

static void shut_down(Runner *runner, guint32 request)
{
    runner->shutdown_request = request;
    signal_everyone(SIGTERM);
    /* An interactive shell ignores the first, and a stopped job hears neither. */
    FOR_EACH (const Job, job, runner->jobs)
        if (job->terminal >= 0)
            kill(job->pid, SIGHUP);
    signal_everyone(SIGCONT);
    g_autoptr(GSource) grace = g_timeout_source_new(SHUTDOWN_GRACE_MS);
    g_source_set_callback(grace, kill_everything, nullptr, nullptr);
    g_source_attach(grace, g_main_context_get_thread_default());
    reap(runner);
}

static void kill_if_in_session(int pid, int proc_dir, gpointer session)
{
    if (getsid(pid) == GPOINTER_TO_INT(session))
        kill(pid, SIGKILL);
}

static void signal_job(Job *job, int number)
{
    if (number == SIGSTOP || number == SIGCONT)
        job->was_stopped_by_client = number == SIGSTOP;
    /* A worker is forked, and may not have its session yet. */
    if (kill(-job->group, number) < 0)
        kill(job->group, number);
    /* A shell with job control puts what it runs in other groups. */
    if (number == SIGKILL && !processes_foreach(kill_if_in_session, GINT_TO_POINTER(job->pid)))
        die("cannot list the processes of a command that must be killed");
}

static void on_message(Link *link, Message *message, gpointer data)
{
    Runner *runner = data;
    Job *job = find_job(runner, message->id);
    if (message->type == MSG_SETUP) {
        link_answer(link, message->id, nullptr);
    } else if (message->type == MSG_SPAWN) {
        start_job(runner, message);
    } else if (message->type == MSG_SHUTDOWN) {
        shut_down(runner, message->id);
    } else if (job && message->type == MSG_SIGNAL) {
        signal_job(job, g_variant_get_int32(message->body));
    } else if (job && message->type == MSG_FORGET) {
        signal_job(job, SIGKILL);
    } else if (job && message->type == MSG_RESIZE) {
        struct winsize size = {};
        g_variant_get(message->body, "(qq)", &size.ws_row, &size.ws_col);
        /* It fails for a command without a terminal, which has no size. */
        (void)ioctl(job->terminal, TIOCSWINSZ, &size);
    }
}

static void on_closed(Link *link, const GError *reason, gpointer data)
{
    end_everyone();
    _exit(EXIT_SUCCESS);
}

void runner_serve(int fd, bool is_confined)
{
    static const LinkHandlers handlers = {on_message, on_closed};
    /* The default context is the agent's, and its descriptors are closed. */
    GMainContext *context = g_main_context_new();
    g_main_context_push_thread_default(context);
    Runner runner = {.signals = signals_open((int[]){SIGCHLD, 0}),
                     .jobs = g_ptr_array_new_with_free_func(g_free)};
    if (runner.signals < 0)
        die("cannot watch for the end of commands");
    if (is_confined && !open_how_listen())
        die("cannot install the seccomp filter for openat2");
    watch_new(runner.signals, G_IO_IN, reap, &runner);
    runner.link = link_new(channel_new(fd, true), &handlers, &runner);
    for (;;)
        g_main_context_iteration(context, true);
}
