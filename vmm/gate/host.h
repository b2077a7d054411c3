/*
 * Facts about the host: its distribution, what it runs in, its kernel's modules and its memory. Most of them
 * only choose the words of a remedy, so what cannot be read counts as absent.
 */
#pragma once

#include "base/base.h"

typedef enum : guint8 {
    PACKAGE_BUBBLEWRAP,
    PACKAGE_QEMU,
    PACKAGE_LIBVIRT,
    PACKAGE_VIRTIOFSD,
    N_PACKAGES
} Package;

typedef enum : guint8 {
    PLATFORM_PLAIN,
    PLATFORM_CONTAINER,
    PLATFORM_WSL2,
    PLATFORM_CHROMEOS,
} Platform;

typedef enum : guint8 {
    MODULE_LOADED,
    MODULE_NOT_LOADED,
    MODULE_NOT_BUILT,
} ModuleState;

Platform host_platform(void);
/* Such as "Debian GNU/Linux 12 (bookworm), in a container". */
char *host_describe(void);
/* What to paste to get a package, or a membership, on this distribution. */
char *host_install_remedy(Package package);
char *host_group_remedy(const char *group);
/* Differs after each start of the host. Empty without /proc, where no sandbox starts either. */
char *host_boot_id(void);
guint64 host_memory(void);
ModuleState host_module_state(const char *name);
/* The first processor's flags, with a space before and after each. NULL where it lists none, as on arm64. */
char *host_cpu_flags(void);
/* Why the kernel refuses user namespaces, and what to do. `refusal` is what was seen. */
char *host_explain_user_namespaces(const char *refusal, char **remedy);
