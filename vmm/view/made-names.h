/*
 * The names that a workspace made itself, and so may remove from a nodelete share. Each function is told of a
 * call before it happens, and never learns whether it succeeded.
 */
#pragma once

#include "base/base.h"

typedef struct MadeNames MadeNames;

/* Loads from `path`, and saves there when freed, unless it is NULL. */
MadeNames *made_names_new(const char *path);
void made_names_free(MadeNames *names);

void made_names_create(MadeNames *names, int dir, const char *name);
void made_names_rename(MadeNames *names, int from_dir, const char *from, int to_dir, const char *to,
                       bool exchange);
/* Returns 0 if the name may be removed, or else the errno to refuse with. */
[[nodiscard]] int made_names_remove(MadeNames *names, int dir, const char *name);
