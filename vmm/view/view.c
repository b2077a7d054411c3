#include "view/view.h"

#include "view/helper.h"
#include "wire/channel.h"

#include <sched.h>
#include <signal.h>
#include <sys/syscall.h>
#include <sys/wait.h>

struct View {
    pid_t pid;
    Channel *channel;
};

View *view_start(GError **error)
{
    int ends[2];
    if (!make_socket_pair(ends, error))
        return nullptr;
    auto_fd own_end = ends[0];
    auto_fd helper_end = ends[1];
    uid_t uid = geteuid();
    gid_t gid = getegid();
    pid_t pid = (pid_t)syscall(SYS_clone, CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWPID | SIGCHLD, nullptr,
                               nullptr, nullptr, nullptr);
    if (pid == 0)
        helper_main(helper_end, uid, gid);
    if (pid < 0) {
        g_set_error(error, BERTH_ERROR,
                    errno == EAGAIN || errno == ENOMEM ? BERTH_ERROR_FAILED : BERTH_ERROR_NO_NAMESPACES,
                    "cannot create a user namespace: %s", strerrordesc_np(errno));
        return nullptr;
    }
    View *view = g_new(View, 1);
    *view = (View){pid, channel_new(g_steal_fd(&own_end), true)};
    return view;
}

void view_kill(View *view)
{
    kill(view->pid, SIGKILL);
}

void view_free(View *view)
{
    view_kill(view);
    TEMP_FAILURE_RETRY(waitpid(view->pid, nullptr, 0));
    channel_free(view->channel);
    g_free(view);
}

static bool receive_answer(View *view, int *first_fd, int *second_fd, GError **error)
{
    g_auto(Message) answer = {};
    if (!channel_receive(view->channel, &answer, -1, nullptr))
        return fail(error, BERTH_ERROR_BROKEN, "the view helper has ended");
    if (answer.type == MSG_ERROR) {
        g_propagate_error(error, error_from_body(answer.body));
        return false;
    }
    if (first_fd)
        *first_fd = g_steal_fd(&answer.fds[0]);
    if (second_fd)
        *second_fd = g_steal_fd(&answer.fds[1]);
    return true;
}

/* A helper that could not start has said why before it went, so the answer tells more than a failed send. */
static void send_request(View *view, MessageType type, GVariant *body, const int *fds, guint n_fds)
{
    (void)channel_send(view->channel, type, body, fds, n_fds, nullptr);
}

static bool call(View *view, MessageType type, GVariant *body, GError **error)
{
    send_request(view, type, body, nullptr, 0);
    return receive_answer(view, nullptr, nullptr, error);
}

bool view_populate(View *view, const Layout *layout, Guard *guard, GError **error)
{
    FOR_EACH (const Layer, layer, layout->layers)
        g_debug("attaching %s at %s, with %u masks", layer->source, layer->path, layer->masks->len);
    send_request(view, MSG_VIEW_POPULATE, record_pack(layout), nullptr, 0);
    if (guard)
        guard_serve_until_readable(guard, channel_fd(view->channel));
    return receive_answer(view, nullptr, nullptr, error);
}

bool view_refresh(View *view, const Layout *layout, GError **error)
{
    return call(view, MSG_VIEW_REFRESH, record_pack(layout), error);
}

bool view_attach(View *view, const Layer *layer, GError **error)
{
    g_debug("attaching %s at %s, with %u masks", layer->source, layer->path, layer->masks->len);
    return call(view, MSG_VIEW_ATTACH, record_pack(layer), error);
}

bool view_detach(View *view, const char *path, GError **error)
{
    g_debug("detaching %s", path);
    return call(view, MSG_VIEW_DETACH, g_variant_new_bytestring(path), error);
}

bool view_open_folders(View *view, int *vm_folder, int *export_folder, GError **error)
{
    send_request(view, MSG_VIEW_OPEN, nullptr, nullptr, 0);
    return receive_answer(view, vm_folder, export_folder, error);
}

int view_launch(View *view, const Launch *launch, int inherited_fd, int *guard_socket, GError **error)
{
    auto_fd inherited = inherited_fd;
    int ends[2];
    if (!make_pipe(ends, error))
        return -1;
    auto_fd output = ends[0];
    auto_fd output_end = ends[1];
    int guard_ends[2] = {-1, -1};
    if (launch->guard && !make_socket_pair(guard_ends, error))
        return -1;
    if (launch->guard)
        *guard_socket = guard_ends[0];
    guint n_fds = 1U + (inherited >= 0) + (launch->guard != GUARD_NONE);
    int fds[] = {g_steal_fd(&output_end), g_steal_fd(&inherited), guard_ends[1]};
    send_request(view, MSG_VIEW_LAUNCH, record_pack(launch), fds, n_fds);
    return g_steal_fd(&output);
}
