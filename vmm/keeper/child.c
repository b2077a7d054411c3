#include "keeper/keeper.h"

#include "util/places.h"

#include <sys/wait.h>

Child *child_start(const char *name, const char *argument, const LinkHandlers *handlers, gpointer data,
                   GError **error)
{
    g_autofree char *program = helper_path(name);
    int ends[2];
    if (!make_socket_pair(ends, error))
        return NULL;
    auto_fd own_end = ends[0];
    auto_fd far_end = ends[1];
    GPid pid;
    if (!g_spawn_async_with_pipes_and_fds(NULL, (const char *[]){program, argument, NULL}, NULL,
                                          G_SPAWN_DO_NOT_REAP_CHILD, NULL, NULL, -1, -1, -1, &far_end,
                                          &(int){INHERITED_FD}, 1, &pid, NULL, NULL, NULL, error))
        return NULL;
    Child *child = g_new(Child, 1);
    *child = (Child){pid, link_new(channel_new(g_steal_fd(&own_end), TRUE), handlers, data)};
    return child;
}

void child_free(Child *child)
{
    link_hang_up(child->link);
    link_free(child->link);
    waitpid(child->pid, NULL, 0);
    g_free(child);
}
