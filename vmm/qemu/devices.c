/*
 * The checks of the processor, /dev/kvm and /dev/vhost-vsock. When a device does not open, they work out why,
 * since the remedy differs: a group, a new login, a module, or an option of the container.
 */
#include "qemu/checks.h"

#include "gate/host.h"

#include <grp.h>
#include <linux/kvm.h>
#include <sys/ioctl.h>

#define KVM_DEVICE "/dev/kvm"
#define VSOCK_DEVICE "/dev/vhost-vsock"

static const char *nesting_remedy(void)
{
    switch (host_platform()) {
    case PLATFORM_WSL2:
        return "set nestedVirtualization=true under [wsl2] in .wslconfig, then: wsl --shutdown";
    case PLATFORM_CHROMEOS:
        return "use a ChromeOS device that offers nested virtualization";
    default:
        return "turn on nested virtualization in the hypervisor that runs this machine";
    }
}

static void check_cpu(Gate *gate, Check *check)
{
    g_autofree char *flags = host_cpu_flags();
    if (!flags) {
        check_set(check, STATUS_SKIP, nullptr, "/proc/cpuinfo lists no flags on this architecture");
    } else if (strstr(flags, " vmx ") || strstr(flags, " svm ")) {
        check_set(check, STATUS_PASS, nullptr, "/proc/cpuinfo lists %s",
                  strstr(flags, " vmx ") ? "vmx" : "svm");
    } else if (!strstr(flags, " hypervisor ")) {
        check_set(check, STATUS_FAIL, g_strdup("turn on Intel VT-x or AMD SVM in the firmware's setup"),
                  "virtualization is off in the firmware, or the processor has none: /proc/cpuinfo lists "
                  "neither vmx nor svm");
    } else {
        check_set(check, STATUS_FAIL, g_strdup(nesting_remedy()),
                  "this is a virtual machine without nested virtualization: /proc/cpuinfo lists neither vmx "
                  "nor svm");
    }
}

static bool is_listed_in(const struct group *group)
{
    return group && g_strv_contains((const char *const *)group->gr_mem, g_get_user_name());
}

static void explain_denial(Check *check, CheckStatus status, const char *device, const char *seen)
{
    struct stat node;
    if (stat(device, &node) < 0) {
        check_set(check, status, nullptr, "%s", seen);
        return;
    }
    const struct group *group = getgrgid(node.st_gid);
    g_autofree char *name = group ? g_strdup(group->gr_name) : g_strdup_printf("%u", node.st_gid);
    bool group_may = (node.st_mode & 0060) == 0060 && node.st_gid != 0;
    bool in_effect = group_member(node.st_gid);
    g_autofree char *evidence =
        g_strdup_printf("%s; it has mode %04o and group %s", seen, node.st_mode & 07777, name);
    if (group_may && !in_effect && is_listed_in(group))
        check_set(check, status, g_strdup("log out and in again"),
                  "%s, which you were added to but have not logged in again since", evidence);
    else if (host_platform() == PLATFORM_CONTAINER)
        check_set(check, status,
                  g_strdup_printf("start the container with --device %s --group-add %u", device, node.st_gid),
                  "%s", evidence);
    else if (group_may && !in_effect)
        check_set(check, status, host_group_remedy(name), "%s, which you are not in", evidence);
    else
        check_set(check, status, g_strdup_printf("sudo setfacl -m u:%s:rw %s", g_get_user_name(), device),
                  "%s", evidence);
}

static void explain_absence(Check *check, CheckStatus status, const char *device, const char *module,
                            const char *seen)
{
    if (host_platform() == PLATFORM_CONTAINER) {
        check_set(check, status, g_strdup_printf("start the container with --device %s", device),
                  "%s; the container was not given it", seen);
        return;
    }
    switch (host_module_state(module)) {
    case MODULE_NOT_BUILT:
        check_set(check, status, nullptr, "%s; this kernel was not built with %s", seen, module);
        break;
    case MODULE_NOT_LOADED:
        check_set(check, status, g_strdup_printf("sudo modprobe %s", module),
                  "%s; the module %s is not loaded", seen, module);
        break;
    default:
        check_set(check, status, g_strdup_printf("sudo dmesg | grep -i %s", device + strlen("/dev/")),
                  "%s, although %s is in the kernel", seen, module);
    }
}

/* Opening is the test, because permissions alone do not show ACLs or a container's device list. */
static int open_device(Check *check, CheckStatus failure, const char *device, const char *module)
{
    int fd = open(device, O_RDWR | O_CLOEXEC);
    int cause = errno;
    if (fd >= 0)
        return fd;
    g_autofree char *seen =
        g_strdup_printf("cannot open %s: %s (%s)", device, strerrordesc_np(cause), strerrorname_np(cause));
    if (cause == EACCES || cause == EPERM) {
        explain_denial(check, failure, device, seen);
    } else if (cause == ENOENT || cause == ENODEV || cause == ENXIO) {
        explain_absence(check, failure, device, module, seen);
    } else {
        check_set(check, failure, g_strdup("try again"), "%s", seen);
        check->is_transient = true;
    }
    return -1;
}

static const char *kvm_module(void)
{
    g_autofree char *flags = host_cpu_flags();
    if (!flags)
        return "kvm";
    return strstr(flags, " svm ") ? "kvm_amd" : "kvm_intel";
}

static void check_kvm(Gate *gate, Check *check)
{
    bool cpu_refuses = gate_check(gate, &cpu_check)->status == STATUS_FAIL;
    auto_fd fd = open_device(check, STATUS_FAIL, KVM_DEVICE, kvm_module());
    if (fd < 0) {
        if (cpu_refuses)
            g_clear_pointer(&check->remedy, g_free); /* none would help */
        return;
    }
    if (ioctl(fd, KVM_GET_API_VERSION, 0) != KVM_API_VERSION)
        check_set(check, STATUS_FAIL, nullptr, KVM_DEVICE " opens, but does not answer as KVM does");
    else if (cpu_refuses)
        check_set(check, STATUS_WARN, nullptr,
                  KVM_DEVICE " opens, but without the processor's support it cannot run the guest");
    else
        check_set(check, STATUS_PASS, nullptr, KVM_DEVICE " opens, API version %d", KVM_API_VERSION);
}

/* Never a failure: a VM does as well with virtio-serial. */
static void check_vsock(Gate *gate, Check *check)
{
    if (gate->policy && !gate->policy->allow_vsock) {
        check_set(check, STATUS_SKIP, nullptr,
                  "policy forbids vsock (allow-vsock in " POLICY_FILE "); a VM uses virtio-serial");
        return;
    }
    auto_fd fd = open_device(check, STATUS_WARN, VSOCK_DEVICE, "vhost_vsock");
    if (fd >= 0)
        check_set(check, STATUS_PASS, nullptr, VSOCK_DEVICE " opens");
    else
        check_set(check, STATUS_WARN, g_steal_pointer(&check->remedy), "%s; a VM uses virtio-serial instead",
                  check->detail);
}

const CheckType cpu_check = {"cpu-virtualization", 100, check_cpu};
const CheckType kvm_check = {"kvm", 110, check_kvm};
const CheckType vsock_check = {"vhost-vsock", 120, check_vsock};

bool vsock_is_usable(Gate *gate)
{
    return gate_check(gate, &vsock_check)->status == STATUS_PASS;
}
