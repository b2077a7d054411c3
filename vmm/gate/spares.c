#include "gate/spares.h"

#include "images/guest-image.h"
#include "model/settings.h"
#include "util/places.h"

#include <sys/resource.h>

static void add_file(GString *text, const char *path)
{
    struct stat status = {0};
    if (path)
        stat(path, &status);
    g_string_append_printf(text, "%lx %lx %lx %lx\n", status.st_dev, status.st_ino, status.st_ctim.tv_sec,
                           status.st_ctim.tv_nsec);
}

static void add_process(GString *text)
{
    static const char *const links[] = {"/proc/self/ns/mnt", "/proc/self/ns/net", "/proc/self/ns/user",
                                        "/proc/self/ns/pid"};
    for (gsize i = 0; i < G_N_ELEMENTS(links); i++) {
        g_autofree char *target = g_file_read_link(links[i], nullptr);
        g_string_append(text, target ? target : "");
    }
    g_autofree char *cgroup = nullptr;
    g_file_get_contents("/proc/self/cgroup", &cgroup, nullptr, nullptr);
    g_string_append_printf(text, "%s %u %u %d", cgroup ? cgroup : "", geteuid(), getegid(),
                           getpriority(PRIO_PROCESS, 0));
    gid_t groups[256];
    for (int i = getgroups(G_N_ELEMENTS(groups), groups); i-- > 0;)
        g_string_append_printf(text, " %u", groups[i]);
}

char *surroundings_digest(void)
{
    /* The last three change with the host's packages, of which a guest keeps what it has seen. */
    static const char *const files[] = {POLICY_FILE, "/etc/localtime", "/etc/ld.so.cache",
                                        "/etc/alternatives", "/usr/bin"};
    static const char *const variables[] = {"HOME",      "USER",     "http_proxy", "https_proxy",
                                            "all_proxy", "no_proxy", "HTTP_PROXY", "HTTPS_PROXY",
                                            "ALL_PROXY", "NO_PROXY"};
    g_autoptr(GString) text = g_string_new(cache_folder());
    g_autoptr(GPtrArray) paths = settings_files();
    g_ptr_array_add(paths, helper_path("berth-keeper"));
    g_autofree char *kernel = guest_image_path(GUEST_KERNEL);
    FOR_EACH (const char, path, paths)
        add_file(text, path);
    for (gsize i = 0; i < G_N_ELEMENTS(files); i++)
        add_file(text, files[i]);
    add_file(text, kernel);
    add_file(text, host_trust_store());
    for (gsize i = 0; i < G_N_ELEMENTS(variables); i++)
        g_string_append_printf(text, "%s\n", g_getenv(variables[i]) ? g_getenv(variables[i]) : "unset");
    g_string_append(text, settings_folder());
    add_process(text);
    return g_compute_checksum_for_string(G_CHECKSUM_SHA256, text->str, (gssize)text->len);
}
