/* berth fs: the file tools. Signals are not passed on: they end this process, and with it the tool. */
#include "cli/cli.h"

#include <poll.h>
#include <signal.h>

#define DEFAULT_RESULTS "10000"
#define HEALTH_CHECK_MS 500

/* Whether the tool has failed, which it can do without ever closing its pipes. */
static bool has_failed(BerthProcess *process)
{
    g_autoptr(GCancellable) at_once = g_cancellable_new();
    g_autoptr(GError) error = nullptr;
    g_cancellable_cancel(at_once);
    return !berth_process_wait(process, nullptr, at_once, &error) && error->domain == BERTH_ERROR;
}

/* A sink whose reader has gone is no failure here. */
static bool copy_stream(BerthProcess *process, int from, int to, const char *what, GError **error)
{
    static char chunk[128 * 1024];
    for (ssize_t count = 1; count > 0;) {
        if (poll(&(struct pollfd){from, POLLIN, 0}, 1, HEALTH_CHECK_MS) <= 0) {
            count = !has_failed(process);
            continue;
        }
        count = read(from, chunk, sizeof chunk);
        if (count < 0 || !write_all(to, chunk, (gsize)count))
            return errno == EPIPE || fail_errno(error, "cannot pass on %s", what);
    }
    return true;
}

static bool transfer(BerthProcess *process, bool writes, GError **error)
{
    auto_fd input = writes ? berth_process_take_fd(process, STDIN_FILENO) : -1;
    auto_fd output = berth_process_take_fd(process, STDOUT_FILENO);
    return writes ? copy_stream(process, STDIN_FILENO, input, "the input", error)
                  : copy_stream(process, output, STDOUT_FILENO, "the output", error);
}

int do_fs(Invocation *call, GError **error)
{
    const char *tool = strchr(call->name, ' ') + 1;
    const char *argv[] = {tool, call->arguments[0], call->arguments[1], nullptr};
    bool is_search = *tool == 'g';
    int status = 0;
    if (is_search && !call->limit)
        call->limit = DEFAULT_RESULTS;
    signal(SIGPIPE, SIG_IGN);
    g_autoptr(BerthProcess) process =
        !call->limit || berth_options_set(call->options, "limit", call->limit, error)
            ? berth_workspace_fs(call->workspace, call->options, argv, nullptr, error)
            : nullptr;
    if (!process || !transfer(process, g_str_equal(tool, "write"), error) ||
        !berth_process_wait(process, &status, nullptr, error))
        g_prefix_error(error, "%s: ", error_code(*error));
    else if (berth_process_was_cut(process))
        fprintf(stderr, "berth: cut after %s lines; there are more, so raise --limit\n", call->limit);
    return status;
}
