/* Starts one command, in a session of its own, on pipes or a terminal. */
#include "guest-agent/agent.h"

#include <pty.h>
#include <sched.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/wait.h>

/* execvp() builds a copy of argv on the stack to run a script without "#!". Untouched pages cost nothing. */
#define CHILD_STACK_SIZE ((gsize)8 * 1024 * 1024)

#define NO_PROCESS_MESSAGE "cannot start a process (the limit of --pids may be reached)"

typedef struct {
    const Command *command;
    int stdio[3];
    bool reached_exec, program_exists;
    int failure;
} Launch;

/* False when the working directory cannot be entered. */
static bool prepare_process(const Launch *launch)
{
    const Command *command = launch->command;
    reset_signals();
    umask(command->umask);
    setsid();
    for (int fd = 0; fd < 3; fd++)
        dup2(launch->stdio[fd], fd);
    if (command->flags & COMMAND_TERMINAL)
        ioctl(STDIN_FILENO, TIOCSCTTY, 0);
    return chdir(command->workdir) == 0;
}

/* Shares the runner's memory until exec, as after vfork(), which spares copying its page tables. */
static int become_command(void *data)
{
    Launch *launch = data;
    const Command *command = launch->command;
    launch->reached_exec = prepare_process(launch);
    if (launch->reached_exec)
        execvp(command->argv->pdata[0], strings_get(command->argv));
    launch->failure = errno;
    launch->program_exists = access(command->argv->pdata[0], F_OK) == 0;
    _exit(EXIT_FAILURE);
}

static bool open_terminal(const Command *command, int *inner, int *outer, GError **error)
{
    struct winsize size = {.ws_row = (guint16)command->rows, .ws_col = (guint16)command->columns};
    struct termios modes;
    if (openpty(&outer[0], &inner[0], nullptr, nullptr, &size) < 0 || tcgetattr(inner[0], &modes) < 0)
        return fail_errno(error, "cannot open a terminal");
    modes.c_iflag |= IUTF8;
    tcsetattr(inner[0], TCSANOW, &modes);
    fcntl(inner[0], F_SETFD, FD_CLOEXEC);
    fcntl(outer[0], F_SETFD, FD_CLOEXEC);
    inner[1] = fcntl(inner[0], F_DUPFD_CLOEXEC, 3);
    outer[1] = fcntl(outer[0], F_DUPFD_CLOEXEC, 3);
    return (inner[1] >= 0 && outer[1] >= 0) || fail_errno(error, "cannot open a terminal");
}

static bool open_stdio(const Command *command, int *inner, int *outer, GError **error)
{
    if (command->flags & COMMAND_TERMINAL && !open_terminal(command, inner, outer, error))
        return false;
    for (int fd = 0; fd < 3; fd++) {
        int ends[2];
        if (command->flags & COMMAND_DETACH) {
            inner[fd] = open("/dev/null", O_RDWR | O_CLOEXEC);
        } else if (fd == STDERR_FILENO && command->flags & COMMAND_MERGE_STDERR) {
            inner[fd] = fcntl(inner[STDOUT_FILENO], F_DUPFD_CLOEXEC, 3);
        } else if (inner[fd] < 0 && make_pipe(ends, nullptr)) {
            inner[fd] = ends[fd != STDIN_FILENO];
            outer[fd] = ends[fd == STDIN_FILENO];
        }
        if (inner[fd] < 0)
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
    if (!launch->reached_exec)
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

static bool start(Launch *launch, pid_t *pid, GError **error)
{
    static char *stack;
    if (!stack)
        stack = g_malloc(CHILD_STACK_SIZE);
    /* execvp() searches the PATH of `environ`. */
    char **own_environment = environ;
    environ = strings_get(launch->command->env);
    *pid = clone(become_command, stack + CHILD_STACK_SIZE, CLONE_VM | CLONE_VFORK | SIGCHLD, launch);
    environ = own_environment;
    if (*pid < 0)
        return fail_errno(error, NO_PROCESS_MESSAGE);
    return !launch->failure || explain(launch, error);
}

static bool start_worker(Launch *launch, Child *child, GError **error)
{
    auto_fd workdir = open(launch->command->workdir, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (workdir < 0) {
        launch->failure = errno;
        return explain(launch, error);
    }
    child->report = worker_report_new();
    child->pid = child->report ? fork() : -1;
    if (child->pid == 0 && prepare_process(launch))
        worker_main(launch->command, child->report);
    if (child->pid == 0)
        _exit(EXIT_FAILURE);
    if (child->pid > 0)
        return true;
    set_errno_error(error, NO_PROCESS_MESSAGE);
    g_clear_pointer(&child->report, worker_report_free);
    return false;
}

bool spawn_command(const Command *command, Child *child, GError **error)
{
    Launch launch = {command, .stdio = {-1, -1, -1}};
    *child = (Child){.stdio = {-1, -1, -1}};
    bool started = open_stdio(command, launch.stdio, child->stdio, error) &&
                   (command->flags & COMMAND_FILE_TOOL ? start_worker(&launch, child, error)
                                                       : start(&launch, &child->pid, error));
    for (int fd = 0; fd < 3; fd++) {
        close_fd(&launch.stdio[fd]);
        if (!started)
            close_fd(&child->stdio[fd]);
    }
    return started;
}
