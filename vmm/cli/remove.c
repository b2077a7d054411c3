/* stop and rm, which take several workspaces. One that fails does not keep the others from their turn. */
#include "cli/cli.h"

#include "base/mounts.h"

typedef bool (*WorkspaceAction)(const Invocation *call, BerthWorkspace *workspace, GError **error);

static int act_on_each(Invocation *call, WorkspaceAction action)
{
    int status = EXIT_SUCCESS;
    FOR_EACH (const char, name, call->words) {
        g_autoptr(GError) error = nullptr;
        g_autoptr(BerthWorkspace) workspace = berth_workspace_new(name);
        g_signal_connect(workspace, "notice", G_CALLBACK(print_notice), nullptr);
        if (!action(call, workspace, &error))
            status = report_failure(error);
    }
    return status;
}

static bool stop(const Invocation *call, BerthWorkspace *workspace, GError **error)
{
    start_progress("stopping");
    bool stopped = berth_workspace_stop(workspace, nullptr, error);
    end_progress();
    return stopped;
}

int do_stop(Invocation *call, GError **error)
{
    return act_on_each(call, stop);
}

/* berth itself leaves only empty folders and files there, as mount points. */
static bool holds_files(int folder, const char *name, guint depth)
{
    constexpr guint max_depth = 32;
    struct stat status;
    if (fstatat(folder, name, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return errno != ENOENT;
    if (!S_ISDIR(status.st_mode))
        return status.st_size > 0;
    auto_fd inner = openat(folder, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    g_autoptr(GPtrArray) names = inner < 0 ? nullptr : folder_names(inner);
    if (!names || depth == max_depth)
        return true;
    FOR_EACH (const char, entry, names)
        if (holds_files(inner, entry, depth + 1))
            return true;
    return false;
}

static bool confirm_loss_of_home(BerthWorkspace *workspace, GError **error)
{
    if (!isatty(STDIN_FILENO) || !isatty(STDERR_FILENO))
        return true;
    const char *name = berth_workspace_get_name(workspace);
    g_autoptr(GVariant) report = berth_workspace_inspect(workspace, nullptr, nullptr);
    const char *home;
    if (!report || !g_variant_lookup(report, "home_on_host", "&s", &home) || !holds_files(AT_FDCWD, home, 0))
        return true;
    fprintf(stderr, "berth: the HOME of workspace '%s' holds files. Delete them? [y/N] ", name);
    g_autofree char *answer = nullptr;
    size_t size = 0;
    if (getline(&answer, &size, stdin) > 0 && g_ascii_tolower(*answer) == 'y')
        return true;
    return fail(error, BERTH_ERROR_REJECTED, "workspace '%s' is kept; its HOME is %s", name, home);
}

static bool remove_workspace(const Invocation *call, BerthWorkspace *workspace, GError **error)
{
    bool force = has_option(call, "force");
    if (!force && !confirm_loss_of_home(workspace, error))
        return false;
    start_progress("removing");
    bool removed = berth_workspace_remove(workspace, force, nullptr, error);
    end_progress();
    if (removed)
        return true;
    if ((*error)->code == BERTH_ERROR_CONFLICT)
        g_prefix_error(error, "not removed without --force: ");
    return false;
}

int do_rm(Invocation *call, GError **error)
{
    return act_on_each(call, remove_workspace);
}
