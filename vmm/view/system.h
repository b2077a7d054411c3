/*
 * The part of the view that is no share: the host's tools with what is public of /etc and /var, or else an
 * image; and the harmless devices.
 */
#pragma once

#include "base/mounts.h"
#include "view/layout.h"

[[nodiscard]] bool system_populate(const Skeleton *view, const Layout *layout, GError **error);
/* For a spare, whose /etc was made before its workspace was known. Its guest has not looked for these names.
 */
[[nodiscard]] bool system_add_etc_files(const Skeleton *view, const Layout *layout, GError **error);
/* Adds a layer that `is_software`. */
[[nodiscard]] bool system_add_software(const Skeleton *view, const Layer *layer, GError **error);
