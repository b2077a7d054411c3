/*
 * The shares in the view. Each is assembled out of sight, with the mounts that hide and protect paths in it,
 * and only then copied into the export, so a command never sees it without them. That copy, and the sandbox's
 * copies of it, receive whatever is later mounted on the assembled one.
 */
#pragma once

#include "base/mounts.h"
#include "view/layout.h"

typedef struct Layers Layers;

Layers *layers_new(const Skeleton *view, GError **error);
/* A layer at a path that has one goes on top, and the older one stays for those who hold it. */
[[nodiscard]] bool layers_attach(Layers *layers, const Layer *layer, GError **error);
/* Removes every layer at or below `path`. On failure the rest stays in the view. */
[[nodiscard]] bool layers_detach(Layers *layers, const char *path, GError **error);
/* Takes over the masks of `layout`, and puts back whatever the host has undone by replacing a file. */
[[nodiscard]] bool layers_refresh(Layers *layers, const Layout *layout, GError **error);
