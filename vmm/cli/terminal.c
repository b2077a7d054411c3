/* The caller's terminal: its size, and raw mode while a command has a terminal of its own. Every exit undoes
 * that. */
#include "cli/cli.h"

#include <signal.h>
#include <sys/ioctl.h>
#include <termios.h>

static struct termios saved_modes;
static _Atomic bool modes_saved;

bool terminal_is_ours(void)
{
    pid_t foreground = tcgetpgrp(STDIN_FILENO);
    return isatty(STDIN_FILENO) && isatty(STDOUT_FILENO) && (foreground < 0 || foreground == getpgrp());
}

void terminal_size(guint *rows, guint *columns)
{
    struct winsize size = {};
    for (int fd = 0; fd < 3; fd++)
        if (ioctl(fd, TIOCGWINSZ, &size) == 0 && size.ws_row > 0)
            break;
    *rows = size.ws_row ? size.ws_row : 24;
    *columns = size.ws_col ? size.ws_col : 80;
}

/* SIGKILL runs no handler, so a child that waits for this process to go puts the modes back. */
static void start_restorer(void)
{
    static int lifeline[2] = {-1, -1};
    if (lifeline[0] >= 0)
        return;
    /* If either call fails, the command still runs, and only a SIGKILL would leave the terminal raw. */
    if (!make_pipe(lifeline, nullptr))
        return;
    if (fork() != 0)
        return;
    char byte;
    struct termios now;
    close_other_fds(lifeline[0]);
    close(STDOUT_FILENO);
    close(STDERR_FILENO);
    setpgid(0, 0);
    signal(SIGTTOU, SIG_IGN);
    /* Unless they are back already, or a line editor, which leaves output processing on, has taken over. */
    if (read(lifeline[0], &byte, 1) == 0 && tcgetattr(STDIN_FILENO, &now) == 0 && !(now.c_oflag & OPOST))
        tcsetattr(STDIN_FILENO, TCSANOW, &saved_modes);
    _exit(EXIT_SUCCESS);
}

void terminal_make_raw(void)
{
    pid_t foreground = tcgetpgrp(STDIN_FILENO);
    if (modes_saved || (foreground >= 0 && foreground != getpgrp()))
        return;
    if (tcgetattr(STDIN_FILENO, &saved_modes) < 0)
        return;
    struct termios raw = saved_modes;
    cfmakeraw(&raw);
    modes_saved = true;
    start_restorer();
    tcsetattr(STDIN_FILENO, TCSADRAIN, &raw);
}

bool terminal_is_raw(void)
{
    return modes_saved;
}

void terminal_restore(void)
{
    if (modes_saved)
        tcsetattr(STDIN_FILENO, TCSADRAIN, &saved_modes);
    modes_saved = false;
}
