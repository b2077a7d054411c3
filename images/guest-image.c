#include "images/guest-image.h"

#include "util/places.h"
#include "util/tools.h"

#include <sys/utsname.h>
#include <sys/wait.h>

char *guest_image_path(const char *name)
{
    g_autofree char *path = g_build_filename(cache_folder(), GUEST_FOLDER, GUEST_CURRENT, name, nullptr);
    return path_resolve(path);
}

char *guest_initramfs_path(const char *kernel)
{
    g_autofree char *folder = g_path_get_dirname(kernel);
    g_autofree char *agent = helper_path("berth-agent");
    struct stat status = {};
    /* Without an agent this names a file that is never built, and the builder says what is missing. */
    (void)stat(agent, &status);
    /* Not the mtime, which packages and the Nix store set to a constant. */
    return g_strdup_printf("%s/" GUEST_INITRAMFS_PREFIX "%lx-%lx-%lx", folder, status.st_size,
                           status.st_ctim.tv_sec, status.st_ctim.tv_nsec);
}

bool guest_image_is_ready(void)
{
    g_autofree char *kernel = guest_image_path(GUEST_KERNEL);
    if (!kernel)
        return false;
    g_autofree char *initramfs = guest_initramfs_path(kernel);
    return access(initramfs, R_OK) == 0;
}

bool kernel_comes_from_apt(void)
{
    g_autofree char *id = g_get_os_info(G_OS_INFO_KEY_ID);
    g_autofree char *like = g_get_os_info("ID_LIKE");
    g_autofree char *family = g_strconcat(id ? id : "", " ", like, nullptr);
    g_autofree char *apt = find_tool("apt-get", nullptr, nullptr);
    return apt && (strstr(family, "debian") || strstr(family, "ubuntu"));
}

char *running_kernel_path(void)
{
    static const char *const places[][2] = {
        {"/boot/vmlinuz-", ""}, {"/usr/lib/modules/", "/vmlinuz"}, {"/boot/Image-", ""}};
    struct utsname host;
    if (uname(&host) < 0)
        return nullptr;
    for (gsize i = 0; i < G_N_ELEMENTS(places); i++) {
        g_autofree char *path = g_strconcat(places[i][0], host.release, places[i][1], nullptr);
        if (access(path, R_OK) == 0)
            return g_steal_pointer(&path);
    }
    return path_resolve("/run/booted-system/kernel");
}

int builder_start(const char *const *arguments, pid_t *pid, GError **error)
{
    g_autoptr(GPtrArray) argv = strings_new();
    g_ptr_array_add(argv, helper_path("berth-image"));
    for (; *arguments; arguments++)
        strings_add(argv, *arguments, nullptr);
    int output = -1;
    /* The file to import can be /dev/stdin, or another descriptor of the caller's. */
    if (!g_spawn_async_with_pipes(nullptr, strings_get(argv), nullptr,
                                  G_SPAWN_DO_NOT_REAP_CHILD | G_SPAWN_CLOEXEC_PIPES |
                                      G_SPAWN_CHILD_INHERITS_STDIN | G_SPAWN_LEAVE_DESCRIPTORS_OPEN,
                                  nullptr, nullptr, pid, nullptr, &output, nullptr, error))
        return -1;
    return output;
}

bool builder_relay(const char *line, void (*notify)(BerthNotice, const char *, gpointer), gpointer data)
{
    bool progress = g_str_has_prefix(line, BUILD_PROGRESS_PREFIX);
    if (!progress && !g_str_has_prefix(line, BUILD_INFO_PREFIX))
        return false;
    notify(progress ? BERTH_NOTICE_PROGRESS : BERTH_NOTICE_INFO, strchr(line, ' ') + 1, data);
    return true;
}

bool builder_finish(pid_t *pid, const char *last_line, GError **error)
{
    int status = 0;
    pid_t ended = (pid_t)TEMP_FAILURE_RETRY(waitpid(*pid, &status, 0));
    *pid = 0;
    if (*last_line)
        return fail(error, BERTH_ERROR_FAILED, "%s", last_line);
    /* A program that uses libberth may have its children reaped for it. The builder's silence must then do.
     */
    if (ended < 0 && errno == ECHILD)
        return true;
    if (ended < 0)
        return fail_errno(error, "cannot wait for berth-image");
    if (status != 0)
        return fail(error, BERTH_ERROR_FAILED, "berth-image was killed");
    return true;
}
