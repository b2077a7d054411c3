/* A change in git's patch format. */
#pragma once

#include "changes/review.h"

typedef struct {
    GString *text; /* empty for what git has no words for: a folder, or a mode that differs in more than x */
    gsize added, removed;
    bool binary;
} Patch;

/* Appends to `patch`. `name` is the path to print. */
[[nodiscard]] bool patch_add_change(Patch *patch, const Review *review, const Change *change,
                                    const char *name, GError **error);
