/* The parts of berth-image. */
#pragma once

#include "guest-image.h"

void say(const char *prefix, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* packages.c: the distribution's kernel, through apt and without root. */

typedef struct {
    GPtrArray *names;
    char *version; /* the first package's file name, without ".deb" */
    guint64 size;
} Packages;

gboolean packages_find(Packages *packages, GError **error);
gboolean packages_download(const Packages *packages, const char *folder, GError **error);
void packages_clear(Packages *packages);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Packages, packages_clear)

/* unpack.c */

typedef struct {
    GBytes *image;       /* as packaged */
    GHashTable *modules; /* name to GBytes, as packaged; NULL for one that is built in */
} Kernel;

gboolean kernel_read_package(Kernel *kernel, const char *path, GError **error);
/* What libarchive makes of `data`, which is itself when it is not compressed. */
GBytes *decompress(GBytes *data);
/* The ELF file inside a bzImage, which QEMU starts without the guest unpacking it. */
GBytes *kernel_extract_elf(GBytes *image, GError **error);

/* initramfs.c: the kernel unpacks several archives in a row, so the agent's is simply appended. */

GBytes *initramfs_of_modules(const Kernel *kernel, GError **error);
GBytes *initramfs_with_agent(GBytes *modules, GBytes *agent);
