/*
 * Remembers which file or folder of the host each share was mounted from. A mount stays with that inode,
 * while the user means the path. This module tells when the two have parted, because the host has renamed,
 * removed or replaced the source or a folder above it.
 */
#pragma once

#include "model/spec.h"

typedef struct Sources Sources;

typedef enum : guint8 {
    SOURCE_CURRENT,       /* or not mounted yet */
    SOURCE_FILE_REPLACED, /* by another file, as when an editor saves */
    SOURCE_REPLACED,
    SOURCE_MISSING,
} SourceState;

Sources *sources_new(void);
void sources_free(Sources *sources);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Sources, sources_free)

/* Call just before the share is mounted. Returns whether its source is a folder. */
bool sources_record(Sources *sources, const Share *share);
/* The share counts as replaced until it is recorded again. */
void sources_note_failed_mount(Sources *sources, const char *target);
/* Forgets the sources that `spec` does not share. */
void sources_prune(Sources *sources, const Spec *spec);

/* A copy of `spec` in which the source of each mounted share leads to what is mounted, wherever that is now.
 */
Spec *sources_as_mounted(const Sources *sources, const Spec *spec);

/* For SOURCE_MISSING, sets an error that names the share and the remedy. */
SourceState sources_check(const Sources *sources, const Share *share, GError **error);
/*
 * Fails if the caller's directory is in a folder that was shared until another took its path. `directory` is
 * NULL if it has been removed.
 */
[[nodiscard]] bool sources_check_directory(const Sources *sources, const char *directory, GError **error);
