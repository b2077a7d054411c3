/*
 * run, exec and shell: joins a command to this process's streams, signals and terminal. Until the command has
 * been handed to the keeper, signals have their usual effect on berth. From then on a thread passes them to
 * the command.
 */
#include "cli/cli.h"

#include "base/pump.h"
#include "base/watch.h"

#include <poll.h>
#include <signal.h>
#include <stdatomic.h>
#include <termios.h>

/* How long output may still arrive after berth has failed, and after a keeper has been silent for seconds. */
static constexpr gint64 LAST_OUTPUT_US = (gint64)2 * G_USEC_PER_SEC;
static constexpr gint64 LAST_OUTPUT_ABANDONED_US = G_USEC_PER_SEC / 5;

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
    _Atomic bool has_stopped; /* the command, by itself */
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
    if (own_end < 0) {
        relay->failure = errno;
        close_fd(&command_end);
        return;
    }
    relay->source = number == STDIN_FILENO ? own_end : command_end;
    relay->sink = number == STDIN_FILENO ? command_end : own_end;
    relay->thread = g_thread_new("relay", run_relay, relay);
}

/* As the signal's default action does. The kernel drops that where no shell could continue this process. */
static void stop_self(void)
{
    sigset_t stop;
    sigemptyset(&stop);
    sigaddset(&stop, SIGTSTP);
    (void)raise(SIGTSTP);
    pthread_sigmask(SIG_UNBLOCK, &stop, nullptr);
    pthread_sigmask(SIG_BLOCK, &stop, nullptr);
}

static void suspend(void)
{
    bool has_stopped = atomic_exchange(&session.has_stopped, false);
    /* A group without a terminal ignores SIGTSTP. */
    if (!has_stopped)
        berth_process_send_signal(session.process, SIGSTOP);
    bool was_raw = terminal_is_raw();
    terminal_restore();
    stop_self();
    if (was_raw || has_stopped)
        terminal_make_raw();
    berth_process_send_signal(session.process, SIGCONT);
    if (!(was_raw || has_stopped) || terminal_is_raw())
        return;
    /* After `bg`, reading would end the command's input for good. This stops berth alone until `fg`. */
    (void)tcdrain(STDIN_FILENO);
    terminal_make_raw();
}

static void handle_signal(int number)
{
    if (number == SIGWINCH || number == SIGCONT) {
        guint rows, columns;
        terminal_size(&rows, &columns);
        if (session.terminal)
            berth_process_resize(session.process, rows, columns);
    } else if (number == SIGTSTP) {
        suspend();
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

/* What berth says about a command that has ended belongs behind the command's last words. */
static void let_last_output_pass(void)
{
    /* For all notices together, since the reader may be a pager. */
    static gint64 patience_us = G_USEC_PER_SEC;
    constexpr gint64 step_us = 200;
    for (int number = STDOUT_FILENO; number <= STDERR_FILENO; number++) {
        const Relay *relay = &session.relays[number];
        struct pollfd source = {relay->source};
        /* The relay closes its source just before it is done, which poll() reports too. */
        bool has_ended = relay->thread && poll(&source, 1, 0) > 0;
        for (; has_ended && !relay->done && patience_us > 0; patience_us -= step_us)
            g_usleep(step_us);
    }
}

/* Not before: until the command runs, Ctrl-C must reach this process, to give up a slow start. */
static void on_notice(BerthWorkspace *workspace, BerthNotice kind, const char *text, gpointer unused)
{
    let_last_output_pass();
    print_notice(workspace, kind, text, nullptr);
    /* Ctrl-Z stops the caller's whole job, such as the script that runs berth. */
    if (kind == BERTH_NOTICE_SUSPENDED) {
        session.has_stopped = true;
        terminal_restore();
        kill(0, SIGTSTP);
    }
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

static bool wants_terminal(const Invocation *call)
{
    if (has_option(call, "detach") || has_option(call, "no-tty"))
        return false;
    return has_option(call, "tty") || terminal_is_ours();
}

static bool prepare_options(Invocation *call, GError **error)
{
    session.terminal = wants_terminal(call);
    if (session.terminal) {
        guint rows, columns;
        terminal_size(&rows, &columns);
        berth_options_set_terminal(call->options, rows, columns);
    }
    if (session.terminal && terminal_is_ours() &&
        !berth_options_set(call->options, "job-control", nullptr, error))
        return false;
    g_signal_handlers_disconnect_by_func(call->workspace, print_notice, nullptr);
    g_signal_connect(call->workspace, "notice", G_CALLBACK(on_notice), nullptr);
    /* Two streams to one place would arrive in another order than they were written. */
    if (same_file(STDOUT_FILENO, STDERR_FILENO) || (session.terminal && has_option(call, "tty")))
        return berth_options_set(call->options, "merge-stderr", nullptr, error);
    return true;
}

/* A sandbox or a keeper that hangs never closes its ends of the pipes. */
static void give_up_on_output(gint64 patience_us)
{
    gint64 deadline = g_get_monotonic_time() + patience_us;
    for (int number = STDOUT_FILENO; number <= STDERR_FILENO; number++) {
        Relay *relay = &session.relays[number];
        while (relay->thread && !relay->done && g_get_monotonic_time() < deadline)
            g_usleep(1000);
        if (!relay->done)
            g_clear_pointer(&relay->thread, g_thread_unref);
    }
}

static void finish_output(void)
{
    for (int number = STDOUT_FILENO; number <= STDERR_FILENO; number++)
        if (session.relays[number].thread)
            g_thread_join(session.relays[number].thread);
    terminal_restore();
}

/* The command took its output for written. A reader that has gone is the command's own matter. */
static bool check_output_written(GError **error)
{
    for (int number = STDOUT_FILENO; number <= STDERR_FILENO; number++) {
        errno = session.relays[number].failure;
        if (errno && errno != EPIPE && errno != ECONNRESET)
            return fail_errno(error, "cannot write the command's output");
    }
    return true;
}

static bool start_forwarding_signals(GError **error)
{
    /* A background job then finds its input ended, and is not stopped for reading what it may never need. */
    signal(SIGTTIN, SIG_IGN);
    signal(SIGPIPE, SIG_IGN);
    session.signals = signals_open(forwarded_signals);
    if (session.signals < 0)
        return fail_errno(error, "cannot listen for signals");
    g_thread_unref(g_thread_new("signals", forward_signals, nullptr));
    return true;
}

/* Takes the process, which may be NULL with the error set. */
static int attach(Invocation *call, BerthProcess *process, GError **error)
{
    if (!process)
        return EXIT_FAILURE;
    session.process = process;
    if (!has_option(call, "detach") && !start_forwarding_signals(error))
        return EXIT_FAILURE;
    for (int number = 0; number < 3 && !session.terminal; number++)
        start_relay(number);

    int status = 0;
    bool ran = berth_process_wait(process, &status, nullptr, error);
    session.exited = true;
    if (!ran)
        give_up_on_output(LAST_OUTPUT_US);
    else if (berth_process_was_abandoned(process))
        give_up_on_output(LAST_OUTPUT_ABANDONED_US);
    finish_output();
    if (!ran || !check_output_written(error))
        return EXIT_FAILURE;
    return status;
}

void remove_unless_changed(BerthWorkspace *workspace)
{
    g_autoptr(GError) error = nullptr;
    const char *name = berth_workspace_get_name(workspace);
    if (berth_workspace_stop(workspace, nullptr, &error) &&
        berth_workspace_remove(workspace, false, nullptr, &error))
        return;
    /* Its keeper has removed it already, or never made it. */
    if (berth_workspace_get_state(workspace) == BERTH_STATE_ABSENT)
        return;
    g_autofree char *text = nullptr;
    if (g_error_matches(error, BERTH_ERROR, BERTH_ERROR_CONFLICT))
        text = g_strdup_printf(
            "the changes are kept in workspace %s; see 'berth diff %s', then 'berth apply %s' or "
            "'berth rm --force %s'",
            name, name, name, name);
    else
        text = g_strdup_printf("workspace %s is kept, with any changes: %s", name, error->message);
    print_notice(workspace, BERTH_NOTICE_INFO, text, nullptr);
}

int do_run(Invocation *call, GError **error)
{
    if (!prepare_options(call, error))
        return EXIT_FAILURE;
    BerthProcess *process =
        berth_workspace_run(call->workspace, call->options, call->arguments, nullptr, error);
    int status = attach(call, process, error);
    const char *name = berth_workspace_get_name(call->workspace);
    /* The name is another workspace's. */
    if (!process || g_error_matches(*error, BERTH_ERROR, BERTH_ERROR_EXISTS))
        return status;
    if (name && !has_option(call, "detach"))
        remove_unless_changed(call->workspace);
    else if (name && !*error)
        puts(name);
    return status;
}

int do_exec(Invocation *call, GError **error)
{
    if (!prepare_options(call, error))
        return EXIT_FAILURE;
    BerthProcess *process =
        berth_workspace_exec(call->workspace, call->options, call->arguments, nullptr, error);
    return attach(call, process, error);
}

int do_shell(Invocation *call, GError **error)
{
    static const char *const shell[] = {
        "/bin/sh", "-c",
        "SHELL=$(command -v \"${SHELL:-bash}\" || echo /bin/sh); export SHELL; exec \"$SHELL\"", nullptr};
    call->arguments = shell;
    return do_exec(call, error);
}
