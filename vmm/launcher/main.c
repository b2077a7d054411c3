/*
 * berth-vmm: the only program that loads libvirt. It starts one domain, confined with it, and ends once the
 * guest runs. bubblewrap's init stays for as long as QEMU does.
 */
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

static guint64 vsock_address(int monitor)
{
    struct ucred qemu = {0};
    socklen_t size = sizeof qemu;
    getsockopt(monitor, SOL_SOCKET, SO_PEERCRED, &qemu, &size);
    g_autofree char *path = g_strdup_printf("/proc/%d/cmdline", qemu.pid);
    g_autofree char *arguments = nullptr;
    gsize length = 0;
    const char *option = g_file_get_contents(path, &arguments, &length, nullptr)
                             ? memmem(arguments, length, "guest-cid", strlen("guest-cid"))
                             : nullptr;
    return option ? g_ascii_strtoull(option + strcspn(option, G_CSET_DIGITS), nullptr, 10) : 0;
}

/*
 * Before libvirt lets a guest run it asks QEMU some 400 questions about the processor, which takes longer
 * than a boot under KVM, and serves only migration. So the guest is started through a monitor of its own.
 */
static gpointer start_guest(gpointer listener)
{
    static const char commands[] =
        "{\"execute\":\"qmp_capabilities\"}{\"execute\":\"cont\",\"id\":\"running\"}";
    FILE *monitor = fdopen(accept4(GPOINTER_TO_INT(listener), nullptr, nullptr, SOCK_CLOEXEC), "r");
    char line[1024] = "";
    if (!monitor || !write_all(fileno(monitor), commands, strlen(commands)))
        return nullptr;
    while (!strstr(line, "\"running\"") && fgets(line, sizeof line, monitor))
        continue;
    if (strstr(line, "\"running\"")) {
        fprintf(stderr, VM_STARTED_PREFIX "%" G_GUINT64_FORMAT "\n", vsock_address(fileno(monitor)));
        _exit(EXIT_SUCCESS);
    }
    fclose(monitor);
    return nullptr;
}

static int print_version(void)
{
    unsigned long version = 0;
    virGetVersion(&version, nullptr, nullptr);
    printf("libvirt %lu.%lu.%lu\n", version / 1000000, version / 1000 % 1000, version % 1000);
    return EXIT_SUCCESS;
}

int main(int argc, char **argv)
{
    if (argc > 1)
        return print_version();
    g_autoptr(GError) error = nullptr;
    g_autofree char *xml = nullptr;
    g_mkdir_with_parents(LIBVIRT_ROOT "/etc", 0700);
    if (!g_file_get_contents(VM_FOLDER "/" VM_DOMAIN_FILE, &xml, nullptr, &error) ||
        !g_file_set_contents(LIBVIRT_ROOT "/etc/qemu.conf", driver_settings, -1, &error)) {
        fprintf(stderr, "%s\n", error->message);
        return EXIT_FAILURE;
    }
    /* Its warnings are about how it is used here, and its errors are fetched. */
    g_setenv("LIBVIRT_LOG_OUTPUTS", "4:file:/dev/null", true);
    virInitialize();
    virSetErrorFunc(nullptr, ignore_error);
    virEventRegisterDefaultImpl();
    g_thread_unref(g_thread_new("libvirt events", run_event_loop, nullptr));
    auto_fd folder = open(VM_FOLDER, O_PATH | O_CLOEXEC);
    signal(SIGPIPE, SIG_IGN);
    GThread *starter = g_thread_new("early start", start_guest,
                                    GINT_TO_POINTER(listen_in_folder(folder, VM_MONITOR_SOCKET)));
    virConnectPtr connection = virConnectOpen("qemu:///embed?root=" LIBVIRT_ROOT);
    if (connection && virDomainCreateXML(connection, xml, VIR_DOMAIN_NONE))
        g_thread_join(starter);
    else
        fprintf(stderr, "%s\n", virGetLastErrorMessage());
    _exit(EXIT_FAILURE);
}
