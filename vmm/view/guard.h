/*
 * Enforces what no mount can. A seccomp filter, on the sandbox or on virtiofsd, reports the calls of one
 * GuardLevel to the keeper, and each waits until the guard has let it go on or has answered it.
 */
#pragma once

#include "base/watch.h"
#include "model/spec.h"
#include "view/layout.h"

typedef struct Guard Guard;

/*
 * Takes the socket from view_launch(), on which the filter's listener will come. `shares_root` is where a
 * file server has the shares, and "" when the filter is on the sandbox itself.
 */
Guard *guard_new(GuardLevel level, int socket, const char *shares_root);
/* Blocks until the listener is there, and fails if the filter could not be installed. */
[[nodiscard]] bool guard_wait_for_listener(Guard *guard, GError **error);
/* For a keeper that waits for `fd` outside its main loop. */
void guard_serve_until_readable(Guard *guard, int fd);
/* The names that the workspace has made are read from there, and written there in the end. */
void guard_remember_in(Guard *guard, const char *path);
void guard_free(Guard *guard);

[[nodiscard]] bool guard_set_shares(Guard *guard, const Spec *spec, GError **error);
/*
 * Takes over the masks of a layout of all shares. When one is lost, the guard lets no call go on, and calls
 * `restore`. That must refresh the view and then call guard_resume().
 */
void guard_set_masks(Guard *guard, const Layout *layout, const Spec *spec, WatchFunc restore, gpointer data);
void guard_resume(Guard *guard);
/* From now on the callers are commands, not only berth's own programs. Until then no call waits for a mask.
 */
void guard_expect_commands(Guard *guard);

/* False before the sandbox runs anything, and for good where the host has no listener to spare. */
[[nodiscard]] bool guard_is_listening(const Guard *guard);
/* Whether this run of the workspace made the Unix socket or named pipe at that path. */
[[nodiscard]] bool guard_made_special_file(Guard *guard, const char *host_path);
