#include "guest-agent/scope.h"

#include "guest-agent/agent.h"
#include "guest-agent/confine.h"
#include "guest-agent/private-mounts.h"
#include "guest-agent/root-setup.h"
#include "guest-agent/runner.h"
#include "guest-agent/scratch.h"

#include <sched.h>
#include <signal.h>
#include <sys/syscall.h>
#include <sys/wait.h>

/* Copies are taken before the fork: a descriptor of the view is of no use in another mount namespace. */
static GArray *clone_grants(Root *root, const Command *command, GError **error)
{
    g_autoptr(GArray) trees = descriptors_new();
    for (guint i = 0; command && i < command->scope_mounts->len; i++) {
        g_autofree char *slot = g_strdup_printf(EXPORT_GRANT_FORMAT, command->scope, i);
        int tree = root_clone_share(root, "", slot, error);
        g_array_append_val(trees, tree);
        if (tree < 0)
            return nullptr;
    }
    return g_steal_pointer(&trees);
}

static bool make_read_only(const char *path)
{
    auto_fd point = open_no_links(AT_FDCWD, path, O_PATH);
    return point >= 0 && tree_bind(point, "", point, "", MOUNT_READ_ONLY);
}

static bool leave_out(const char *path)
{
    auto_fd point = open_no_links(AT_FDCWD, path, O_PATH);
    struct stat status;
    if (point < 0 || fstat(point, &status) < 0)
        return false;
    return tree_bind(AT_FDCWD, S_ISDIR(status.st_mode) ? EMPTY_FOLDER : "/dev/null", point, "",
                     MOUNT_READ_ONLY);
}

static bool restrict_mounts(const Command *command, GError **error)
{
    FOR_EACH (const char, path, command->scope_read_only)
        if (!make_read_only(path))
            return fail_errno(error, "cannot make %s read-only", path);
    FOR_EACH (const char, path, command->scope_without)
        if (!leave_out(path))
            return fail_errno(error, "cannot leave out %s", path);
    return true;
}

static bool mount_grant(PrivateMounts *mounts, int tree, const char *path, GError **error)
{
    struct stat status;
    if (fstat(tree, &status) < 0)
        return fail_errno(error, "cannot reach %s", path);
    if (!private_mounts_add(mounts, path, S_ISDIR(status.st_mode), error))
        return false;
    return root_attach(tree, path, error);
}

/* The working directory is the scope's folder, which no path leads to. */
static bool arrange_mounts(const Setup *setup, const Command *command, const GArray *trees, GError **error)
{
    auto_fd scope_folder = open(".", O_PATH | O_CLOEXEC);
    if (scope_folder < 0 || chdir("/") < 0)
        return fail_errno(error, "cannot open the folder of the command's scope");
    if (!restrict_mounts(command, error))
        return false;
    g_autoptr(PrivateMounts) mounts = private_mounts_new(setup, scope_folder);
    for (guint i = 0; i < trees->len; i++)
        if (!mount_grant(mounts, g_array_index(trees, int, i), command->scope_mounts->pdata[i], error))
            return false;
    /* If this fails, starting the command says so, and with the option that helps. */
    if (command->flags & COMMAND_MAKE_WORKDIR)
        (void)private_mounts_add(mounts, command->workdir, true, nullptr);
    return private_mounts_seal(mounts, error);
}

/* A runner that cannot be confined answers its one request, and runs nothing. */
[[noreturn]] static void refuse(int fd, const GError *failure)
{
    g_autoptr(Channel) channel = channel_new(fd, true);
    g_auto(Message) request = {};
    if (channel_receive(channel, &request, -1, nullptr)) {
        channel_queue(channel, MSG_ERROR, request.id, error_to_body(failure), nullptr, 0);
        /* The agent takes the end of the channel for a failure too. */
        (void)channel_drain(channel, nullptr);
    }
    _exit(EXIT_FAILURE);
}

static bool enter_scope(const Setup *setup, const Command *command, const GArray *trees, GError **error)
{
    if (command && !arrange_mounts(setup, command, trees, error))
        return false;
    /* Much of /proc obeys uid 0 whatever its capabilities. */
    unsigned long flags = MS_NOSUID | MS_NODEV | MS_NOEXEC | (setup->uid == 0 ? MS_RDONLY : 0);
    if (mount("proc", "/proc", "proc", flags, nullptr) < 0)
        return fail_errno(error, "cannot mount /proc");
    return confine(setup, setup->root || (command && command->flags & COMMAND_ROOT), error);
}

[[noreturn]] static void become_runner(const Setup *setup, const Command *command, const GArray *trees,
                                       int fd)
{
    g_autoptr(GError) error = nullptr;
    if (!enter_scope(setup, command, trees, &error))
        refuse(fd, error);
    close_other_fds(fd);
    runner_serve(fd, true);
}

/* The working directory, unlike a descriptor, is carried over to the mounts of a new namespace. */
static bool enter_scope_folder(Root *root, guint number, GError **error)
{
    auto_fd folder = scratch_add_scope(root_scope_folders(root), number, error);
    if (folder < 0)
        return false;
    if (fchdir(folder) < 0)
        return fail_errno(error, "cannot enter the folder of the command's scope");
    return true;
}

static void remove_scope_folder(Root *root, guint number)
{
    if (number && !scratch_remove_scope(root_scope_folders(root), number))
        agent_die("cannot remove the temporary files of a command with a grant");
}

int scope_start(Root *root, const Setup *setup, const Command *command, pid_t *pid, GError **error)
{
    int ends[2];
    g_autoptr(GArray) trees = clone_grants(root, command, error);
    if (!trees || !make_socket_pair(ends, error))
        return -1;
    auto_fd own_end = ends[0];
    auto_fd runner_end = ends[1];
    if (command && !enter_scope_folder(root, command->scope, error))
        return -1;
    /* Siblings, not parent and child: no command can see the processes of another scope. */
    unsigned long namespaces = CLONE_NEWPID | (command ? CLONE_NEWNS | CLONE_NEWNET | CLONE_NEWIPC : 0);
    *pid = (pid_t)syscall(SYS_clone, namespaces | SIGCHLD, nullptr, nullptr, nullptr, nullptr);
    if (*pid == 0)
        become_runner(setup, command, trees, runner_end);
    if (*pid < 0)
        set_errno_error(error, "cannot make the namespaces of a scope");
    if (chdir("/") < 0)
        agent_die("cannot return to the root folder");
    if (*pid > 0)
        return g_steal_fd(&own_end);
    remove_scope_folder(root, command ? command->scope : 0);
    return -1;
}

/* The kernel reaps all of a PID namespace before its PID 1. */
void scope_end(Root *root, guint number, pid_t pid)
{
    kill(pid, SIGKILL);
    TEMP_FAILURE_RETRY(waitpid(pid, nullptr, 0));
    remove_scope_folder(root, number);
}
