#include "keeper/child.h"

#include "util/places.h"

#include <signal.h>
#include <sys/wait.h>

struct Child {
    GPid pid;
    Link *link;
};

Child *child_start(const char *name, const char *argument, const LinkHandlers *handlers, gpointer data,
                   GError **error)
{
    g_autofree char *program = helper_path(name);
    int ends[2];
    if (!make_socket_pair(ends, error))
        return nullptr;
    auto_fd own_end = ends[0];
    auto_fd far_end = ends[1];
    GPid pid;
    if (!g_spawn_async_with_pipes_and_fds(nullptr, (const char *[]){program, argument, nullptr}, nullptr,
                                          G_SPAWN_DO_NOT_REAP_CHILD, nullptr, nullptr, -1, -1, -1, &far_end,
                                          &(int){INHERITED_FD}, 1, &pid, nullptr, nullptr, nullptr, error))
        return nullptr;
    g_debug("started %s as process %d", program, pid);
    Child *child = g_new(Child, 1);
    *child = (Child){pid, link_new(channel_new(g_steal_fd(&own_end), true), handlers, data)};
    return child;
}

void child_free(Child *child)
{
    link_free(child->link);
    kill(child->pid, SIGKILL);
    waitpid(child->pid, nullptr, 0);
    g_free(child);
}

Link *child_link(const Child *child)
{
    return child->link;
}
