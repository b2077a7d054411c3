/*
 * The part of the guard that enforces nodelete. It notes each name that the workspace makes or moves in such
 * a share, and refuses to remove any other.
 */
#pragma once

#include "model/spec.h"
#include "view/call.h"

typedef struct Nodelete Nodelete;

Nodelete *nodelete_new(void);
/* The names that the workspace has made are read from there, and written there in the end. */
void nodelete_remember_in(Nodelete *nodelete, const char *path);
void nodelete_free(Nodelete *nodelete);

[[nodiscard]] bool nodelete_set_shares(Nodelete *nodelete, const Spec *spec, GError **error);
[[nodiscard]] bool nodelete_is_in_use(const Nodelete *nodelete);
Answer nodelete_judge(Nodelete *nodelete, const Call *call);
