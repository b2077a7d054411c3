/* What the filters of berth's helpers refuse. Each probe is also run without a filter, where it must succeed.
 */
#include "seccomp/confine.h"

#include <netinet/in.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <sys/wait.h>

/* A file and an idle process of the test's own, at which the probes aim. */
static char *file;
static int file_fd;
static pid_t bystander;

/* Each runs in a process that ends at once, and returns a negative number with errno set if it fails. */

static long read_file(void)
{
    return open(file, O_RDONLY);
}

static long write_file(void)
{
    return open(file, O_WRONLY);
}

static long truncate_file(void)
{
    return open(file, O_RDONLY | O_TRUNC);
}

static long change_mode(void)
{
    return chmod(file, 0600);
}

static long rename_file(void)
{
    return rename(file, file);
}

static long run_program(void)
{
    return execl("/bin/true", "true", nullptr);
}

static long start_process(void)
{
    pid_t child = fork();
    if (child == 0)
        _exit(0);
    return child;
}

static long send_signal(void)
{
    return kill(bystander, SIGCONT);
}

static long direct_signals(void)
{
    return fcntl(file_fd, F_SETOWN, bystander);
}

static long trace_process(void)
{
    return ptrace(PTRACE_SEIZE, bystander, nullptr, nullptr);
}

static long read_memory(void)
{
    pid_t copy;
    return process_vm_readv(bystander, &(struct iovec){&copy, sizeof copy}, 1,
                            &(struct iovec){&bystander, sizeof copy}, 1, 0);
}

static long make_unix_socket(void)
{
    return socket(AF_UNIX, SOCK_STREAM, 0);
}

static long make_unix_pair(void)
{
    return socketpair(AF_UNIX, SOCK_DGRAM, 0, (int[2]){});
}

static long make_udp_socket(void)
{
    return socket(AF_INET, SOCK_DGRAM, 0);
}

static long make_tcp_socket(void)
{
    return socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
}

static long read_secret(void)
{
    errno = EPERM;
    return g_str_equal(g_getenv("SECRET"), "value") ? 0 : -1;
}

static long read_kept_variable(void)
{
    errno = EPERM;
    return g_str_equal(g_getenv("KEPT"), "value") ? 0 : -1;
}

typedef struct {
    const char *name;
    long (*run)(void);
    bool parser, proxy, resolver; /* who may */
    bool instrumented;            /* all may in a build with sanitizers or gcov */
} Probe;

static const Probe probes[] = {
    {"read-file", read_file, .resolver = true, .instrumented = true},
    {"write-file", write_file, .instrumented = true},
    {"truncate-file", truncate_file, .instrumented = true},
    {"change-mode", change_mode},
    {"rename-file", rename_file},
    {"run-program", run_program},
    {"start-process", start_process, .instrumented = true},
    {"send-signal", send_signal},
    {"direct-signals", direct_signals, .instrumented = true},
    {"trace-process", trace_process, .instrumented = true},
    {"read-memory", read_memory},
    {"unix-socket", make_unix_socket, .resolver = true},
    {"unix-pair", make_unix_pair, .resolver = true},
    {"udp-socket", make_udp_socket, .resolver = true},
    {"tcp-socket", make_tcp_socket, .proxy = true, .resolver = true},
    {"secret", read_secret},
    {"kept-variable", read_kept_variable, .parser = true, .proxy = true, .resolver = true},
};

/* The probe's errno under `filter`, which may be NULL; 0 if it succeeds. */
static int outcome(const Probe *probe, const struct sock_fprog *filter)
{
    pid_t child = fork();
    g_assert_no_errno(child);
    if (child == 0) {
        if (filter && !confine_helper(filter, (const char *[]){"KEPT", nullptr}, nullptr))
            _exit(ENOSYS);
        _exit(probe->run() < 0 ? errno : 0);
    }
    int status;
    g_assert_no_errno(waitpid(child, &status, 0));
    g_assert_true(WIFEXITED(status));
    return WEXITSTATUS(status);
}

static void test_probe(gconstpointer data)
{
    const Probe *probe = data;
#ifdef INSTRUMENTED
    int refused = probe->instrumented ? 0 : EPERM;
#else
    int refused = EPERM;
#endif
    g_assert_cmpint(outcome(probe, nullptr), ==, 0);
    g_assert_cmpint(outcome(probe, &parser_filter), ==, probe->parser ? 0 : refused);
    g_assert_cmpint(outcome(probe, &proxy_filter), ==, probe->proxy ? 0 : refused);
    g_assert_cmpint(outcome(probe, &resolver_filter), ==, probe->resolver ? 0 : refused);
}

static pid_t start_bystander(void)
{
    int ready[2];
    g_assert_no_errno(pipe(ready));
    pid_t child = fork();
    g_assert_no_errno(child);
    if (child == 0) {
        g_assert_no_errno(prctl(PR_SET_PDEATHSIG, SIGKILL));
        /* Or Yama would refuse the probes that have no filter. Without Yama it fails. */
        (void)prctl(PR_SET_PTRACER, getppid());
        close(ready[1]);
        for (;;)
            pause();
    }
    close(ready[1]);
    g_assert_cmpint(read(ready[0], &(char){}, 1), ==, 0);
    close(ready[0]);
    return child;
}

int main(int argc, char **argv)
{
    g_setenv("SECRET", "value", true);
    g_setenv("KEPT", "value", true);
    g_test_init(&argc, &argv, nullptr);
    file_fd = g_file_open_tmp(nullptr, &file, nullptr);
    g_assert_no_errno(file_fd);
    bystander = start_bystander();
    for (gsize i = 0; i < G_N_ELEMENTS(probes); i++) {
        g_autofree char *path = g_strconcat("/confine/", probes[i].name, nullptr);
        g_test_add_data_func(path, &probes[i], test_probe);
    }
    int status = g_test_run();
    g_assert_no_errno(kill(bystander, SIGKILL));
    g_assert_no_errno(waitpid(bystander, nullptr, 0));
    g_assert_no_errno(unlink(file));
    return status;
}
