/* The inside of the view helper: PID 1 of its own user, mount and PID namespaces. */
#pragma once

#include "base/mounts.h"
#include "view/layout.h"

/* helper.c */
[[noreturn]] void helper_main(int fd, uid_t uid, gid_t gid);

/* etc.c: the files that berth writes, into the folder `etc`. */
[[nodiscard]] bool etc_generate(int etc, const Skeleton *view, const Layout *layout, GError **error);

/* system.c: the host's tools or an image, and a few devices. */
[[nodiscard]] bool system_populate(const Skeleton *view, const Layout *layout, GError **error);
[[nodiscard]] bool system_add_software(const Skeleton *view, const Layer *layer, GError **error);

/* overlay.c */
/* `changes` holds REVIEW_UPPER and REVIEW_WORK. Sets errno. */
[[nodiscard]] bool overlay_mount(int source, const char *changes, const char *point);
/* The relative path of a btrfs subvolume in the folder, or NULL. An overlay's inode numbers repeat in one. */
char *overlay_find_subvolume(int source);

/* layers.c: the shares. */
typedef struct Layers Layers;
Layers *layers_new(const Skeleton *view, GError **error);
/* A layer at a path that has one goes on top, and the older one stays for those who hold it. */
[[nodiscard]] bool layers_attach(Layers *layers, const Layer *layer, GError **error);
/* Removes every layer at or below `path`. */
void layers_detach(Layers *layers, const char *path);
/* Takes over the masks of `layout`, and puts back whatever the host has undone by replacing a file. */
[[nodiscard]] bool layers_refresh(Layers *layers, const Layout *layout, GError **error);
