#include "view/helper.h"

#include "seccomp/filters.h"
#include "wire/channel.h"

#include <signal.h>

/* Linux 5.19. Without it, a signal can interrupt a call that the keeper is already judging. */
#define FLAG_WAIT_KILLABLE (1U << 5)

typedef struct {
    Channel *channel;
    Skeleton view;
    Layers *layers;
} Helper;

/* The view is read-only itself, or a guest could plant links in it, and shared, so that later mounts arrive.
 */
static bool make_view(Skeleton *view, GError **error)
{
    static const char *const folders[] = {
        HELPER_VIEW,
        HELPER_VM,
        HELPER_VIEW "/" VIEW_SYSTEM,
        HELPER_VIEW "/" VIEW_EXPORT,
        HELPER_VIEW "/" VIEW_EXPORT EXPORT_SHARES,
    };
    if (mount("berth", HELPER_BASE, "tmpfs", MS_NOSUID | MS_NODEV, "mode=700,size=64m") < 0)
        return fail_errno(error, "cannot mount the view");
    for (gsize i = 0; i < G_N_ELEMENTS(folders); i++)
        if (mkdir(folders[i], 0755) < 0)
            return fail_errno(error, "cannot make the view");
    view->writable = open(HELPER_VIEW, O_PATH | O_CLOEXEC);
    view->root = tree_clone(view->writable, "", MOUNT_READ_ONLY, MS_SHARED);
    if (view->root < 0 || !tree_attach(view->root, view->writable, ""))
        return fail_errno(error, "cannot mount the view (berth needs Linux 5.12 or later)");
    return true;
}

static bool claim_mounts(GError **error)
{
    if (mount(nullptr, "/", nullptr, MS_SLAVE | MS_REC, nullptr) < 0)
        return fail_errno(error, "cannot mount");
    /* bubblewrap looks its child up by pid. */
    return mount("proc", "/proc", "proc", MS_NOSUID | MS_NODEV | MS_NOEXEC, nullptr) == 0 ||
           fail_errno(error, "cannot mount /proc");
}

static bool set_up(Helper *helper, GError **error)
{
    if (!map_single_user(helper->view.uid, helper->view.gid, helper->view.uid, helper->view.gid, error) ||
        !claim_mounts(error)) {
        (*error)->code = BERTH_ERROR_NO_NAMESPACES;
        return false;
    }
    return make_view(&helper->view, error);
}

static bool hand_over_guard(Helper *helper, GError **error)
{
    int listener = filter_install(&guard_filter, SECCOMP_FILTER_FLAG_NEW_LISTENER | FLAG_WAIT_KILLABLE);
    if (listener < 0 && errno == EINVAL)
        listener = filter_install(&guard_filter, SECCOMP_FILTER_FLAG_NEW_LISTENER);
    if (listener < 0)
        return fail_errno(error, "cannot install the seccomp filter that enforces nodelete");
    return channel_send(helper->channel, MSG_DONE, nullptr, &listener, 1, error);
}

static bool prepare_child(Helper *helper, const Launch *launch, GError **error)
{
    g_autofree char *members = launch->cgroup ? path_join(launch->cgroup, "cgroup.procs") : nullptr;
    return (!members || write_control_file(members, "0", error)) &&
           (!launch->file_server || filter_install(&file_server_filter, 0) == 0 ||
            fail_errno(error, "cannot install a seccomp filter")) &&
           (!launch->guarded || hand_over_guard(helper, error));
}

/* Only a guarded launch is answered. Any other says what went wrong on its output, as the program would. */
static void launch_program(Helper *helper, const Message *message)
{
    g_autoptr(GError) error = nullptr;
    g_autoptr(Launch) launch = record_unpack(&launch_type, message->body);
    pid_t pid = fork();
    if (pid > 0)
        return;
    if (pid == 0 ? prepare_child(helper, launch, &error) : fail_errno(&error, "cannot start a process")) {
        dup2(message->fds[0], STDOUT_FILENO);
        dup2(message->fds[0], STDERR_FILENO);
        if (message->n_fds > 1 && dup2(message->fds[1], INHERITED_FD) >= 0)
            fcntl(INHERITED_FD, F_SETFD, 0);
        reset_signals();
        execve(launch->argv->pdata[0], strings_get(launch->argv), (char *[]){nullptr});
        set_errno_error(&error, "cannot run %s", (char *)launch->argv->pdata[0]);
    } else if (launch->guarded) {
        channel_send(helper->channel, MSG_ERROR, error_to_body(error), nullptr, 0, nullptr);
    }
    dprintf(message->fds[0], "%s\n", error->message);
    if (pid == 0)
        _exit(EXIT_FAILURE);
}

static bool populate(Helper *helper, const Layout *layout, GError **error)
{
    if (!system_populate(&helper->view, layout, error) ||
        !(helper->layers = layers_new(&helper->view, error)))
        return false;
    FOR_EACH (const Layer, layer, layout->layers)
        if (!layers_attach(helper->layers, layer, error))
            return false;
    return true;
}

static void serve(Helper *helper, const Message *message)
{
    g_autoptr(GError) error = nullptr;
    int fds[2];
    guint n_fds = 0;
    if (message->type == MSG_VIEW_LAUNCH) {
        launch_program(helper, message);
        return;
    }
    if (message->type == MSG_VIEW_OPEN) {
        fds[n_fds++] = open(HELPER_VM, O_PATH | O_CLOEXEC);
        fds[n_fds++] = openat(helper->view.writable, VIEW_EXPORT, O_PATH | O_CLOEXEC);
    } else if (message->type == MSG_VIEW_ATTACH) {
        g_autoptr(Layer) layer = record_unpack(&layer_type, message->body);
        if (layer->is_software)
            system_add_software(&helper->view, layer, &error);
        else
            layers_attach(helper->layers, layer, &error);
    } else if (message->type == MSG_VIEW_DETACH) {
        layers_detach(helper->layers, g_variant_get_bytestring(message->body));
    } else {
        g_autoptr(Layout) layout = record_unpack(&layout_type, message->body);
        if (message->type == MSG_VIEW_POPULATE)
            populate(helper, layout, &error);
        else
            layers_refresh(helper->layers, layout, &error);
    }
    channel_send(helper->channel, error ? MSG_ERROR : MSG_DONE, error ? error_to_body(error) : nullptr, fds,
                 n_fds, nullptr);
}

/* The keeper's end, however it comes, ends this process, and the kernel then ends all that it started. */
void helper_main(int fd, uid_t uid, gid_t gid)
{
    g_autoptr(GError) error = nullptr;
    close_other_fds(fd);
    prctl(PR_SET_NAME, "berth-view");
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    signal(SIGCHLD, SIG_IGN);
    umask(0);
    Helper helper = {channel_new(fd, true), .view = {.uid = uid, .gid = gid}};
    if (!set_up(&helper, &error))
        channel_send(helper.channel, MSG_ERROR, error_to_body(error), nullptr, 0, nullptr);
    while (!error) {
        g_auto(Message) message = {0};
        if (channel_receive(helper.channel, &message, -1, &error))
            serve(&helper, &message);
    }
    _exit(EXIT_SUCCESS);
}
