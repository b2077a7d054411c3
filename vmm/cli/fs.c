/* berth fs: the file tools. Signals are not passed on: they end this process, and with it the tool. */
#include "cli/cli.h"

#include <signal.h>

#define DEFAULT_RESULTS "10000"

/* A sink whose reader has gone is no failure here. */
static gboolean copy_stream(int from, int to, const char *what, GError **error)
{
    static char chunk[128 * 1024];
    ssize_t count = 1;
    while (count > 0 && (count = TEMP_FAILURE_RETRY(read(from, chunk, sizeof chunk))) > 0)
        count = write_all(to, chunk, (gsize)count) ? count : -1;
    return count == 0 || errno == EPIPE || fail_errno(error, "cannot pass on %s", what);
}

static gboolean transfer(BerthProcess *process, gboolean writes, GError **error)
{
    auto_fd input = berth_process_take_fd(process, STDIN_FILENO);
    auto_fd output = berth_process_take_fd(process, STDOUT_FILENO);
    return writes ? copy_stream(STDIN_FILENO, input, "the input", error)
                  : copy_stream(output, STDOUT_FILENO, "the output", error);
}

int do_fs(Invocation *call, GError **error)
{
    const char *tool = strchr(call->name, ' ') + 1;
    const char *argv[] = {tool, call->arguments[0], call->arguments[1], NULL};
    gboolean is_search = *tool == 'g';
    int status = 0;
    if (is_search && !call->limit)
        call->limit = DEFAULT_RESULTS;
    signal(SIGPIPE, SIG_IGN);
    g_autoptr(BerthProcess) process =
        !call->limit || berth_options_set(call->options, "limit", call->limit, error)
            ? berth_workspace_fs(call->workspace, call->options, argv, NULL, error)
            : NULL;
    if (!process || !transfer(process, g_str_equal(tool, "write"), error) ||
        !berth_process_wait(process, &status, NULL, error))
        g_prefix_error(error, "%s: ", error_code(*error));
    else if (berth_process_was_cut(process))
        fprintf(stderr, "berth: cut after %s lines; there are more, so raise --limit\n", call->limit);
    return status;
}
