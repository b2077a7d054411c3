/*
 * Enforces nodelete. A seccomp filter, on the sandbox or on virtiofsd, reports each call that makes, moves or
 * removes a name, and the guard refuses to remove one that the workspace did not make.
 */
#pragma once

#include "workspace/spec.h"

typedef struct Guard Guard;

/* Takes the filter's listener. What the workspace made is kept in `memory_path`, unless that is NULL. */
Guard *guard_new(int listener, const char *memory_path);
void guard_free(Guard *guard);
gboolean guard_set_shares(Guard *guard, const Spec *spec, GError **error);
