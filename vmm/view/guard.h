/*
 * Enforces what no mount can. A seccomp filter, on the sandbox or on virtiofsd, reports the calls of one
 * GuardLevel to the keeper, and each waits until the guard has let it go on or has answered it.
 */
#pragma once

#include "model/spec.h"

typedef struct Guard Guard;

/* Takes the socket from view_launch(), on which the filter's listener will come. */
Guard *guard_new(int socket);
/* Blocks until the listener is there, and fails if the filter could not be installed. */
[[nodiscard]] bool guard_wait_for_listener(Guard *guard, GError **error);
/* The names that the workspace has made are read from there, and written there in the end. */
void guard_remember_in(Guard *guard, const char *path);
void guard_free(Guard *guard);

[[nodiscard]] bool guard_set_shares(Guard *guard, const Spec *spec, GError **error);

/* False before the sandbox runs anything, and for good where the host has no listener to spare. */
[[nodiscard]] bool guard_is_listening(const Guard *guard);
/* Whether this run of the workspace made the Unix socket or named pipe at that path. */
[[nodiscard]] bool guard_made_special_file(Guard *guard, const char *host_path);
