/*
 * Enforces nodelete. A seccomp filter, on the sandbox or on virtiofsd, reports each call that makes, moves or
 * removes a name, and the guard refuses to remove one that the workspace did not make.
 */
#pragma once

#include "model/spec.h"

typedef struct Guard Guard;

/* Takes the filter's listener. */
Guard *guard_new(int listener);
/* The names that the workspace has made are read from there, and written there in the end. */
void guard_remember_in(Guard *guard, const char *path);
void guard_free(Guard *guard);
[[nodiscard]] bool guard_set_shares(Guard *guard, const Spec *spec, GError **error);
