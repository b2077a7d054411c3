/* Makes the namespaces of a scope, and starts its runner in them. */
#include "agent.h"

#include <sched.h>
#include <signal.h>
#include <sys/syscall.h>

static void close_tree(gpointer element)
{
    close_fd(element);
}

/* Copies are taken before the fork: a descriptor of the view is of no use in another mount namespace. */
static GArray *clone_grants(Root *root, const Command *command, GError **error)
{
    g_autoptr(GArray) trees = g_array_new(FALSE, FALSE, sizeof(int));
    g_array_set_clear_func(trees, close_tree);
    for (guint i = 0; command && i < command->scope_mounts->len; i++) {
        const char *path = command->scope_mounts->pdata[i];
        g_autofree char *prefix = g_strdup_printf(EXPORT_GRANTS "/%u", command->scope);
        int tree = root_clone_share(root, prefix, path, error);
        g_array_append_val(trees, tree);
        if (tree < 0 || !root_make_mount_point(root, tree, path, error))
            return NULL;
    }
    return g_steal_pointer(&trees);
}

static gboolean enter_scope(const Setup *setup, const Command *command, const GArray *trees, GError **error)
{
    /* Much of /proc obeys uid 0 whatever its capabilities. */
    unsigned long flags = MS_NOSUID | MS_NODEV | MS_NOEXEC | (setup->uid == 0 ? MS_RDONLY : 0);
    if (mount("proc", "/proc", "proc", flags, NULL) < 0)
        return fail_errno(error, "cannot mount /proc");
    for (guint i = 0; command && i < trees->len; i++)
        if (!root_attach(g_array_index(trees, int, i), command->scope_mounts->pdata[i], error))
            return FALSE;
    return confine(setup, error);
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
    *pid = (pid_t)syscall(SYS_clone, namespaces | SIGCHLD, NULL, NULL, NULL, NULL);
    if (*pid < 0) {
        set_errno_error(error, "cannot make the namespaces of a scope");
        return -1;
    }
    if (*pid > 0)
        return g_steal_fd(&own_end);

    g_autoptr(GError) failure = NULL;
    if (!enter_scope(setup, command, trees, &failure)) {
        fprintf(stderr, "berth-agent: %s\n", failure->message);
        _exit(EXIT_FAILURE);
    }
    close_other_fds(runner_end);
    runner_serve(runner_end);
}
