/*
 * berth-image imports images and builds the guest. Both mean reading archives that anybody may have written,
 * so it is two processes. A confined child does all of the parsing (parser.c). Its parent opens and writes
 * the files, and takes nothing that the child says on trust.
 */
#pragma once

#include "images/architecture.h"
#include "images/guest-image.h"
#include "wire/channel.h"

#include <archive.h>
#include <archive_entry.h>

/* main.c */

/* One line for the program that has started this one. */
void say(const char *prefix, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* guest.c */

/* Unless `update` is set, a kernel that is there stays. `kernel` is NULL for the distribution's. */
[[nodiscard]] bool guest_build(bool update, const char *kernel, GError **error);

/* import.c */

[[nodiscard]] bool image_import(const char *source, const char *name, GError **error);

/* Locks a folder with flock() and these further flags. Returns the descriptor, or -1 with errno set. */
int lock_folder(const char *path, int flags);

/* parser.c */

typedef struct {
    /* Runs in the child, on a copy of the parent's memory. */
    bool (*parse)(Channel *parent, gpointer data, GError **error);
    /* Runs in the parent, for each message that `parse` sends. */
    bool (*serve)(Channel *child, Message *message, gpointer data, GError **error);
} Parser;

/* The child has no descriptors but its channel and, as its stdin, `input`, which may be -1. */
[[nodiscard]] bool parser_run(const Parser *parser, int input, gpointer data, GError **error);
/* Calls `compute` in such a child, and returns a copy of its result. */
GBytes *parser_compute(GBytes *(*compute)(gpointer data, GError **error), gpointer data, GError **error);

/* For the child. Messages are gathered into few writes. */
[[nodiscard]] bool parser_send(Channel *parent, MessageType type, GVariant *body, GError **error);
[[nodiscard]] bool parser_send_data(Channel *parent, gint64 offset, const void *data, gsize size,
                                    GError **error);
void parser_report_progress(Channel *parent, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* archive.c: in the child. */

typedef struct archive Reader;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Reader, archive_read_free)

/* For a tar file, or with `raw` for any one file, however it is compressed. */
Reader *reader_new(bool raw);
/* Sends the parent each entry of a tar file, and its content. `what` names the file to a person. */
[[nodiscard]] bool send_tar_entries(Channel *parent, int file, const char *what, GError **error);
/* `digest` is ALGORITHM:HEX, of the file as it is or `unpacked`. */
[[nodiscard]] bool check_digest(int file, const char *digest, bool unpacked, GError **error);

/* layout.c: in the child. */

/* Sends the parent the variables and layers of the image that `tag`, which may be NULL, chooses. */
[[nodiscard]] bool send_image(Channel *parent, const char *tag, GError **error);

/* extract.c */

typedef struct Extraction Extraction;

/*
 * Writes entries into the folder `root`, which it borrows, and in which every link is resolved. Nothing keeps
 * an owner, a setuid bit, or a mode that would shut out the user.
 */
Extraction *extraction_new(int root);
void extraction_free(Extraction *extraction);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Extraction, extraction_free)
/* Takes MSG_IMAGE_LAYER, MSG_IMAGE_ENTRY and MSG_IMAGE_DATA. In a layer, whiteouts remove what is there. */
[[nodiscard]] bool extraction_handle(Extraction *extraction, const Message *message, GError **error);
/* Completes the last file. */
[[nodiscard]] bool extraction_finish(Extraction *extraction, GError **error);
/* A file below `root`, with links resolved inside that. Returns -1 with errno set. */
int open_in_root(int root, const char *path, int flags);

/* packages.c */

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

/* modules.c */

/* A table from a module's name to its GBytes as packaged, or to NULL for one that is built in. */
GHashTable *modules_new(void);
/* Whether `path` is a module, or the list of those that are built in. */
[[nodiscard]] bool is_module_file(const char *path);
void modules_add_file(GHashTable *modules, const char *path, GBytes *content);
/* Adds those of the kernel at `path`, if the host has any. */
[[nodiscard]] bool modules_add_installed(GHashTable *modules, const char *release, const char *path,
                                         GError **error);

/* unpack.c: in the child. */

/* Adds a Debian package's modules, and sets `image` if that is NULL and the package has a kernel. */
[[nodiscard]] bool package_read(GBytes *package, GBytes **image, GHashTable *modules, GError **error);
/* What libarchive makes of `data`, which is itself when it is not compressed. */
GBytes *decompress(GBytes *data, GError **error);
/* What QEMU is to start: if it can, the kernel itself, so that the guest need not unpack it. */
GBytes *kernel_unpack(GBytes *image, char **release, GError **error);

/* initramfs.c */

/* In the child. `modules` is NULL for a kernel that has everything built in. */
GBytes *initramfs_of_modules(GHashTable *modules, GError **error);
/* The kernel unpacks several archives in a row, so the agent's is simply appended. */
GBytes *initramfs_with_agent(GBytes *modules, GBytes *agent, GError **error);

/* mount-points.c */

[[nodiscard]] bool make_mount_places_folders(const char *root, GError **error);
