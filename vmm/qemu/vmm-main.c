/* berth-vmm: the only program that loads libvirt. It runs one domain, confined with it, and ends when that
 * does. */
#include "qemu/machine.h"

#include <libvirt/libvirt.h>
#include <libvirt/virterror.h>
#include <poll.h>
#include <sys/pidfd.h>

#define LIBVIRT_ROOT VM_FOLDER "/" VM_LIBVIRT_ROOT

/* Without these the driver would need virtlogd, and would look for cgroups and security modules. */
static const char driver_settings[] = "stdio_handler = \"file\"\n"
                                      "security_driver = \"none\"\n"
                                      "cgroup_controllers = []\n"
                                      "namespaces = []\n";

static void ignore_error(void *unused, virErrorPtr error)
{
}

static gpointer run_event_loop(gpointer unused)
{
    while (virEventRunDefaultImpl() == 0)
        continue;
    return NULL;
}

static guint64 vsock_address(virDomainPtr domain)
{
    g_autofree char *xml = virDomainGetXMLDesc(domain, 0);
    const char *cid = xml ? strstr(xml, "<cid ") : NULL;
    const char *address = cid ? strstr(cid, "address='") : NULL;
    return address ? g_ascii_strtoull(address + strlen("address='"), NULL, 10) : 0;
}

/* libvirt's own event for this can come more than a second late. */
static void wait_for_qemu(void)
{
    struct pollfd qemu = {pidfd_open((pid_t)read_counter(LIBVIRT_ROOT "/run/qemu/berth.pid", ""), 0), POLLIN,
                          0};
    if (qemu.fd >= 0)
        TEMP_FAILURE_RETRY(poll(&qemu, 1, -1));
}

static void print_end_of_log(void)
{
    g_autofree char *log = NULL;
    /* After the command line, which libvirt ends with this option. */
    const char *options = g_file_get_contents(LIBVIRT_ROOT "/log/qemu/berth.log", &log, NULL, NULL)
                              ? strstr(log, "-msg timestamp=on\n")
                              : NULL;
    if (options)
        fputs(strchr(options, '\n'), stderr);
}

static int print_version(void)
{
    unsigned long version = 0;
    virGetVersion(&version, NULL, NULL);
    printf("libvirt %lu.%lu.%lu\n", version / 1000000, version / 1000 % 1000, version % 1000);
    return EXIT_SUCCESS;
}

int main(int argc, char **argv)
{
    if (argc > 1)
        return print_version();
    g_autoptr(GError) error = NULL;
    g_autofree char *xml = NULL;
    g_mkdir_with_parents(LIBVIRT_ROOT "/etc", 0700);
    if (!g_file_get_contents(VM_FOLDER "/" VM_DOMAIN_FILE, &xml, NULL, &error) ||
        !g_file_set_contents(LIBVIRT_ROOT "/etc/qemu.conf", driver_settings, -1, &error)) {
        fprintf(stderr, "%s\n", error->message);
        return EXIT_FAILURE;
    }
    /* Its warnings are about how it is used here, and its errors are fetched. */
    g_setenv("LIBVIRT_LOG_OUTPUTS", "4:file:/dev/null", TRUE);
    virInitialize();
    virSetErrorFunc(NULL, ignore_error);
    virEventRegisterDefaultImpl();
    g_thread_unref(g_thread_new("libvirt events", run_event_loop, NULL));
    virConnectPtr connection = virConnectOpen("qemu:///embed?root=" LIBVIRT_ROOT);
    virDomainPtr domain = connection ? virDomainCreateXML(connection, xml, VIR_DOMAIN_NONE) : NULL;
    if (!domain) {
        fprintf(stderr, "%s\n", virGetLastErrorMessage());
        _exit(EXIT_FAILURE);
    }
    fprintf(stderr, VM_STARTED_PREFIX "%" G_GUINT64_FORMAT "\n", vsock_address(domain));
    wait_for_qemu();
    print_end_of_log();
    _exit(EXIT_SUCCESS);
}
