#include "qemu/machine.h"

#include "backend/bwrap-args.h"
#include "view/layout.h"

#define VM_KERNEL "/run/guest/kernel"
#define VM_INITRAMFS "/run/guest/initramfs"
#define VM_LAUNCHER "/run/guest/berth-vmm"
/* QEMU's APIC counts at 1 GHz, and Linux divides that by 16. In ticks per nanosecond, times 2^32. */
static constexpr guint APIC_TIMER_RATE = 1U << 28;

/*
 * QEMU 7.2's emulator leaves out memory barriers and atomic operations when the machine can only ever have
 * one processor (CF_PARALLEL is set from smp.max_cpus). But virtiofsd reads the same queues from another of
 * the host's processors, so a notification gets lost, and the share hangs for good. An empty second socket
 * makes QEMU keep the barriers.
 */
static bool needs_empty_socket(const Machine *machine)
{
    return machine->accel == ACCEL_TCG && machine->cpus == 1;
}

static char *kernel_command_line(const Machine *machine)
{
    GString *line = g_string_new(machine->architecture->parameters);
    /* A panic ends QEMU at once. The rest skips self-tests and waits, and tables that grow with the memory.
     */
    g_string_append(line, " quiet panic=-1 cryptomgr.notests audit=0 nowatchdog rcupdate.rcu_expedited=1 "
                          "page_reporting.page_reporting_order=4 "
                          "swiotlb=noforce dhash_entries=65536 ihash_entries=32768 thash_entries=2048");
    /* Parts of the kernel that no command may use, and that take memory and time to start. */
    g_string_append(line, " initcall_blacklist=tracer_init_tracefs,trace_eval_init,init_blk_tracer,"
                          "init_kprobe_trace,init_uprobe_trace,slab_sysfs_init,crypto_kdf108_init");
    /* Free pages on a processor's own list are not reported to the host. */
    g_string_append(line, " sysctl.vm.percpu_pagelist_high_fraction=2000");
    /* An emulated processor has nothing to mitigate, and calibration against an emulated timer can hang. */
    if (machine->accel == ACCEL_TCG)
        g_string_append(line, " mitigations=off");
    if (machine->accel == ACCEL_TCG && machine->architecture->has_tsc) {
        g_string_append_printf(line, " tsc_early_khz=%u tsc=reliable lpj=%u", machine->tsc_khz,
                               machine->tsc_khz * 4);
        if (machine->checks_timer)
            g_string_append_printf(line, " berth_timer_rate=%u", APIC_TIMER_RATE);
    }
    /* Or the kernel would prepare for the empty socket, and programs would count it as a processor. */
    if (needs_empty_socket(machine))
        g_string_append(line, " nr_cpus=1");
    if (machine->vsock_port)
        g_string_append_printf(line, " berth_vsock_port=%u", machine->vsock_port);
    return g_string_free(line, false);
}

static void append_file_system(GString *xml, const char *tag)
{
    g_string_append_printf(xml,
                           "    <filesystem type='mount'>\n"
                           "      <driver type='virtiofs' queue='1024'/>\n"
                           "      <source socket='" VM_FOLDER "/%s'/>\n"
                           "      <target dir='%s'/>\n"
                           "      <address type='virtio-mmio'/>\n"
                           "    </filesystem>\n",
                           tag, tag);
}

static const char vsock_device[] = "    <vsock model='virtio'>\n"
                                   "      <cid auto='yes'/>\n"
                                   "      <address type='virtio-mmio'/>\n"
                                   "    </vsock>\n";

static const char serial_device[] =
    "    <controller type='virtio-serial' ports='2'>\n"
    "      <address type='virtio-mmio'/>\n"
    "    </controller>\n"
    "    <channel type='unix'>\n"
    "      <source mode='connect' path='" VM_FOLDER "/" VM_AGENT_SOCKET "'/>\n"
    "      <target type='virtio' name='berth.agent'/>\n"
    "    </channel>\n";

char *machine_domain_xml(const Machine *machine)
{
    bool kvm = machine->accel == ACCEL_KVM;
    g_autofree char *command_line = kernel_command_line(machine);
    g_autofree char *qemu = g_markup_escape_text(machine->qemu, -1);
    GString *xml = g_string_new(nullptr);
    g_string_append_printf(xml,
                           "<domain type='%s' xmlns:qemu='http://libvirt.org/schemas/domain/qemu/1.0'>\n"
                           "  <name>berth</name>\n"
                           "  <memory unit='MiB'>%" G_GUINT64_FORMAT "</memory>\n"
                           "  <memoryBacking><source type='memfd'/><access mode='shared'/></memoryBacking>\n"
                           "  <vcpu current='%u'>%u</vcpu>\n"
                           "  <cpu mode='%s' check='none'/>\n"
                           "  <os>\n"
                           "    <type arch='%s' machine='%s'>hvm</type>\n"
                           "    <kernel>" VM_KERNEL "</kernel>\n"
                           "    <initrd>" VM_INITRAMFS "</initrd>\n"
                           "    <cmdline>%s</cmdline>\n"
                           "  </os>\n"
                           "  <features>%s</features>\n"
                           "  <devices>\n"
                           "    <emulator>%s</emulator>\n"
                           "    <controller type='usb' model='none'/>\n"
                           "    <serial type='unix'>\n"
                           "      <source mode='connect' path='" VM_FOLDER "/" VM_CONSOLE_SOCKET "'/>\n"
                           "    </serial>\n"
                           "    <memballoon model='virtio' freePageReporting='on'>\n"
                           "      <address type='virtio-mmio'/>\n"
                           "    </memballoon>\n",
                           kvm ? "kvm" : "qemu", machine->memory >> 20, machine->cpus,
                           needs_empty_socket(machine) ? 2 : machine->cpus,
                           kvm ? "host-passthrough" : "maximum", machine->architecture->name,
                           machine->architecture->machine, command_line, machine->architecture->features,
                           qemu);
    append_file_system(xml, VIEW_SYSTEM);
    append_file_system(xml, VIEW_EXPORT);
    g_string_append(xml, machine->vsock_port ? vsock_device : serial_device);
    /*
     * vhost-user-fs needs the modern virtio-mmio. QEMU must exit by itself when the guest stops, because
     * libvirt has gone by then. The monitor is for berth-vmm.
     */
    g_string_append(xml, "  </devices>\n"
                         "  <qemu:commandline>\n"
                         "    <qemu:arg value='-global'/>\n"
                         "    <qemu:arg value='virtio-mmio.force-legacy=false'/>\n"
                         "    <qemu:arg value='-action'/>\n"
                         "    <qemu:arg value='reboot=shutdown,shutdown=poweroff'/>\n"
                         "    <qemu:arg value='-qmp'/>\n"
                         "    <qemu:arg value='unix:" VM_FOLDER "/" VM_MONITOR_SOCKET "'/>\n");
    if (machine->architecture->firmware)
        g_string_append_printf(xml,
                               "    <qemu:arg value='-bios'/>\n"
                               "    <qemu:arg value='%s'/>\n",
                               machine->architecture->firmware);
    g_string_append(xml, "  </qemu:commandline>\n"
                         "</domain>\n");
    return g_string_free(xml, false);
}

void machine_launcher_args(const Machine *machine, GPtrArray *argv)
{
    bwrap_args_for_tool(argv, machine->bwrap, machine->qemu, machine->software);
    if (!bwrap_tool_sees(machine->qemu, machine->software)) {
        g_autofree char *firmware = g_canonicalize_filename("../../share/qemu", machine->qemu);
        strings_add(argv, "--ro-bind-try", firmware, firmware, nullptr);
    }
    if (machine->accel == ACCEL_KVM)
        strings_add(argv, "--dev-bind", "/dev/kvm", "/dev/kvm", nullptr);
    if (machine->vsock_port)
        strings_add(argv, "--dev-bind", "/dev/vhost-vsock", "/dev/vhost-vsock", nullptr);
    /* Never uid 0, which libvirt would take as permission to manage the host. */
    strings_add(argv, "--uid", "65534", "--gid", "65534", "--cap-drop", "ALL", "--ro-bind",
                HELPER_VM "/passwd", "/etc/passwd", "--ro-bind", "/sys/devices/system", "/sys/devices/system",
                "--bind", HELPER_VM, VM_FOLDER, "--ro-bind", machine->kernel, VM_KERNEL, "--ro-bind",
                machine->initramfs, VM_INITRAMFS, "--ro-bind", machine->launcher, VM_LAUNCHER, VM_LAUNCHER,
                nullptr);
}

/* As root it sets its capabilities itself, and exits if it lacks any that it has not been told to do without.
 */
static void add_rust_virtiofsd(const Machine *machine, bool cached, GPtrArray *argv)
{
    strings_add(argv, "--cap-drop", "ALL", "--cap-add", "CAP_DAC_OVERRIDE", nullptr);
    if (machine->caller_is_root)
        strings_add(argv, "--cap-add", "CAP_SETPCAP", nullptr);
    strings_add(argv, machine->virtiofsd, "--shared-dir=" SERVED_FOLDER, "--sandbox=none",
                "--announce-submounts", "--no-readdirplus", "--inode-file-handles=never", "--rlimit-nofile=0",
                "--log-level=error", cached ? "--cache=always" : "--cache=never",
                cached || machine->virtiofsd_lacks_mmap ? nullptr : "--allow-mmap", nullptr);
    if (machine->caller_is_root)
        strings_add(argv, "--modcaps=-chown:-fowner:-fsetid:-setgid:-setuid:-mknod:-setfcap", nullptr);
}

void machine_file_server_args(const Machine *machine, const char *tag, bool cached, GPtrArray *argv)
{
    g_autofree char *folder = path_join(HELPER_VIEW, tag);
    bwrap_args_for_tool(argv, machine->bwrap, machine->virtiofsd, machine->software);
    strings_add(argv, "--bind", folder, SERVED_FOLDER, nullptr);
    /*
     * The guest checks permissions, and lets --root past them. Without readdirplus, because reading a folder
     * would open every file in it, faster than the guest forgets them. The C virtiofsd does not start without
     * its capabilities, which reach no further than the user's own files.
     */
    if (machine->rust_virtiofsd)
        add_rust_virtiofsd(machine, cached, argv);
    else
        strings_add(argv, "--cap-add", "ALL", machine->virtiofsd, "--rlimit-nofile=0", "-o",
                    "source=" SERVED_FOLDER ",sandbox=chroot,announce_submounts,no_readdirplus,log_level=err",
                    "-o", cached ? "cache=always" : "cache=auto,timeout=0", nullptr);
    strings_add(argv, "--fd=" G_STRINGIFY(INHERITED_FD), nullptr);
}
