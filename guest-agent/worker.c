#include "guest-agent/worker.h"

#include "seccomp/filters.h"

#include <signal.h>
#include <sys/mman.h>

WorkerReport *worker_report_new(void)
{
    WorkerReport *report =
        mmap(nullptr, sizeof *report, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    return report == MAP_FAILED ? nullptr : report;
}

void worker_report_free(WorkerReport *report)
{
    munmap(report, sizeof *report);
}

bool worker_await_go_ahead(WorkerReport *report, GError **error)
{
    sigset_t go_ahead;
    sigemptyset(&go_ahead);
    sigaddset(&go_ahead, SIGNAL_GO_AHEAD);
    if (sigprocmask(SIG_BLOCK, &go_ahead, nullptr) < 0)
        return fail_errno(error, "cannot wait for the caller");
    g_atomic_int_set(&report->input_ended, true);
    /* The runner looks at the reports whenever a child has news. */
    if (kill(getppid(), SIGCHLD) < 0)
        return fail_errno(error, "cannot reach the runner");
    siginfo_t sender = {};
    while (sigwaitinfo(&go_ahead, &sender) < 0 || sender.si_pid != getppid())
        continue;
    return true;
}

void worker_set_error(GError **error, const char *path)
{
    static const char unshared[] = "; the sandbox has only its shares, and what was granted";
    static const char unwritable[] = "; only a writable share, or what was granted, can be written";
    static const struct {
        int number;
        BerthError code;
        const char *advice;
    } kinds[] = {
        {ENOENT, BERTH_ERROR_NOT_FOUND, unshared}, {ENOTDIR, BERTH_ERROR_NOT_FOUND, ""},
        {ELOOP, BERTH_ERROR_NOT_FOUND, ""},        {EACCES, BERTH_ERROR_DENIED, ""},
        {EPERM, BERTH_ERROR_DENIED, ""},           {EROFS, BERTH_ERROR_READ_ONLY, unwritable},
        {EISDIR, BERTH_ERROR_NOT_A_FILE, ""},      {ENOSPC, BERTH_ERROR_NO_SPACE, ""},
        {EDQUOT, BERTH_ERROR_NO_SPACE, ""},        {ENAMETOOLONG, BERTH_ERROR_INVALID, ""},
    };
    for (gsize i = 0; i < G_N_ELEMENTS(kinds); i++) {
        if (kinds[i].number == errno) {
            g_set_error(error, BERTH_ERROR, (int)kinds[i].code, "%s: %s%s", path, strerrordesc_np(errno),
                        kinds[i].advice);
            return;
        }
    }
    set_errno_error(error, "%s", path);
}

/* How much of the data lies within the limit of lines. Counts those lines. */
static gsize take_lines(LimitedOutput *output, const char *data, gsize size)
{
    gsize taken = 0;
    while (taken < size && output->lines < output->command->max_lines) {
        const char *line_end = memchr(data + taken, '\n', size - taken);
        if (!line_end)
            return size;
        taken = (gsize)(line_end - data) + 1;
        output->lines++;
    }
    return taken;
}

bool limited_output_write(LimitedOutput *output, const char *data, gsize size)
{
    const Command *command = output->command;
    gsize taken = command->max_lines ? take_lines(output, data, size) : size;
    if (command->max_bytes)
        taken = MIN(taken, command->max_bytes - output->bytes);
    output->bytes += taken;
    output->report->cut |= taken < size;
    return write_all(STDOUT_FILENO, data, taken) && !output->report->cut;
}

static bool run_tool(const Command *command, WorkerReport *report, GError **error)
{
    static const struct {
        const char *name;
        FileTool *run;
    } tools[] = {{"read", tool_read},
                 {"write", tool_write},
                 {"edit", tool_edit},
                 {"glob", tool_glob},
                 {"grep", tool_grep}};
    if (filter_install(&worker_filter, 0) < 0)
        return fail_errno(error, "cannot install the seccomp filter");
    for (gsize i = 0; command->argv->len >= 2 && i < G_N_ELEMENTS(tools); i++)
        if (g_str_equal(command->argv->pdata[0], tools[i].name))
            return tools[i].run(command, report, error);
    return fail(error, BERTH_ERROR_PROTOCOL, "there is no such file tool");
}

void worker_exit(WorkerReport *report, const GError *error)
{
    g_strlcpy(report->message, error->message, sizeof report->message);
    report->code = error->code;
    report->failed = true;
    _exit(EXIT_FAILURE);
}

void worker_main(const Command *command, WorkerReport *report)
{
    g_autoptr(GError) error = nullptr;
    close_other_fds(-1);
    /* The name is only for people who read ps. */
    (void)prctl(PR_SET_NAME, "berth-fs");
    if (!run_tool(command, report, &error))
        worker_exit(report, error);
    _exit(EXIT_SUCCESS);
}
