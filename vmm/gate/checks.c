/* The checks of policy, tools and kernel features. They return data, print nothing and change nothing. */
#include "gate/gate.h"

#include "config.h"
#include "gate/cgroup.h"
#include "gate/host.h"
#include "images/architecture.h"
#include "images/guest-image.h"
#include "seccomp/filters.h"
#include "util/places.h"
#include "util/tools.h"
#include "util/values.h"

#include <linux/landlock.h>

const char *const check_names[N_CHECKS] = {
    "policy", "cpu-virtualization", "kvm",        "vhost-vsock", "qemu",    "libvirt", "virtiofsd",
    "image",  "user-namespaces",    "bubblewrap", "seccomp",     "cgroups", "boot",
};
const char *const status_names[] = {"", "pass", "warn", "fail", "skip"};

void check_set(Check *check, CheckStatus status, char *remedy, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    char *detail = g_strdup_vprintf(format, args);
    va_end(args);
    g_free(check->detail);
    g_free(check->remedy);
    *check = (Check){.status = status, .detail = detail};
    check->remedy = remedy;
}

static void check_policy(Gate *gate, Check *check)
{
    const Policy *policy = gate->policy;
    if (!policy) {
        check_set(check, STATUS_FAIL, g_strdup("sudoedit " POLICY_FILE), "%s", gate->policy_fault->message);
        return;
    }
    g_autofree char *size = format_size(policy->max_memory);
    g_autoptr(GString) rules = g_string_new(nullptr);
    g_string_append(rules, policy->allow_vm ? "" : ", forbids VMs (allow-vm)");
    g_string_append(rules,
                    policy->allow_namespace ? "" : ", forbids the namespace sandbox (allow-namespace)");
    g_string_append(rules, policy->allow_emulation ? "" : ", forbids emulation (allow-emulation)");
    g_string_append(rules, policy->allow_vsock ? "" : ", forbids vsock (allow-vsock)");
    g_string_append(rules,
                    policy->allow_unsandboxed ? "" : ", forbids unsandboxed commands (allow-unsandboxed)");
    if (policy->max_memory)
        g_string_append_printf(rules, ", caps memory at %s (max-memory)", size);
    if (policy->max_cpus)
        g_string_append_printf(rules, ", caps CPUs at %u (max-cpus)", policy->max_cpus);
    FOR_EACH (const char, folder, policy->forbidden_folders)
        g_string_append_printf(rules, ", forbids %s (forbidden-folders)", folder);
    bool allows_both = policy->allow_vm && policy->allow_namespace;
    CheckStatus status = allows_both                                   ? STATUS_PASS
                         : policy->allow_vm || policy->allow_namespace ? STATUS_WARN
                                                                       : STATUS_FAIL;
    check_set(check, status, allows_both ? nullptr : g_strdup("ask this host's admin"), POLICY_FILE "%s",
              rules->len        ? rules->str + 1
              : policy->present ? " restricts nothing"
                                : " does not exist");
}

static char *first_line(char *text)
{
    if (text)
        text[strcspn(text, "\n")] = '\0';
    return text;
}

typedef struct {
    const char *name, *setting;
    Package package;
    const char *const *places;
} Tool;

/* Returns the tool's path, or NULL when the check has failed. */
static char *check_tool(const Gate *gate, Check *check, const Tool *tool, const char *configured)
{
    g_autoptr(GString) tried = g_string_new(nullptr);
    if (configured && access(configured, X_OK) < 0) {
        check_set(
            check, STATUS_FAIL,
            g_strdup_printf("mend or remove [tools] %s in %s/berth.conf", tool->setting, settings_folder()),
            "cannot run %s, which the settings name: %s", configured, strerrordesc_np(errno));
        check->passing = true;
        return nullptr;
    }
    g_autofree char *found = configured ? g_strdup(configured) : find_tool(tool->name, tool->places, tried);
    char *path = found ? path_resolve(found) : nullptr;
    g_autofree char *version =
        path && gate->thorough ? first_line(tool_output((const char *[]){path, "--version", nullptr}, true))
                               : nullptr;
    if (path)
        check_set(check, STATUS_PASS, nullptr, "%s%s%s", path, version ? ": " : "", version ? version : "");
    else
        check_set(check, STATUS_FAIL, host_install_remedy(tool->package), "%s is not installed: looked in %s",
                  tool->name, tried->str);
    return path;
}

static void check_bubblewrap(Gate *gate, Check *check)
{
    gate->bwrap = check_tool(gate, check, &(Tool){"bwrap", "bwrap", PACKAGE_BUBBLEWRAP, nullptr},
                             gate->settings->bwrap);
}

static void check_qemu(Gate *gate, Check *check)
{
    gate->qemu = check_tool(gate, check, &(Tool){host_architecture->qemu, "qemu", PACKAGE_QEMU, nullptr},
                            gate->settings->qemu);
    g_autofree char *machines =
        gate->qemu && gate->thorough
            ? tool_output((const char *[]){gate->qemu, "-machine", "help", nullptr}, true)
            : nullptr;
    if (machines && !strstr(machines, "microvm"))
        check_set(check, STATUS_FAIL, host_install_remedy(PACKAGE_QEMU), "%s; it has no microvm machine",
                  check->detail);
}

static void check_virtiofsd(Gate *gate, Check *check)
{
    static const char *const places[] = {
        "/usr/libexec/virtiofsd",       "/usr/lib/virtiofsd",      "/usr/libexec/virtiofsd/virtiofsd",
        "/usr/local/libexec/virtiofsd", "/usr/lib/qemu/virtiofsd", nullptr,
    };
    gate->virtiofsd = check_tool(gate, check, &(Tool){"virtiofsd", "virtiofsd", PACKAGE_VIRTIOFSD, places},
                                 gate->settings->virtiofsd);
    if (!gate->virtiofsd)
        return;
    g_autofree char *help = tool_output((const char *[]){gate->virtiofsd, "--help", nullptr}, true);
    gate->rust_virtiofsd = help && strstr(help, "--shared-dir");
    if (help && strstr(help, gate->rust_virtiofsd ? "--allow-mmap" : "source=")) {
        check_set(check, STATUS_PASS, nullptr, "%s (the %s implementation)", check->detail,
                  gate->rust_virtiofsd ? "Rust" : "C");
    } else if (gate->rust_virtiofsd) {
        check_set(check, STATUS_FAIL, host_install_remedy(PACKAGE_VIRTIOFSD),
                  "%s is too old to keep shares coherent: it has no --allow-mmap", gate->virtiofsd);
    } else {
        check_set(check, STATUS_FAIL, host_install_remedy(PACKAGE_VIRTIOFSD),
                  "%s does not answer --help as a virtiofsd does: '%.200s'", gate->virtiofsd,
                  help ? first_line(help) : "");
        check->passing = true;
    }
}

static void check_libvirt(Gate *gate, Check *check)
{
    g_autofree char *controller = helper_path("berth-vmm");
    const char *missing = access(controller, X_OK) < 0            ? controller
                          : access(LIBVIRT_QEMU_DRIVER, R_OK) < 0 ? LIBVIRT_QEMU_DRIVER
                                                                  : nullptr;
    g_autofree char *version =
        !missing && gate->thorough
            ? first_line(tool_output((const char *[]){controller, "--version", nullptr}, true))
            : nullptr;
    if (missing)
        check_set(check, STATUS_FAIL, host_install_remedy(PACKAGE_LIBVIRT),
                  "libvirt's QEMU driver is not installed: %s is missing", missing);
    else
        check_set(check, STATUS_PASS, nullptr, LIBVIRT_QEMU_DRIVER ": %s", version ? version : "found");
}

static void check_image(Gate *gate, Check *check)
{
    g_autofree char *kernel = guest_image_path(GUEST_KERNEL);
    g_autofree char *apt = kernel ? nullptr : find_tool("apt-get", nullptr, nullptr);
    g_autofree char *running = kernel || apt ? nullptr : running_kernel_path();
    if (kernel)
        check_set(check, STATUS_PASS, nullptr, "%s", kernel);
    else if (apt)
        check_set(check, STATUS_WARN, g_strdup("berth image build"),
                  "the guest is not built yet; the first VM downloads a kernel package for it");
    else if (running)
        check_set(check, STATUS_WARN, g_strdup("berth image build"),
                  "the guest is not built yet; the first VM makes it from %s", running);
    else
        check_set(
            check, STATUS_FAIL, g_strdup("berth image build --kernel PATH"),
            "the guest is not built, there is no apt-get, and the running kernel's file cannot be read");
}

static void check_seccomp(Gate *gate, Check *check)
{
    guint32 action = SECCOMP_RET_USER_NOTIF;
    long landlock = syscall(SYS_landlock_create_ruleset, nullptr, 0, LANDLOCK_CREATE_RULESET_VERSION);
    if (syscall(SYS_seccomp, SECCOMP_GET_ACTION_AVAIL, 0, &action) < 0)
        check_set(check, STATUS_FAIL, g_strdup("boot a kernel with CONFIG_SECCOMP_FILTER"),
                  "seccomp filters do not work: %s", strerrordesc_np(errno));
    else
        check_set(check, STATUS_PASS, nullptr,
                  "filters work; Landlock ABI %ld %s sockets in shares from the namespace sandbox",
                  MAX(landlock, 0), landlock >= LANDLOCK_ABI_WITH_SOCKETS ? "keeps" : "is too old to keep");
}

static void check_cgroups(Gate *gate, Check *check)
{
    g_autoptr(GError) error = nullptr;
    g_autofree char *parent = cgroup_find_parent(&(Limits){1, 1, 1}, &error);
    if (parent)
        check_set(check, STATUS_PASS, nullptr, "%s is delegated, with memory, cpu and pids", parent);
    else
        check_set(check, STATUS_WARN, g_strdup(CGROUP_REMEDY),
                  "%s, so not every limit works in the namespace sandbox", error->message);
}

static void check_boot(Gate *gate, Check *check)
{
    g_autofree char *failure = recall_kvm_failure(gate);
    if (failure)
        check_set(check, STATUS_FAIL, g_strdup("berth doctor --boot --backend vm"),
                  "a guest failed to start under KVM: %s", failure);
    else
        check_set(check, STATUS_SKIP, nullptr,
                  "%s guest has come up under KVM here; 'berth doctor --boot' tries one",
                  kvm_has_booted() ? "a" : "no");
}

/* Only starting a sandbox tests these, and whoever starts one records the result. */
static void check_user_namespaces(Gate *gate, Check *check)
{
    check_set(check, STATUS_SKIP, nullptr, "not tried");
}

const Check *gate_check(Gate *gate, CheckId id)
{
    static void (*const functions[N_CHECKS])(Gate *, Check *) = {
        check_policy,  check_cpu,       check_kvm,   check_vsock,           check_qemu,
        check_libvirt, check_virtiofsd, check_image, check_user_namespaces, check_bubblewrap,
        check_seccomp, check_cgroups,   check_boot,
    };
    if (gate->checks[id].status == STATUS_UNKNOWN)
        functions[id](gate, &gate->checks[id]);
    return &gate->checks[id];
}
