/*
 * berth-vmm: the only program that loads libvirt. It starts one domain, confined with it, and ends once the
 * guest runs. bubblewrap's init stays for as long as QEMU does.
 */
#include "launcher/qmp.h"
#include "qemu/machine.h"
#include "util/sockets.h"

#include <libvirt/libvirt.h>
#include <libvirt/virterror.h>
#include <signal.h>
#include <sys/socket.h>

#define LIBVIRT_ROOT VM_FOLDER "/" VM_LIBVIRT_ROOT

/*
 * Without these the driver would need virtlogd, look for cgroups and security modules, and fail where it
 * cannot lift the limit on core files.
 */
static const char driver_settings[] = "stdio_handler = \"file\"\n"
                                      "security_driver = \"none\"\n"
                                      "cgroup_controllers = []\n"
                                      "namespaces = []\n"
                                      "max_core = 0\n";

static void ignore_error(void *unused, virErrorPtr error)
{
}

static gpointer run_event_loop(gpointer unused)
{
    while (virEventRunDefaultImpl() == 0)
        continue;
    return nullptr;
}

/* libvirt chooses the guest's vsock address, and passes it on QEMU's command line. It is 0 without vsock. */
static bool find_vsock_address(int monitor, guint64 *address, GError **error)
{
    static const char key[] = "guest-cid";
    struct ucred qemu;
    socklen_t size = sizeof qemu;
    if (getsockopt(monitor, SOL_SOCKET, SO_PEERCRED, &qemu, &size) < 0)
        return fail_errno(error, "cannot find QEMU's process");
    g_autofree char *path = g_strdup_printf("/proc/%d/cmdline", qemu.pid);
    g_autofree char *arguments = nullptr;
    gsize length;
    if (!g_file_get_contents(path, &arguments, &length, error))
        return false;
    const char *option = memmem(arguments, length, key, strlen(key));
    *address = option ? g_ascii_strtoull(option + strcspn(option, G_CSET_DIGITS), nullptr, 10) : 0;
    return true;
}

static bool resume_guest(int listener, guint64 *vsock_address, GError **error)
{
    auto_fd monitor = accept4(listener, nullptr, nullptr, SOCK_CLOEXEC);
    if (monitor < 0)
        return fail_errno(error, "cannot accept QEMU's monitor");
    if (!qmp_execute(monitor, (const char *[]){"qmp_capabilities", "cont", nullptr}, error))
        return false;
    return find_vsock_address(monitor, vsock_address, error);
}

/*
 * Before libvirt lets a guest run it asks QEMU some 400 questions about the processor, which takes longer
 * than a boot under KVM, and serves only migration. So the guest is started through a monitor of its own.
 */
static gpointer start_guest(gpointer listener)
{
    g_autoptr(GError) error = nullptr;
    guint64 vsock_address = 0;
    if (resume_guest(GPOINTER_TO_INT(listener), &vsock_address, &error)) {
        fprintf(stderr, VM_STARTED_PREFIX "%" G_GUINT64_FORMAT "\n", vsock_address);
        _exit(EXIT_SUCCESS);
    }
    /* QEMU has exited, and libvirt is about to say why. */
    if (g_error_matches(error, BERTH_ERROR, BERTH_ERROR_BROKEN))
        return nullptr;
    fprintf(stderr, VM_FAILED_PREFIX "%s\n", error->message);
    _exit(EXIT_FAILURE);
}

static int print_version(void)
{
    unsigned long version = 0;
    if (virGetVersion(&version, nullptr, nullptr) < 0)
        return EXIT_FAILURE;
    printf("libvirt %lu.%lu.%lu\n", version / 1000000, version / 1000 % 1000, version % 1000);
    return EXIT_SUCCESS;
}

static bool set_up_libvirt(GError **error)
{
    if (g_mkdir_with_parents(LIBVIRT_ROOT "/etc", 0700) < 0)
        return fail_errno(error, "cannot make libvirt's folder");
    if (!g_file_set_contents(LIBVIRT_ROOT "/etc/qemu.conf", driver_settings, -1, error))
        return false;
    /* Its warnings are about how it is used here, and its errors are fetched. */
    g_setenv("LIBVIRT_LOG_OUTPUTS", "4:file:/dev/null", true);
    if (virInitialize() < 0)
        return fail(error, BERTH_ERROR_FAILED, "%s", virGetLastErrorMessage());
    virSetErrorFunc(nullptr, ignore_error);
    if (virEventRegisterDefaultImpl() < 0)
        return fail(error, BERTH_ERROR_FAILED, "%s", virGetLastErrorMessage());
    g_thread_unref(g_thread_new("libvirt events", run_event_loop, nullptr));
    return true;
}

static int listen_for_monitor(void)
{
    auto_fd folder = open(VM_FOLDER, O_PATH | O_CLOEXEC);
    if (folder < 0)
        return -1;
    return listen_in_folder(folder, VM_MONITOR_SOCKET);
}

/* Returns only if it fails: start_guest() ends the process. */
static bool launch(GError **error)
{
    g_autofree char *xml = nullptr;
    if (!g_file_get_contents(VM_FOLDER "/" VM_DOMAIN_FILE, &xml, nullptr, error))
        return false;
    if (!set_up_libvirt(error))
        return false;
    int listener = listen_for_monitor();
    if (listener < 0)
        return fail_errno(error, "cannot make the monitor's socket");
    GThread *starter = g_thread_new("early start", start_guest, GINT_TO_POINTER(listener));
    virConnectPtr connection = virConnectOpen("qemu:///embed?root=" LIBVIRT_ROOT);
    if (!connection || !virDomainCreateXML(connection, xml, VIR_DOMAIN_NONE))
        return fail(error, BERTH_ERROR_FAILED, "%s", virGetLastErrorMessage());
    g_thread_join(starter);
    return fail(error, BERTH_ERROR_FAILED, "QEMU has closed its monitor");
}

int main(int argc, char **argv)
{
    if (argc > 1)
        return print_version();
    signal(SIGPIPE, SIG_IGN);
    g_autoptr(GError) error = nullptr;
    if (!launch(&error))
        fprintf(stderr, "%s\n", error->message);
    /* Not exit(), whose handlers would run beside libvirt's threads. */
    _exit(EXIT_FAILURE);
}
