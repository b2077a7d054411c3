#include "guest-agent/leader.h"

#include <signal.h>
#include <sys/resource.h>
#include <sys/wait.h>

static volatile sig_atomic_t followed;

/* The kernel tells only the leader when the terminal has gone. */
static void pass_on(int number)
{
    int saved = errno;
    kill(-followed, number);
    kill(-followed, SIGCONT);
    errno = saved;
}

[[noreturn]] static void end_as(int status)
{
    if (WIFEXITED(status))
        _exit(WEXITSTATUS(status));
    /* Only the command's own core file is of use. */
    (void)setrlimit(RLIMIT_CORE, &(struct rlimit){});
    reset_signals();
    (void)raise(WTERMSIG(status));
    _exit(128 + WTERMSIG(status));
}

void leader_follow(pid_t command, int stops)
{
    followed = command;
    /* No signal but SIGKILL may end it before the command, which could still be saving its work. */
    sigset_t others;
    sigfillset(&others);
    sigdelset(&others, SIGHUP);
    sigprocmask(SIG_SETMASK, &others, nullptr);
    (void)signal(SIGHUP, pass_on);
    close_other_fds(stops);
    for (int fd = 0; fd < 3; fd++)
        close(fd);
    for (int status; TEMP_FAILURE_RETRY(waitpid(command, &status, WUNTRACED)) > 0;) {
        if (!WIFSTOPPED(status))
            end_as(status);
        /* A runner that no longer reads has no use for it. */
        (void)write_all(stops, "", 1);
    }
    _exit(EXIT_FAILURE);
}
