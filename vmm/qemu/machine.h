/*
 * The description of a VM, and what is built from it: libvirt's domain, the kernel's command line, and the
 * command lines of the programs that run it. The builders look at nothing else, so they are tested against
 * golden files.
 */
#pragma once

#include "images/architecture.h"
#include "model/spec.h"

/* Paths as libvirt and QEMU see them. */
#define VM_FOLDER "/run/vm"
#define VM_DOMAIN_FILE "domain.xml"
#define VM_LIBVIRT_ROOT "libvirt"
#define VM_QEMU_LOG VM_LIBVIRT_ROOT "/log/qemu/berth.log"
#define VM_CONSOLE_SOCKET "console"
#define VM_AGENT_SOCKET "agent"
#define VM_MONITOR_SOCKET "monitor"

/* Where a virtiofsd has its part of the view. */
#define SERVED_FOLDER "/export"

/* What berth-vmm prints when the guest runs, followed by its vsock address or 0. */
#define VM_STARTED_PREFIX "berth-vmm: started "
/* What it prints when QEMU is still there but will not run the guest, followed by the cause. */
#define VM_FAILED_PREFIX "berth-vmm: failed: "

typedef struct {
    const Architecture *architecture;
    const char *bwrap, *launcher, *qemu, *virtiofsd;
    bool rust_virtiofsd, virtiofsd_lacks_mmap, caller_is_root;
    GPtrArray *software; /* of /opt, which those programs may need */
    const char *kernel, *initramfs;
    Accel accel;
    guint64 memory;
    guint cpus;
    guint vsock_port; /* the host's; 0 for virtio-serial */
    guint tsc_khz;    /* under emulation */
    bool checks_timer;
} Machine;

char *machine_domain_xml(const Machine *machine);
/* berth-vmm, and through it libvirt and QEMU. */
void machine_launcher_args(const Machine *machine, GPtrArray *argv);
/* virtiofsd for the part `tag` of the view. Unless `cached`, the guest asks the host on every access. */
void machine_file_server_args(const Machine *machine, const char *tag, bool cached, GPtrArray *argv);
