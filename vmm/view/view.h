/*
 * The view is all that a sandbox can reach, as one tree of mounts on the host, so it holds even against root
 * in a guest. This is the keeper's handle on the helper that builds it. Each call waits for the helper's
 * answer, and one thread at a time may make them.
 */
#pragma once

#include "view/guard.h"
#include "view/layout.h"

typedef struct View View;

/*
 * Forks the helper, so the caller must have no threads. A refusal of user namespaces is the error
 * BERTH_ERROR_NO_NAMESPACES, from here or from the first call that is answered.
 */
View *view_start(GError **error);
/* Ends the helper, and so any call that another thread is in. view_free() still follows. */
void view_kill(View *view);
/* Returns when the helper and everything launched under it are dead. */
void view_free(View *view);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(View, view_free)

/* Meanwhile it serves `guard`, which may be NULL, so that the backend can come up at the same time. */
[[nodiscard]] bool view_populate(View *view, const Layout *layout, Guard *guard, GError **error);
[[nodiscard]] bool view_refresh(View *view, const Layout *layout, GError **error);
[[nodiscard]] bool view_attach(View *view, const Layer *layer, GError **error);
[[nodiscard]] bool view_detach(View *view, const char *path, GError **error);
/* Descriptors of HELPER_VM and of the export, both writable. */
[[nodiscard]] bool view_open_folders(View *view, int *vm_folder, int *export_folder, GError **error);

/*
 * Takes `inherited_fd`, which may be -1. Returns the reading end of the program's output, which ends when the
 * program does, or -1. A launch with a guard needs an `inherited_fd`, and gives the socket for guard_new().
 */
int view_launch(View *view, const Launch *launch, int inherited_fd, int *guard_socket, GError **error);
