#include "gate/host.h"

#include "config.h"
#include "util/places.h"

#include <sys/utsname.h>

typedef struct {
    const char *id;
    const char *install; /* what goes before and after a package's name */
    const char *after;
    const char *packages[N_PACKAGES];
} Distribution;

#ifdef __aarch64__
#define BY_ARCHITECTURE(x86, arm) arm
#else
#define BY_ARCHITECTURE(x86, arm) x86
#endif

static const Distribution distributions[] = {
    {"debian",
     "sudo apt-get install ",
     "",
     {"bubblewrap", BY_ARCHITECTURE("qemu-system-x86", "qemu-system-arm"), "libvirt-daemon-driver-qemu",
      "virtiofsd"}},
    {"fedora",
     "sudo dnf install ",
     "",
     {"bubblewrap", BY_ARCHITECTURE("qemu-system-x86-core", "qemu-system-aarch64-core"),
      "libvirt-daemon-driver-qemu", "virtiofsd"}},
    {"arch",
     "sudo pacman -S ",
     "",
     {"bubblewrap", BY_ARCHITECTURE("qemu-system-x86", "qemu-system-aarch64"), "libvirt", "virtiofsd"}},
    {"suse",
     "sudo zypper install ",
     "",
     {"bubblewrap", BY_ARCHITECTURE("qemu-x86 qemu-microvm", "qemu-arm"), "libvirt-daemon-driver-qemu",
      "virtiofsd"}},
    {"nixos",
     "environment.systemPackages = [ pkgs.",
     " ];  # in configuration.nix, then: sudo nixos-rebuild switch",
     {"bubblewrap", "qemu_kvm", "libvirt", "virtiofsd"}},
    {nullptr,
     "install your distribution's package of ",
     "",
     {"bubblewrap", "QEMU", "libvirt's QEMU driver", "virtiofsd"}},
};

static const Distribution *distribution(void)
{
    g_autofree char *id = g_get_os_info(G_OS_INFO_KEY_ID);
    g_autofree char *like = g_get_os_info("ID_LIKE");
    g_autofree char *family = g_strconcat(id ? id : "", " ", like, nullptr);
    const Distribution *found = distributions;
    while (found->id && !strstr(family, found->id))
        found++;
    return found;
}

char *host_install_remedy(Package package)
{
    const Distribution *here = distribution();
    g_autofree char *release = g_get_os_info(G_OS_INFO_KEY_VERSION_CODENAME);
    bool part_of_qemu =
        package == PACKAGE_VIRTIOFSD && (!g_strcmp0(release, "bookworm") || !g_strcmp0(release, "jammy"));
    return g_strconcat(here->install, part_of_qemu ? "qemu-system-common" : here->packages[package],
                       here->after, nullptr);
}

char *host_group_remedy(const char *group)
{
    if (g_strcmp0(distribution()->id, "nixos") == 0)
        return g_strdup_printf(
            "users.users.%s.extraGroups = [ \"%s\" ];  # in configuration.nix, then log in again",
            g_get_user_name(), group);
    return g_strdup_printf("sudo usermod -aG %s %s  # then log out and in again", group, g_get_user_name());
}

static bool exists(const char *path)
{
    return access(path, F_OK) == 0;
}

static bool file_contains(const char *path, const char *text)
{
    g_autofree char *contents = nullptr;
    return g_file_get_contents(path, &contents, nullptr, nullptr) && strstr(contents, text);
}

Platform host_platform(void)
{
    if (exists("/dev/.cros_milestone") || exists("/opt/google/cros-containers"))
        return PLATFORM_CHROMEOS;
    if (exists("/.dockerenv") || exists("/run/.containerenv"))
        return PLATFORM_CONTAINER;
    /* Before the next test, because systemd calls WSL a container. */
    if (file_contains("/proc/sys/kernel/osrelease", "microsoft"))
        return PLATFORM_WSL2;
    return exists("/run/systemd/container") ? PLATFORM_CONTAINER : PLATFORM_PLAIN;
}

char *host_describe(void)
{
    static const char *const platforms[] = {"", ", in a container", ", under WSL2",
                                            ", in ChromeOS's Linux environment"};
    g_autofree char *name = g_get_os_info(G_OS_INFO_KEY_PRETTY_NAME);
    struct utsname kernel;
    (void)uname(&kernel); /* it fails only for a bad pointer */
    return g_strconcat(name ? name : "Linux", ", kernel ", kernel.release, platforms[host_platform()],
                       nullptr);
}

ModuleState host_module_state(const char *name)
{
    static const char *const folders[] = {"/lib/modules", "/run/booted-system/kernel-modules/lib/modules"};
    g_autofree char *loaded = path_join("/sys/module", name);
    g_autofree char *file = g_strconcat("/", name, ".ko", nullptr);
    g_autofree char *dashed = g_strdelimit(g_strdup(file), "_", '-');
    struct utsname kernel;
    (void)uname(&kernel); /* it fails only for a bad pointer */
    if (exists(loaded))
        return MODULE_LOADED;
    for (gsize i = 0; i < G_N_ELEMENTS(folders); i++) {
        g_autofree char *built_in = g_build_filename(folders[i], kernel.release, "modules.builtin", nullptr);
        g_autofree char *loadable = g_build_filename(folders[i], kernel.release, "modules.dep", nullptr);
        if (file_contains(built_in, file) || file_contains(built_in, dashed))
            return MODULE_LOADED;
        if (file_contains(loadable, file) || file_contains(loadable, dashed))
            return MODULE_NOT_LOADED;
    }
    return MODULE_NOT_BUILT;
}

char *host_cpu_flags(void)
{
    /* The kernel describes only as many processors as are read. */
    char text[4096] = "";
    auto_fd fd = open("/proc/cpuinfo", O_RDONLY | O_CLOEXEC);
    if (fd < 0 || read(fd, text, sizeof text - 1) < 0)
        return nullptr;
    const char *line = strstr(text, "\nflags");
    if (!line)
        return nullptr;
    return g_strdup_printf("%.*s ", (int)strcspn(line + 1, "\n"), line + 1);
}

static bool sysctl_is(const char *name, const char *value)
{
    g_autofree char *path = g_strdelimit(path_join("/proc/sys", name), ".", '/');
    g_autofree char *text = nullptr;
    return g_file_get_contents(path, &text, nullptr, nullptr) && g_str_equal(g_strchomp(text), value);
}

char *host_explain_user_namespaces(const char *refusal, char **remedy)
{
    const char *cause = "the kernel or a security policy refuses them";
    if (sysctl_is("user.max_user_namespaces", "0")) {
        cause = "user.max_user_namespaces is 0";
        *remedy = g_strdup("sudo sysctl -w user.max_user_namespaces=15000");
    } else if (sysctl_is("kernel.unprivileged_userns_clone", "0")) {
        cause = "kernel.unprivileged_userns_clone is 0";
        *remedy = g_strdup("sudo sysctl -w kernel.unprivileged_userns_clone=1");
    } else if (sysctl_is("kernel.apparmor_restrict_unprivileged_userns", "1") &&
               host_platform() != PLATFORM_CONTAINER) {
        g_autofree char *profile = helper_path(APPARMOR_PROFILE);
        g_autofree char *quoted = g_shell_quote(profile);
        cause = "AppArmor allows them only to programs with a profile";
        *remedy = g_strdup_printf(
            "sudo install -m644 %s /etc/apparmor.d/berth && sudo apparmor_parser -r /etc/apparmor.d/berth",
            quoted);
    } else if (host_platform() == PLATFORM_CONTAINER) {
        cause = "the container forbids them, or masks /proc";
        *remedy = g_strdup("start the container with --security-opt seccomp=unconfined --security-opt "
                           "apparmor=unconfined --security-opt systempaths=unconfined");
    } else {
        *remedy = g_strdup("run berth outside any chroot or other sandbox, with no mounts over files in "
                           "/proc, on a kernel with CONFIG_USER_NS");
    }
    return g_strdup_printf("user namespaces do not work: %s (%s)", cause, refusal);
}

char *host_boot_id(void)
{
    char *id = nullptr;
    if (!g_file_get_contents("/proc/sys/kernel/random/boot_id", &id, nullptr, nullptr))
        return g_strdup("");
    return g_strchomp(id);
}

guint64 host_memory(void)
{
    return (guint64)sysconf(_SC_PHYS_PAGES) * (guint64)sysconf(_SC_PAGESIZE);
}
