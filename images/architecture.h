/* What differs in a VM from one processor architecture to another, as a table with a row for each. */
#pragma once

#include <glib.h>

typedef struct {
    const char *name; /* as uname and libvirt say it */
    const char *oci_name;
    const char *qemu, *machine;
    const char *features;           /* in the domain's XML */
    const char *firmware;           /* NULL when QEMU starts the kernel by itself */
    const char *parameters;         /* of the kernel, with its console */
    const char *kernel_packages[2]; /* Debian's and Ubuntu's, which depend on those of the present kernel */
    bool has_bzimage;
    bool has_tsc;
} Architecture;

enum {
    ARCHITECTURE_X86_64,
    ARCHITECTURE_ARM64,
    N_ARCHITECTURES
};
extern const Architecture architectures[N_ARCHITECTURES];

#ifdef __x86_64__
#define host_architecture (&architectures[ARCHITECTURE_X86_64])
#define read_tsc() __builtin_ia32_rdtsc()
#else
#define host_architecture (&architectures[ARCHITECTURE_ARM64])
#define read_tsc() 0
#endif
