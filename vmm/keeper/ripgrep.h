/*
 * The file tools glob and grep run the host's ripgrep inside the sandbox. Where the sandbox lacks it, as an
 * image does, it has to be mounted there together with its loader and libraries. This module only says what
 * is needed, and mounts nothing.
 */
#pragma once

#include "model/spec.h"
#include "view/layout.h"

typedef struct {
    GPtrArray *argv;   /* the start of its command line inside, for Command.ripgrep */
    GPtrArray *layers; /* each for view_attach(); none if the sandbox has ripgrep already */
    GPtrArray *mounts; /* the paths of those layers inside, for MSG_MOUNT */
} Ripgrep;

Ripgrep *ripgrep_find(const Spec *spec, GError **error);
void ripgrep_free(Ripgrep *ripgrep);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Ripgrep, ripgrep_free)

[[nodiscard]] bool ripgrep_is_needed(const Command *command);
