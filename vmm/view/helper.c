#include "view/helper.h"

#include "seccomp/filters.h"
#include "view/layers.h"
#include "view/system.h"
#include "wire/channel.h"

#include <signal.h>

#define GUARDED_THINGS "a lasting workspace, a nodelete share, or a hidden or protected file"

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
    if (view->writable < 0)
        return fail_errno(error, "cannot make the view");
    view->root = tree_clone(view->writable, "", MOUNT_READ_ONLY, MS_SHARED);
    if (view->root < 0 || !tree_attach(view->root, view->writable, ""))
        return fail_errno(error, "cannot mount the view (berth needs Linux 5.12 or later)");
    return true;
}

static bool set_up_namespaces(const Skeleton *view, GError **error)
{
    if (!map_single_user(view->uid, view->gid, view->uid, view->gid, error))
        return false;
    if (mount(nullptr, "/", nullptr, MS_SLAVE | MS_REC, nullptr) < 0)
        return fail_errno(error, "cannot mount");
    /* bubblewrap looks its child up by pid. */
    if (mount("proc", "/proc", "proc", MS_NOSUID | MS_NODEV | MS_NOEXEC, nullptr) < 0)
        return fail_errno(error, "cannot mount /proc");
    return true;
}

static bool set_up(Helper *helper, GError **error)
{
    /* The keeper's end, however it comes, ends this process, and the kernel then ends all that it started. */
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0)
        return fail_errno(error, "cannot tie the view helper to the keeper");
    if (!set_up_namespaces(&helper->view, error)) {
        (*error)->code = BERTH_ERROR_NO_NAMESPACES;
        return false;
    }
    return make_view(&helper->view, error);
}

/* If this fails the keeper has gone, which the next receive finds. */
static void answer(Channel *channel, const GError *error, const int *fds, guint n_fds)
{
    if (error)
        (void)channel_send(channel, MSG_ERROR, error_to_body(error), nullptr, 0, nullptr);
    else
        (void)channel_send(channel, MSG_DONE, nullptr, fds, n_fds, nullptr);
}

/* A process can have one listener, and whatever berth runs under may have taken that. An answer without one
 * says so. */
static bool hand_over_listener(GuardLevel level, Channel *guard, bool *is_guarded, GError **error)
{
    int listener = filter_install_with_listener(&guard_filters[level]);
    *is_guarded = listener >= 0;
    if (listener >= 0)
        return channel_send(guard, MSG_DONE, nullptr, &listener, 1, error);
    if (errno != EBUSY && level != GUARD_SPECIAL_FILES)
        return fail_errno(error, "cannot install the seccomp filter that guards " GUARDED_THINGS);
    return channel_send(guard, MSG_DONE, nullptr, nullptr, 0, error);
}

static bool prepare_child(const Launch *launch, Channel *guard, bool *is_guarded, GError **error)
{
    if (launch->cgroup) {
        g_autofree char *members = path_join(launch->cgroup, "cgroup.procs");
        if (!write_control_file(members, "0", error))
            return false;
    }
    if (launch->file_server && filter_install(&file_server_filter, 0) < 0)
        return fail_errno(error, "cannot install a seccomp filter");
    return !guard || hand_over_listener(launch->guard, guard, is_guarded, error);
}

/* Returns only when it fails. */
static void execute(const Launch *launch, const Message *message, bool is_guarded, GError **error)
{
    const char *program = launch->argv->pdata[0];
    if (dup2(message->fds[0], STDOUT_FILENO) < 0 || dup2(message->fds[0], STDERR_FILENO) < 0) {
        set_errno_error(error, "cannot give %s its output", program);
        return;
    }
    /* dup2() leaves the flags of a descriptor that already has the number. */
    if (message->n_fds > 1 &&
        (dup2(message->fds[1], INHERITED_FD) < 0 || fcntl(INHERITED_FD, F_SETFD, 0) < 0)) {
        set_errno_error(error, "cannot give %s its channel", program);
        return;
    }
    reset_signals();
    execve(program, strings_get(launch->argv),
           (char *[]){is_guarded ? GUARDED_VARIABLE "=1" : nullptr, nullptr});
    set_errno_error(error, "cannot run %s", program);
}

/* A launch is not answered. It says what went wrong on its output, as the program would, and to its guard. */
static void launch_program(Message *message)
{
    g_autoptr(GError) error = nullptr;
    g_autoptr(Launch) launch = record_unpack(&launch_type, message->body);
    pid_t pid = fork();
    if (pid > 0)
        return;
    if (pid < 0)
        set_errno_error(&error, "cannot start a process");
    g_autoptr(Channel) guard = launch->guard ? channel_new(g_steal_fd(&message->fds[2]), true) : nullptr;
    bool is_guarded = false;
    if (pid == 0 && prepare_child(launch, guard, &is_guarded, &error))
        execute(launch, message, is_guarded, &error);
    else if (guard)
        answer(guard, error, nullptr, 0);
    dprintf(message->fds[0], "%s\n", error->message);
    if (pid == 0)
        _exit(EXIT_FAILURE);
}

static void send_folders(Helper *helper)
{
    g_autoptr(GError) error = nullptr;
    auto_fd vm = open(HELPER_VM, O_PATH | O_CLOEXEC);
    auto_fd export = openat(helper->view.writable, VIEW_EXPORT, O_PATH | O_CLOEXEC);
    if (vm < 0 || export < 0) {
        set_errno_error(&error, "cannot open the view");
        answer(helper->channel, error, nullptr, 0);
        return;
    }
    answer(helper->channel, nullptr, (int[]){g_steal_fd(&vm), g_steal_fd(&export)}, 2);
}

static bool attach_layer(Helper *helper, const Layer *layer, GError **error)
{
    if (layer->is_software)
        return system_add_software(&helper->view, layer, error);
    return layers_attach(helper->layers, layer, error);
}

static bool populate(Helper *helper, GVariant *body, GError **error)
{
    g_autoptr(Layout) layout = record_unpack(&layout_type, body);
    if (!system_populate(&helper->view, layout, error))
        return false;
    helper->layers = layers_new(&helper->view, error);
    if (!helper->layers)
        return false;
    FOR_EACH (const Layer, layer, layout->layers)
        if (!attach_layer(helper, layer, error))
            return false;
    return true;
}

static bool attach(Helper *helper, GVariant *body, GError **error)
{
    g_autoptr(Layer) layer = record_unpack(&layer_type, body);
    return attach_layer(helper, layer, error);
}

static bool refresh(Helper *helper, GVariant *body, GError **error)
{
    g_autoptr(Layout) layout = record_unpack(&layout_type, body);
    return system_add_etc_files(&helper->view, layout, error) &&
           layers_refresh(helper->layers, layout, error);
}

static bool change_view(Helper *helper, const Message *message, GError **error)
{
    if (message->type == MSG_VIEW_POPULATE)
        return populate(helper, message->body, error);
    if (!helper->layers)
        return fail(error, BERTH_ERROR_PROTOCOL, "the view has not been populated");
    switch (message->type) {
    case MSG_VIEW_ATTACH:
        return attach(helper, message->body, error);
    case MSG_VIEW_DETACH:
        return layers_detach(helper->layers, g_variant_get_bytestring(message->body), error);
    case MSG_VIEW_REFRESH:
        return refresh(helper, message->body, error);
    default:
        return fail(error, BERTH_ERROR_PROTOCOL, "the view helper has no such request");
    }
}

static void serve(Helper *helper, Message *message)
{
    g_autoptr(GError) error = nullptr;
    if (message->type == MSG_VIEW_LAUNCH)
        launch_program(message);
    else if (message->type == MSG_VIEW_OPEN)
        send_folders(helper);
    else if (change_view(helper, message, &error))
        answer(helper->channel, nullptr, nullptr, 0);
    else
        answer(helper->channel, error, nullptr, 0);
}

void helper_main(int fd, uid_t uid, gid_t gid)
{
    g_autoptr(GError) error = nullptr;
    close_other_fds(fd);
    /* The name is only for people who read ps. */
    (void)prctl(PR_SET_NAME, "berth-view");
    signal(SIGCHLD, SIG_IGN);
    umask(0);
    Helper helper = {channel_new(fd, true), .view = {.uid = uid, .gid = gid}};
    if (!set_up(&helper, &error)) {
        answer(helper.channel, error, nullptr, 0);
        _exit(EXIT_FAILURE);
    }
    for (;;) {
        g_auto(Message) message = {};
        if (!channel_receive(helper.channel, &message, -1, nullptr))
            _exit(EXIT_SUCCESS);
        serve(&helper, &message);
    }
}
