#include "qemu/checks.h"

#include "config.h"
#include "gate/checks.h"
#include "images/architecture.h"
#include "images/guest-image.h"
#include "qemu/kvm-history.h"
#include "util/places.h"
#include "util/tools.h"

static void check_qemu(Gate *gate, Check *check)
{
    check_tool(gate, check, &(Tool){host_architecture->qemu, "qemu", gate->settings->qemu, PACKAGE_QEMU});
    if (!check->path || !gate->thorough)
        return;
    g_autofree char *machines = tool_output((const char *[]){check->path, "-machine", "help", nullptr}, true);
    if (!machines)
        check_set(check, STATUS_FAIL, host_install_remedy(PACKAGE_QEMU), "%s; it cannot be run",
                  check->detail);
    else if (!*machines) /* as on a host too busy to answer in time, where a launch would still use it */
        check_set(check, STATUS_WARN, nullptr, "%s; it did not list its machines", check->detail);
    else if (!strstr(machines, host_architecture->machine))
        check_set(check, STATUS_FAIL, host_install_remedy(PACKAGE_QEMU), "%s; it has no %s machine",
                  check->detail, host_architecture->machine);
}

static void check_virtiofsd(Gate *gate, Check *check)
{
    static const char *const places[] = {
        "/usr/libexec/virtiofsd",       "/usr/lib/virtiofsd",      "/usr/libexec/virtiofsd/virtiofsd",
        "/usr/local/libexec/virtiofsd", "/usr/lib/qemu/virtiofsd", nullptr,
    };
    check_tool(gate, check,
               &(Tool){"virtiofsd", "virtiofsd", gate->settings->virtiofsd, PACKAGE_VIRTIOFSD, places});
    if (!check->path)
        return;
    g_autofree char *help = tool_output((const char *[]){check->path, "--help", nullptr}, true);
    if (!help)
        help = g_strdup("");
    bool is_rust = strstr(help, "--shared-dir") != nullptr;
    check->variant = is_rust ? VIRTIOFSD_RUST : VIRTIOFSD_C;
    if (strstr(help, is_rust ? "--allow-mmap" : "source=")) {
        check_set(check, STATUS_PASS, nullptr, "%s (the %s implementation)", check->detail,
                  is_rust ? "Rust" : "C");
    } else if (is_rust) {
        check->variant = VIRTIOFSD_RUST_WITHOUT_MMAP;
        check_set(
            check, STATUS_WARN, g_strdup("cargo install virtiofsd  # then name it in [tools] virtiofsd"),
            "%s is older than 1.11, so a VM cannot map a share's files for writing, as SQLite's WAL does; "
            "only --backend vm starts one",
            check->path);
    } else {
        help[strcspn(help, "\n")] = '\0';
        check_set(check, STATUS_FAIL, host_install_remedy(PACKAGE_VIRTIOFSD),
                  "%s does not answer --help as a virtiofsd does: '%.200s'", check->path, help);
        check->is_transient = true;
    }
}

static void check_libvirt(Gate *gate, Check *check)
{
    g_autofree char *launcher = helper_path("berth-vmm");
    const char *missing = nullptr;
    if (access(launcher, X_OK) < 0)
        missing = launcher;
    else if (access(LIBVIRT_QEMU_DRIVER, R_OK) < 0)
        missing = LIBVIRT_QEMU_DRIVER;
    if (missing) {
        check_set(check, STATUS_FAIL, host_install_remedy(PACKAGE_LIBVIRT),
                  "libvirt's QEMU driver is not installed: %s is missing", missing);
        return;
    }
    g_autofree char *version = gate->thorough ? tool_version(launcher) : nullptr;
    check_set(check, STATUS_PASS, nullptr, LIBVIRT_QEMU_DRIVER ": %s", version ? version : "found");
}

static void check_image(Gate *gate, Check *check)
{
    g_autofree char *kernel = guest_image_path(GUEST_KERNEL);
    if (kernel) {
        check_set(check, STATUS_PASS, nullptr, "%s", kernel);
        return;
    }
    if (kernel_comes_from_apt()) {
        check_set(check, STATUS_WARN, g_strdup("berth image build"),
                  "the guest is not built yet; the first VM downloads a kernel package for it");
        return;
    }
    g_autofree char *running = running_kernel_path();
    if (running)
        check_set(check, STATUS_WARN, g_strdup("berth image build"),
                  "the guest is not built yet; the first VM makes it from %s", running);
    else
        check_set(check, STATUS_FAIL, g_strdup("berth image build --kernel PATH"),
                  "the guest is not built, this is no Debian or Ubuntu, and the running kernel's file cannot "
                  "be read");
}

static void check_boot(Gate *gate, Check *check)
{
    g_autofree char *failure = kvm_recall_failure(gate);
    if (failure)
        check_set(check, STATUS_FAIL, g_strdup("berth doctor --boot --backend vm"),
                  "a guest failed to start under KVM: %s", failure);
    else
        check_set(check, STATUS_SKIP, nullptr,
                  "%s guest has come up under KVM here; 'berth doctor --boot' tries one",
                  kvm_has_booted() ? "a" : "no");
}

const CheckType qemu_check = {"qemu", 130, check_qemu};
const CheckType libvirt_check = {"libvirt", 140, check_libvirt};
const CheckType virtiofsd_check = {"virtiofsd", 150, check_virtiofsd};
const CheckType image_check = {"image", 160, check_image};
/* The last of all, where `doctor --boot` puts its own result. */
const CheckType boot_check = {"boot", 1000, check_boot};
