#include "images/architecture.h"

const Architecture architectures[N_ARCHITECTURES] = {
    [ARCHITECTURE_X86_64] =
        {
            .name = "x86_64",
            .oci_name = "amd64",
            .qemu = "qemu-system-x86_64",
            .machine = "microvm",
            /* Distributions' kernels cannot find its devices otherwise. */
            .features = "<acpi/>",
            /* The default one puts its ACPI tables where QEMU puts the end of the initramfs; qboot keeps them
               below 1 MiB. */
            .firmware = "qboot.rom",
            .parameters = "console=ttyS0 reboot=t pci=off i8042.noaux i8042.nokbd no_timer_check",
            .kernel_packages = {"linux-image-cloud-amd64", "linux-image-virtual"},
            .has_bzimage = true,
            .has_tsc = true,
        },
    [ARCHITECTURE_ARM64] =
        {
            .name = "aarch64",
            .oci_name = "arm64",
            .qemu = "qemu-system-aarch64",
            .machine = "virt",
            .features = "",
            .parameters = "console=ttyAMA0",
            .kernel_packages = {"linux-image-cloud-arm64", "linux-image-virtual"},
        },
};
