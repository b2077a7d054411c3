/*
 * The files of /etc that berth writes itself, because the host's would tell of its users and its network. In
 * an image's layer a command may have put anything under these names, so no link is followed and no file
 * written to.
 */
#pragma once

#include "base/mounts.h"
#include "view/layout.h"

/* `etc` is a descriptor of the folder. */
[[nodiscard]] bool etc_generate(int etc, const Skeleton *view, const Layout *layout, GError **error);
/* Only the layout's own files, which etc_generate() writes too. */
[[nodiscard]] bool etc_add_files(int etc, const Layout *layout, GError **error);
