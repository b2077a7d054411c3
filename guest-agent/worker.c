/* The process of one file tool: a fork of the runner, with a command's rights and no sockets. */
#include "guest-agent/agent.h"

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

void worker_await_go_ahead(WorkerReport *report)
{
    sigset_t go_ahead;
    siginfo_t sender = {0};
    sigemptyset(&go_ahead);
    sigaddset(&go_ahead, SIGNAL_GO_AHEAD);
    sigprocmask(SIG_BLOCK, &go_ahead, nullptr);
    g_atomic_int_set(&report->input_ended, true);
    kill(getppid(), SIGCHLD);
    while (sigwaitinfo(&go_ahead, &sender) < 0 || sender.si_pid != getppid())
        continue;
}

bool worker_fail(GError **error, const char *path)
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
    for (gsize i = 0; i < G_N_ELEMENTS(kinds); i++)
        if (kinds[i].number == errno)
            return fail(error, (int)kinds[i].code, "%s: %s%s", path, strerrordesc_np(errno), kinds[i].advice);
    return fail_errno(error, "%s", path);
}

bool outlet_write(Outlet *outlet, const char *data, gsize size)
{
    const Command *command = outlet->command;
    const char *end = data + size;
    if (command->max_lines) {
        const char *next = data;
        while (next && next < end && outlet->lines < command->max_lines) {
            next = memchr(next, '\n', (gsize)(end - next));
            outlet->lines += next != nullptr;
            next += next != nullptr;
        }
        end = next ? next : end;
    }
    if (command->max_bytes && (guint64)(end - data) > command->max_bytes - outlet->bytes)
        end = data + (command->max_bytes - outlet->bytes);
    outlet->bytes += (guint64)(end - data);
    outlet->report->cut |= end < data + size;
    return write_all(STDOUT_FILENO, data, (gsize)(end - data)) && !outlet->report->cut;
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

void worker_main(const Command *command, WorkerReport *report)
{
    g_autoptr(GError) error = nullptr;
    close_other_fds(-1);
    prctl(PR_SET_NAME, "berth-fs");
    if (run_tool(command, report, &error))
        _exit(EXIT_SUCCESS);
    g_strlcpy(report->message, error->message, sizeof report->message);
    report->code = error->code;
    report->failed = true;
    _exit(EXIT_FAILURE);
}
