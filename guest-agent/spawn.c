#include "guest-agent/spawn.h"

#include "guest-agent/leader.h"

#include <pty.h>
#include <sched.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/wait.h>

/* execvp() builds a copy of argv on the stack to run a script without "#!". Untouched pages cost nothing. */
static constexpr gsize CHILD_STACK_SIZE = (gsize)8 * 1024 * 1024;

#define NO_PROCESS_MESSAGE "cannot start a process (the limit of --pids may be reached)"

typedef enum : int {
    STEP_STREAMS,
    STEP_DIRECTORY,
    STEP_EXEC,
} Step;

typedef struct {
    const Command *command;
    int stdio[3];
    /* Written by the child. */
    Step step;
    int failure; /* the errno of that step */
    bool program_exists;
    pid_t under_leader; /* the command, if it has one */
} Launch;

static bool has_terminal(const Command *command)
{
    return command->flags & COMMAND_TERMINAL && !(command->flags & COMMAND_DETACH);
}

static bool prepare_process(Launch *launch)
{
    const Command *command = launch->command;
    reset_signals();
    umask(command->umask);
    launch->step = STEP_STREAMS;
    if (setsid() < 0)
        return false;
    for (int fd = 0; fd < 3; fd++)
        if (dup2(launch->stdio[fd], fd) < 0)
            return false;
    if (has_terminal(command) && ioctl(STDIN_FILENO, TIOCSCTTY, 0) < 0)
        return false;
    launch->step = STEP_DIRECTORY;
    return chdir(command->workdir) == 0;
}

static void execute(Launch *launch)
{
    launch->step = STEP_EXEC;
    execvp(launch->command->argv->pdata[0], strings_get(launch->command->argv));
}

[[noreturn]] static void give_up(Launch *launch)
{
    launch->failure = errno;
    launch->program_exists = access(launch->command->argv->pdata[0], F_OK) == 0;
    _exit(EXIT_FAILURE);
}

static int become_command(void *launch)
{
    if (prepare_process(launch))
        execute(launch);
    give_up(launch);
}

static int become_foreground_job(void *launch)
{
    /* Or it would be stopped for taking the terminal from the background. */
    (void)signal(SIGTTOU, SIG_IGN);
    if (setpgid(0, 0) == 0 && tcsetpgrp(STDIN_FILENO, getpid()) == 0 && signal(SIGTTOU, SIG_DFL) != SIG_ERR)
        execute(launch);
    give_up(launch);
}

/* The child shares this process's memory until exec, as after vfork(), which spares copying page tables. */
static pid_t start_child(int (*become)(void *), Launch *launch)
{
    static char *stack;
    if (!stack)
        stack = g_malloc(CHILD_STACK_SIZE);
    /* execvp() searches the PATH of `environ`. */
    char **own_environment = environ;
    environ = strings_get(launch->command->env);
    pid_t pid = clone(become, stack + CHILD_STACK_SIZE, CLONE_VM | CLONE_VFORK | SIGCHLD, launch);
    environ = own_environment;
    return pid;
}

/* The first that it writes to `stops` is the launch, with its outcome. */
[[noreturn]] static void become_leader(Launch *launch, int stops)
{
    launch->under_leader = prepare_process(launch) ? start_child(become_foreground_job, launch) : -1;
    if (launch->under_leader < 0)
        launch->failure = errno;
    if (!write_all(stops, launch, sizeof *launch) || launch->failure)
        _exit(EXIT_FAILURE);
    leader_follow(launch->under_leader, stops);
}

/* Fills the first two of `inner`, the command's ends, and of `outer`, the runner's. Sets errno. */
static bool open_terminal(const Command *command, int *inner, int *outer)
{
    struct winsize size = {.ws_row = (guint16)command->rows, .ws_col = (guint16)command->columns};
    if (openpty(&outer[0], &inner[0], nullptr, nullptr, &size) < 0)
        return false;
    if (fcntl(inner[0], F_SETFD, FD_CLOEXEC) < 0 || fcntl(outer[0], F_SETFD, FD_CLOEXEC) < 0)
        return false;
    struct termios modes;
    if (tcgetattr(inner[0], &modes) < 0)
        return false;
    modes.c_iflag |= IUTF8;
    if (tcsetattr(inner[0], TCSANOW, &modes) < 0)
        return false;
    inner[1] = fcntl(inner[0], F_DUPFD_CLOEXEC, 3);
    outer[1] = fcntl(outer[0], F_DUPFD_CLOEXEC, 3);
    return inner[1] >= 0 && outer[1] >= 0;
}

static bool open_stream(const Command *command, int fd, int *inner, int *outer)
{
    if (inner[fd] >= 0)
        return true;
    if (command->flags & COMMAND_DETACH) {
        inner[fd] = open("/dev/null", O_RDWR | O_CLOEXEC);
        return inner[fd] >= 0;
    }
    if (fd == STDERR_FILENO && command->flags & COMMAND_MERGE_STDERR) {
        inner[fd] = fcntl(inner[STDOUT_FILENO], F_DUPFD_CLOEXEC, 3);
        return inner[fd] >= 0;
    }
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return false;
    inner[fd] = ends[fd != STDIN_FILENO];
    outer[fd] = ends[fd == STDIN_FILENO];
    return true;
}

static bool open_stdio(const Command *command, int *inner, int *outer, GError **error)
{
    if (has_terminal(command) && !open_terminal(command, inner, outer))
        return fail_errno(error, "cannot open a terminal");
    for (int fd = 0; fd < 3; fd++) {
        if (!open_stream(command, fd, inner, outer))
            return fail_errno(error, "cannot open the command's standard streams");
        if (outer[fd] >= 0)
            set_nonblocking(outer[fd]);
    }
    return true;
}

static bool explain(const Launch *launch, GError **error)
{
    const char *program = launch->command->argv->pdata[0];
    const char *cause = strerrordesc_np(launch->failure);
    if (launch->step == STEP_STREAMS)
        return fail(error, BERTH_ERROR_FAILED, "cannot give the command its session and streams: %s", cause);
    if (launch->step == STEP_DIRECTORY)
        return fail(error, BERTH_ERROR_INVALID,
                    "cannot work in %s: %s; share it with -v, or choose another folder with -w",
                    launch->command->workdir, cause);
    if (launch->failure != ENOENT)
        return fail(error, BERTH_ERROR_NOT_EXECUTABLE, "%s: cannot be executed: %s", program, cause);
    if (strchr(program, '/') && launch->program_exists)
        return fail(error, BERTH_ERROR_NOT_EXECUTABLE,
                    "%s: its interpreter is not in the sandbox; check its first line, and that lines do not "
                    "end in CRLF",
                    program);
    return fail(error, BERTH_ERROR_COMMAND_NOT_FOUND, "%s: command not found", program);
}

static bool start_program(Launch *launch, pid_t *pid, GError **error)
{
    *pid = start_child(become_command, launch);
    if (*pid < 0)
        return fail_errno(error, NO_PROCESS_MESSAGE);
    return !launch->failure || explain(launch, error);
}

static bool start_under_leader(Launch *launch, Child *child, GError **error)
{
    int ends[2];
    if (!make_pipe(ends, error))
        return false;
    auto_fd stops = ends[0];
    child->pid = fork();
    if (child->pid == 0)
        become_leader(launch, ends[1]);
    close_fd(&ends[1]);
    if (child->pid < 0)
        return fail_errno(error, NO_PROCESS_MESSAGE);
    if (TEMP_FAILURE_RETRY(read(stops, launch, sizeof *launch)) != sizeof *launch)
        return fail(error, BERTH_ERROR_FAILED, "the command was killed as it started");
    errno = launch->failure;
    if (launch->under_leader < 0 && errno == EAGAIN)
        return fail_errno(error, NO_PROCESS_MESSAGE);
    if (launch->failure)
        return explain(launch, error);
    child->group = launch->under_leader;
    child->stops = g_steal_fd(&stops);
    return true;
}

[[noreturn]] static void become_worker(Launch *launch, WorkerReport *report)
{
    if (prepare_process(launch))
        worker_main(launch->command, report);
    g_autoptr(GError) error = nullptr;
    launch->failure = errno;
    explain(launch, &error);
    worker_exit(report, error);
}

static bool start_worker(Launch *launch, Child *child, GError **error)
{
    child->report = worker_report_new();
    if (!child->report)
        return fail_errno(error, "cannot start a file tool");
    child->pid = fork();
    if (child->pid == 0)
        become_worker(launch, child->report);
    if (child->pid > 0)
        return true;
    set_errno_error(error, NO_PROCESS_MESSAGE);
    g_clear_pointer(&child->report, worker_report_free);
    return false;
}

static bool start(Launch *launch, Child *child, GError **error)
{
    if (!open_stdio(launch->command, launch->stdio, child->stdio, error))
        return false;
    if (launch->command->flags & COMMAND_FILE_TOOL)
        return start_worker(launch, child, error);
    if (has_terminal(launch->command) && launch->command->flags & COMMAND_JOB_CONTROL)
        return start_under_leader(launch, child, error);
    return start_program(launch, &child->pid, error);
}

bool spawn_command(const Command *command, Child *child, GError **error)
{
    Launch launch = {command, .stdio = {-1, -1, -1}};
    *child = (Child){.stops = -1, .stdio = {-1, -1, -1}};
    bool started = start(&launch, child, error);
    if (!child->group)
        child->group = child->pid;
    for (int fd = 0; fd < 3; fd++) {
        close_fd(&launch.stdio[fd]);
        if (!started)
            close_fd(&child->stdio[fd]);
    }
    return started;
}
