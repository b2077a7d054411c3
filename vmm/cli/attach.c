/* run, exec and shell: joins a command to this process's streams, signals and terminal. */
#include "cli/cli.h"

#include "base/pump.h"
#include "base/watch.h"

#include <poll.h>
#include <signal.h>

#define LAST_OUTPUT_US ((gint64)2 * G_USEC_PER_SEC)

static const int forwarded_signals[] = {SIGINT,  SIGTERM,  SIGHUP,  SIGQUIT, SIGUSR1, SIGUSR2,
                                        SIGALRM, SIGWINCH, SIGTSTP, SIGCONT, 0};

/* Each stream has a thread, because the caller's descriptors block and must be left that way. */
typedef struct {
    GThread *thread;
    int source, sink;
    _Atomic bool done;
    int failure;
} Relay;

/* Static, since the threads for input and signals run until the process exits. */
static struct {
    BerthProcess *process;
    bool terminal;
    int signals;
    _Atomic bool exited;
    Relay relays[3];
} session;

static void on_relay_done(Pump *pump, int sink, int failure, gpointer data)
{
    Relay *relay = data;
    relay->failure = failure;
    relay->done = true;
}

static gpointer run_relay(gpointer data)
{
    Relay *relay = data;
    g_autoptr(GMainContext) context = g_main_context_new();
    g_main_context_push_thread_default(context);
    pump_new(relay->source, relay->sink, on_relay_done, relay);
    while (!relay->done)
        g_main_context_iteration(context, true);
    g_main_context_pop_thread_default(context);
    return nullptr;
}

static void start_relay(int number)
{
    Relay *relay = &session.relays[number];
    int command_end = berth_process_take_fd(session.process, number);
    if (command_end < 0)
        return;
    int own_end = fcntl(number, F_DUPFD_CLOEXEC, 3);
    relay->source = number == STDIN_FILENO ? own_end : command_end;
    relay->sink = number == STDIN_FILENO ? command_end : own_end;
    relay->thread = g_thread_new("relay", run_relay, relay);
}

static void handle_signal(int number)
{
    if (number == SIGWINCH || number == SIGCONT) {
        guint rows, columns;
        terminal_size(&rows, &columns);
        if (session.terminal)
            berth_process_resize(session.process, rows, columns);
    } else if (number == SIGTSTP) {
        /* A group without a terminal ignores SIGTSTP. */
        berth_process_send_signal(session.process, SIGSTOP);
        bool was_raw = terminal_restore();
        raise(SIGSTOP);
        if (was_raw)
            terminal_make_raw();
        berth_process_send_signal(session.process, SIGCONT);
    } else if (session.exited) {
        /* Only a reader that does not read is keeping this process. */
        terminal_restore();
        _exit(128 + number);
    } else {
        berth_process_send_signal(session.process, number);
    }
}

static gpointer forward_signals(gpointer unused)
{
    for (struct pollfd pending = {session.signals, POLLIN, 0}; TEMP_FAILURE_RETRY(poll(&pending, 1, -1)) > 0;)
        for (int number; (number = signals_next(session.signals));)
            handle_signal(number);
    return nullptr;
}

/* Not before: until the command runs, Ctrl-C must reach this process, to give up a slow start. */
static void on_notice(BerthWorkspace *workspace, BerthNotice kind, const char *text, gpointer unused)
{
    if (kind != BERTH_NOTICE_STARTED)
        return;
    terminal_make_raw();
    handle_signal(SIGWINCH);
    for (int number = 0; number < 3; number++)
        start_relay(number);
}

static bool same_file(int one, int other)
{
    struct stat first, second;
    return fstat(one, &first) == 0 && fstat(other, &second) == 0 && is_same_file(&first, &second);
}

static void prepare_options(Invocation *call)
{
    session.terminal =
        !call->detach && !call->forbid_terminal && (call->force_terminal || terminal_is_ours());
    if (session.terminal) {
        guint rows, columns;
        terminal_size(&rows, &columns);
        berth_options_set_terminal(call->options, rows, columns);
    }
    /* Two streams to one place would arrive in another order than they were written. */
    if (same_file(STDOUT_FILENO, STDERR_FILENO) || (session.terminal && call->force_terminal))
        berth_options_set(call->options, "merge-stderr", nullptr, nullptr);
    if (call->detach)
        berth_options_set(call->options, "detach", nullptr, nullptr);
    g_signal_connect(call->workspace, "notice", G_CALLBACK(on_notice), nullptr);
}

/* A sandbox that hangs never closes its ends of the pipes. */
static void give_up_on_output(void)
{
    gint64 deadline = g_get_monotonic_time() + LAST_OUTPUT_US;
    for (int number = STDOUT_FILENO; number <= STDERR_FILENO; number++) {
        Relay *relay = &session.relays[number];
        while (relay->thread && !relay->done && g_get_monotonic_time() < deadline)
            g_usleep(1000);
        if (!relay->done)
            g_clear_pointer(&relay->thread, g_thread_unref);
    }
}

static bool finish_output(GError **error)
{
    for (int number = STDOUT_FILENO; number <= STDERR_FILENO; number++)
        if (session.relays[number].thread)
            g_thread_join(session.relays[number].thread);
    terminal_restore();
    /* The command took its output for written. A reader that has gone is the command's own matter. */
    errno = session.relays[STDOUT_FILENO].failure ? session.relays[STDOUT_FILENO].failure
                                                  : session.relays[STDERR_FILENO].failure;
    return !errno || errno == EPIPE || errno == ECONNRESET ||
           fail_errno(error, "cannot write the command's output");
}

/* Takes the process. */
static int attach(Invocation *call, BerthProcess *process, GError **error)
{
    int status = 0;
    if (!process)
        return EXIT_FAILURE;
    session.process = process;
    if (!call->detach) {
        /* A background job then finds its input ended, and is not stopped for reading what it may never need.
         */
        signal(SIGTTIN, SIG_IGN);
        signal(SIGPIPE, SIG_IGN);
        session.signals = signals_open(forwarded_signals);
        g_thread_unref(g_thread_new("signals", forward_signals, nullptr));
    }
    for (int number = 0; number < 3 && !session.terminal; number++)
        start_relay(number);
    bool ran = berth_process_wait(process, &status, nullptr, error);
    session.exited = true;
    if (!ran)
        give_up_on_output();
    finish_output(ran ? error : nullptr);
    return status;
}

void remove_unless_changed(BerthWorkspace *workspace)
{
    g_autoptr(GError) error = nullptr;
    const char *name = berth_workspace_get_name(workspace);
    if (berth_workspace_stop(workspace, nullptr, &error) &&
        !berth_workspace_remove(workspace, false, nullptr, &error) && error->code != BERTH_ERROR_NOT_FOUND)
        fprintf(stderr,
                "berth: the changes are kept in workspace %s; see 'berth diff %s', then 'berth apply %s' or "
                "'berth rm --force %s'\n",
                name, name, name, name);
}

int do_run(Invocation *call, GError **error)
{
    prepare_options(call);
    int status = attach(
        call, berth_workspace_run(call->workspace, call->options, call->arguments, nullptr, error), error);
    const char *name = berth_workspace_get_name(call->workspace);
    if (name && !call->detach)
        remove_unless_changed(call->workspace);
    else if (name && !*error)
        puts(name);
    return status;
}

int do_exec(Invocation *call, GError **error)
{
    prepare_options(call);
    return attach(call, berth_workspace_exec(call->workspace, call->options, call->arguments, nullptr, error),
                  error);
}

int do_shell(Invocation *call, GError **error)
{
    static const char *const shell[] = {
        "/bin/sh", "-c",
        "SHELL=$(command -v \"${SHELL:-bash}\" || echo /bin/sh); export SHELL; exec \"$SHELL\"", nullptr};
    call->arguments = shell;
    return do_exec(call, error);
}
