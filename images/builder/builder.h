/* The parts of berth-image. */
#pragma once

#include "images/architecture.h"
#include "images/guest-image.h"

#include <archive.h>
#include <archive_entry.h>

typedef struct archive Reader;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Reader, archive_read_free)

void say(const char *prefix, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* guest.c */

/* Unless `update` is set, a kernel that is there stays. `kernel` is NULL for the distribution's. */
[[nodiscard]] bool guest_build(bool update, const char *kernel, GError **error);

/* import.c */

[[nodiscard]] bool image_import(const char *source, const char *name, GError **error);

/* extract.c */

/* For a tar file, or with `raw` for any one file, however it is compressed. */
Reader *reader_new(bool raw);
/*
 * Unpacks a tar file into `root`, in which every link is resolved. As a layer, its whiteouts remove what is
 * there. Nothing keeps an owner, a setuid bit, or a mode that would shut out the user.
 */
[[nodiscard]] bool extract(int file, int root, bool as_layer, const char *what, GError **error);
/* A file below `root`, with links resolved inside that. Returns -1 with errno set. */
int open_in_root(int root, const char *path, int flags);
/* `digest` is ALGORITHM:HEX, of the file as it is or `unpacked`. */
[[nodiscard]] bool check_digest(int file, const char *digest, bool unpacked, GError **error);

/* packages.c: the distribution's kernel, through apt and without root. */

typedef struct {
    GPtrArray *names;
    char *version; /* the first package's file name, without ".deb" */
    guint64 size;
} Packages;

/* For g_spawn. */
void end_with_parent(gpointer unused);
[[nodiscard]] bool packages_find(Packages *packages, GError **error);
[[nodiscard]] bool packages_download(const Packages *packages, const char *folder, GError **error);
void packages_clear(Packages *packages);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Packages, packages_clear)

/* unpack.c */

typedef struct {
    GBytes *image;       /* as packaged */
    GHashTable *modules; /* name to GBytes, as packaged; NULL for one that is built in */
    bool monolithic;     /* it has no modules, so whatever the guest needs must be built in */
} Kernel;

[[nodiscard]] bool kernel_read_package(Kernel *kernel, const char *path, GError **error);
/* Those of the kernel from `path`, if the host has any. */
void kernel_read_installed_modules(Kernel *kernel, GBytes *unpacked, const char *path);
/* What libarchive makes of `data`, which is itself when it is not compressed. */
GBytes *decompress(GBytes *data);
/* The kernel itself, so that the guest need not unpack it. */
GBytes *kernel_unpack(GBytes *image, GError **error);
/* Whether QEMU can start what that has returned. */
[[nodiscard]] bool kernel_starts_unpacked(GBytes *unpacked);

/* initramfs.c: the kernel unpacks several archives in a row, so the agent's is simply appended. */

GBytes *initramfs_of_modules(const Kernel *kernel, GError **error);
GBytes *initramfs_with_agent(GBytes *modules, GBytes *agent);
