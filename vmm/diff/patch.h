/* A change in git's patch format. */
#pragma once

#include "base/base.h"

/* One side of a change. */
typedef struct {
    guint32 mode;    /* 0 when there is no such file */
    GBytes *content; /* NULL for a folder, and for a file that is too large to show */
} Side;

typedef struct {
    GString *text; /* empty for what git has no words for: a folder, or a mode that differs in more than x */
    gsize added, removed;
    bool binary;
} Patch;

/* Appends to `patch`. `name` is the path to print. */
[[nodiscard]] bool patch_add_change(Patch *patch, const Side *old, const Side *new, const char *name,
                                    GError **error);
