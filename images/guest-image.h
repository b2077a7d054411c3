/*
 * The guest is what a VM boots: a distribution's kernel, and an initramfs with its drivers and the agent.
 * This module knows where those are cached, and runs berth-image, which builds them and also imports images.
 * That is a program of its own so that no other has to load libarchive.
 */
#pragma once

#include "base/base.h"

/* Under the cache folder: a folder for each kernel package, and a link to the one in use. */
#define GUEST_FOLDER "guest"
#define GUEST_CURRENT "current"
#define GUEST_KERNEL "vmlinux"
/* The number changes with what the agent expects in it, which makes the next VM fetch the package again. */
#define GUEST_MODULES "modules-1.cpio"
#define GUEST_INITRAMFS_PREFIX "initramfs-"

/* How berth-image marks its lines. Any other is part of an error. */
#define BUILD_INFO_PREFIX "info: "
#define BUILD_PROGRESS_PREFIX "progress: "

/* The resolved path of a file of the current guest, or NULL when there is none. */
char *guest_image_path(const char *name);
/* Where the initramfs for `kernel` and the installed agent belongs. Another agent has another path. */
char *guest_initramfs_path(const char *kernel);
[[nodiscard]] bool guest_image_is_ready(void);

/* berth-image's first argument. Without one it builds only what the guest lacks. */
#define BUILD_UPDATE "--update" /* and perhaps a kernel's path, or KERNEL_RUNNING */
#define BUILD_IMPORT "--import" /* a file and a name */
#define KERNEL_RUNNING "running"

/* The running kernel's file, or NULL. */
char *running_kernel_path(void);

/* Returns berth-image's output, or -1. */
int builder_start(const char *const *arguments, pid_t *pid, GError **error);
/* Whether the line was a notice. */
[[nodiscard]] bool builder_relay(const char *line, void (*notify)(BerthNotice, const char *, gpointer),
                                 gpointer data);
/* Reaps it, once its output has ended. */
[[nodiscard]] bool builder_finish(pid_t *pid, const char *last_line, GError **error);
/* Fedora, Arch and ALT can have an apt-get too, which knows no kernel of Debian's. */
[[nodiscard]] bool kernel_comes_from_apt(void);
