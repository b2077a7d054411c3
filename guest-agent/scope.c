/* Makes the namespaces of a scope, and starts its runner in them. */
#include "guest-agent/agent.h"

#include <sched.h>
#include <signal.h>
#include <sys/syscall.h>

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

static bool take_away(const Command *command, GError **error)
{
    FOR_EACH (const char, path, command->scope_read_only) {
        auto_fd point = open_no_links(AT_FDCWD, path, O_PATH);
        if (point < 0 || !tree_bind(point, "", point, "", MOUNT_READ_ONLY))
            return fail_errno(error, "cannot make %s read-only", path);
    }
    FOR_EACH (const char, path, command->scope_without) {
        auto_fd point = open_no_links(AT_FDCWD, path, O_PATH);
        struct stat status;
        if (point < 0 || fstat(point, &status) < 0 ||
            !tree_bind(AT_FDCWD, S_ISDIR(status.st_mode) ? EMPTY_FOLDER : "/dev/null", point, "",
                       MOUNT_READ_ONLY))
            return fail_errno(error, "cannot leave out %s", path);
    }
    return true;
}

static bool arrange_mounts(const Setup *setup, const Command *command, const GArray *trees, GError **error)
{
    g_autoptr(Scaffold) scaffold = scaffold_new(setup);
    if (!take_away(command, error))
        return false;
    for (guint i = 0; i < trees->len; i++) {
        const char *path = command->scope_mounts->pdata[i];
        int tree = g_array_index(trees, int, i);
        struct stat status = {0};
        fstat(tree, &status);
        if (!scaffold_add(scaffold, path, S_ISDIR(status.st_mode), error) || !root_attach(tree, path, error))
            return false;
    }
    /* If that fails, starting the command says so. */
    if (command->flags & COMMAND_MAKE_WORKDIR)
        scaffold_add(scaffold, command->workdir, true, nullptr);
    return scaffold_seal(scaffold, error);
}

/* A runner that cannot be confined answers its one request, and runs nothing. */
[[noreturn]] static void refuse(int fd, const GError *failure)
{
    g_autoptr(Channel) channel = channel_new(fd, true);
    g_auto(Message) request = {0};
    if (channel_receive(channel, &request, -1, nullptr)) {
        channel_queue(channel, MSG_ERROR, request.id, error_to_body(failure), nullptr, 0);
        channel_drain(channel, nullptr);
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

int scope_start(Root *root, const Setup *setup, const Command *command, pid_t *pid, GError **error)
{
    int ends[2];
    g_autoptr(GArray) trees = clone_grants(root, command, error);
    if (!trees || !make_socket_pair(ends, error))
        return -1;
    auto_fd own_end = ends[0];
    auto_fd runner_end = ends[1];
    /* Siblings, not parent and child: no command can see the processes of another scope. */
    unsigned long namespaces = CLONE_NEWPID | (command ? CLONE_NEWNS | CLONE_NEWNET | CLONE_NEWIPC : 0);
    *pid = (pid_t)syscall(SYS_clone, namespaces | SIGCHLD, nullptr, nullptr, nullptr, nullptr);
    if (*pid < 0) {
        set_errno_error(error, "cannot make the namespaces of a scope");
        return -1;
    }
    if (*pid > 0)
        return g_steal_fd(&own_end);

    g_autoptr(GError) failure = nullptr;
    if (!enter_scope(setup, command, trees, &failure))
        refuse(runner_end, failure);
    close_other_fds(runner_end);
    runner_serve(runner_end);
}
