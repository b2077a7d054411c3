/* berth fs: the file tools. Signals are not passed on: they end this process, and with it the tool. */
#include "cli/cli.h"

#include <poll.h>
#include <signal.h>

#define DEFAULT_RESULTS "10000"
static constexpr int HEALTH_CHECK_MS = 250;

/* Whether the tool is over in a way that may leave its pipes open for ever. It does not wait. */
static bool is_lost(BerthProcess *process)
{
    g_autoptr(GCancellable) at_once = g_cancellable_new();
    g_autoptr(GError) error = nullptr;
    g_cancellable_cancel(at_once);
    if (berth_process_wait(process, nullptr, at_once, &error))
        return berth_process_was_abandoned(process);
    return error->domain == BERTH_ERROR;
}

/* False if the tool is lost first. */
static bool wait_until_ready(BerthProcess *process, int fd, short events)
{
    while (poll(&(struct pollfd){fd, events, 0}, 1, HEALTH_CHECK_MS) <= 0)
        if (is_lost(process))
            return false;
    return true;
}

/* False, with errno set, if the write fails. A tool that is lost counts as a reader that has gone. */
static bool write_chunk(BerthProcess *process, int fd, const char *data, gsize size)
{
    while (size > 0) {
        ssize_t count = TEMP_FAILURE_RETRY(write(fd, data, size));
        if (count >= 0) {
            data += count;
            size -= (gsize)count;
        } else if (errno != EAGAIN) {
            return false;
        } else if (!wait_until_ready(process, fd, POLLOUT)) {
            errno = EPIPE;
            return false;
        }
    }
    return true;
}

/* A reader that has gone, or a tool that is lost, is no failure here: the wait for the tool tells what
 * happened. */
static bool copy_stream(BerthProcess *process, int from, int to, const char *what, GError **error)
{
    static char chunk[128 * 1024];
    while (wait_until_ready(process, from, POLLIN)) {
        ssize_t count = TEMP_FAILURE_RETRY(read(from, chunk, sizeof chunk));
        if (count == 0)
            break;
        if (count > 0 && write_chunk(process, to, chunk, (gsize)count))
            continue;
        if (errno == EPIPE)
            break;
        return fail_errno(error, "cannot pass on %s", what);
    }
    return true;
}

static bool transfer(BerthProcess *process, bool writes, GError **error)
{
    auto_fd output = berth_process_take_fd(process, STDOUT_FILENO);
    if (!writes)
        return copy_stream(process, output, STDOUT_FILENO, "the output", error);
    auto_fd input = berth_process_take_fd(process, STDIN_FILENO);
    set_nonblocking(input);
    return copy_stream(process, STDIN_FILENO, input, "the input", error);
}

static bool run_tool(Invocation *call, int *status, GError **error)
{
    const char *tool = strchr(call->name, ' ') + 1;
    const char *limit = option_value(call, "limit");
    if (!limit && (g_str_equal(tool, "glob") || g_str_equal(tool, "grep"))) {
        limit = DEFAULT_RESULTS;
        if (!berth_options_set(call->options, "limit", limit, error))
            return false;
    }
    const char *argv[] = {tool, call->arguments[0], call->arguments[1], nullptr};
    g_autoptr(BerthProcess) process =
        berth_workspace_fs(call->workspace, call->options, argv, nullptr, error);
    if (!process)
        return false;
    if (!transfer(process, g_str_equal(tool, "write"), error))
        return false;
    if (!berth_process_wait(process, status, nullptr, error))
        return false;
    if (berth_process_was_cut(process))
        fprintf(stderr, "berth: cut after %s lines; there are more, so raise --limit\n", limit);
    return true;
}

int do_fs(Invocation *call, GError **error)
{
    int status = 0;
    signal(SIGPIPE, SIG_IGN);
    if (!run_tool(call, &status, error))
        g_prefix_error(error, "%s: ", error_code(*error));
    return status;
}
