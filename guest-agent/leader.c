#include "guest-agent/leader.h"

#include <signal.h>
#include <sys/resource.h>
#include <sys/wait.h>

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

static void take_news(pid_t command, int stops)
{
    for (int status; waitpid(command, &status, WUNTRACED | WNOHANG) > 0;) {
        if (!WIFSTOPPED(status))
            end_as(status);
        /* A runner that no longer reads has no use for it. */
        (void)write_all(stops, "", 1);
    }
}

void leader_follow(pid_t command, int stops)
{
    /* No signal but SIGKILL may end it before the command, which could still be saving its work. */
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, nullptr);
    /* It must keep neither the terminal open nor a share in use. */
    close_other_fds(stops);
    for (int fd = 0; fd < 3; fd++)
        close(fd);
    if (chdir("/") < 0)
        _exit(EXIT_FAILURE);
    for (;;) {
        take_news(command, stops);
        /* The kernel tells only the leader when the terminal has gone. */
        if (sigwaitinfo(&all, nullptr) == SIGHUP) {
            kill(-command, SIGHUP);
            kill(-command, SIGCONT);
        }
    }
}
