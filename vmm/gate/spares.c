#include "gate/spares.h"

#include "images/guest-image.h"
#include "state/config-files.h"
#include "util/places.h"

#include <sys/resource.h>

/* What cannot be read might differ in any way, so it makes the digest match no other. */
static void add_unknown(GString *text)
{
    g_autofree char *unique = g_uuid_string_random();
    g_string_append(text, unique);
}

static void add_file(GString *text, const char *path)
{
    struct stat status;
    if (path && stat(path, &status) == 0)
        g_string_append_printf(text, "%lx %lx %lx %lx\n", status.st_dev, status.st_ino, status.st_ctim.tv_sec,
                               status.st_ctim.tv_nsec);
    else
        g_string_append_printf(text, "none %d\n", path ? errno : 0);
}

static void add_files(GString *text)
{
    /*
     * All but the first two change with the host's packages, of which a guest keeps what it has seen. The
     * software of /opt is mounted for each command, but QEMU and virtiofsd may have loaded libraries from
     * there.
     */
    static const char *const files[] = {
        POLICY_FILE, "/etc/localtime", "/etc/ld.so.cache", "/etc/alternatives", "/usr/bin", "/usr/local/bin",
        "/opt"};
    for (gsize i = 0; i < G_N_ELEMENTS(files); i++)
        add_file(text, files[i]);
    g_autoptr(GPtrArray) paths = settings_files();
    g_ptr_array_add(paths, helper_path("berth-keeper"));
    FOR_EACH (const char, path, paths)
        add_file(text, path);
    g_autofree char *kernel = guest_image_path(GUEST_KERNEL);
    add_file(text, kernel);
    add_file(text, host_trust_store());
}

static void add_variables(GString *text)
{
    static const char *const names[] = {"HOME",
                                        "USER",
                                        "SHELL",
                                        "XDG_CONFIG_HOME",
                                        "GIT_CONFIG_GLOBAL",
                                        "GIT_CONFIG_SYSTEM",
                                        "GIT_CONFIG_NOSYSTEM",
                                        "http_proxy",
                                        "https_proxy",
                                        "all_proxy",
                                        "no_proxy",
                                        "HTTP_PROXY",
                                        "HTTPS_PROXY",
                                        "ALL_PROXY",
                                        "NO_PROXY"};
    for (gsize i = 0; i < G_N_ELEMENTS(names); i++) {
        const char *value = g_getenv(names[i]);
        g_string_append_printf(text, "%s%s%s\n", names[i], value ? "=" : "", value ? value : "");
    }
}

static void add_namespaces(GString *text)
{
    static const char *const links[] = {"/proc/self/ns/mnt", "/proc/self/ns/net", "/proc/self/ns/user",
                                        "/proc/self/ns/pid"};
    for (gsize i = 0; i < G_N_ELEMENTS(links); i++) {
        g_autofree char *target = g_file_read_link(links[i], nullptr);
        if (target)
            g_string_append(text, target);
        else
            add_unknown(text);
    }
    g_autoptr(GError) error = nullptr;
    g_autofree char *cgroup = nullptr;
    if (g_file_get_contents("/proc/self/cgroup", &cgroup, nullptr, &error))
        g_string_append(text, cgroup);
    else if (!g_error_matches(error, G_FILE_ERROR, G_FILE_ERROR_NOENT))
        add_unknown(text);
}

static void add_credentials(GString *text)
{
    g_string_append_printf(text, " %u %u %d", geteuid(), getegid(), getpriority(PRIO_PROCESS, 0));
    g_autofree gid_t *groups = g_new(gid_t, NGROUPS_MAX);
    int count = getgroups(NGROUPS_MAX, groups);
    if (count < 0)
        add_unknown(text);
    for (int i = 0; i < count; i++)
        g_string_append_printf(text, " %u", groups[i]);
}

char *surroundings_digest(void)
{
    g_autoptr(GString) text = g_string_new(nullptr);
    g_string_append_printf(text, "%s\n%s\n", cache_folder(), settings_folder());
    add_files(text);
    add_variables(text);
    add_namespaces(text);
    add_credentials(text);
    return g_compute_checksum_for_string(G_CHECKSUM_SHA256, text->str, (gssize)text->len);
}
