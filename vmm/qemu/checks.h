/* The host checks that only a VM needs. */
#pragma once

#include "gate/gate.h"

/* devices.c: the processor, /dev/kvm and /dev/vhost-vsock. */

extern const CheckType cpu_check, kvm_check, vsock_check;
[[nodiscard]] bool vsock_is_usable(Gate *gate);

/* checks.c: the programs, the guest, and how earlier boots went. */

extern const CheckType qemu_check, libvirt_check, virtiofsd_check, image_check, boot_check;

/* The `variant` of virtiofsd's check. */
enum : guint {
    VIRTIOFSD_C,
    VIRTIOFSD_RUST,
    VIRTIOFSD_RUST_WITHOUT_MMAP, /* as in Ubuntu 24.04 */
};
