/*
 * A command may be granted a file that does not exist yet. A mount needs a file to mount, and an empty file
 * must not appear on the host unless the command writes it. So the command gets a staged file in the
 * workspace's folder, which is copied to its destination when the command has ended.
 *
 * A note beside each staged file names its destination. Both stay on the disk until the file is delivered, or
 * somebody has been told where it is, so whoever locks the workspace next can finish what a keeper left
 * undone.
 */
#pragma once

#include "state/store.h"

typedef struct StagedFile StagedFile;

/*
 * Stages the file `name` of the folder `folder`, which stays the caller's. A file that is `all_or_nothing` is
 * delivered only after its command has succeeded.
 */
StagedFile *staged_file_new(const Store *store, int folder, const char *name, mode_t mode,
                            bool all_or_nothing, GError **error);
/* Leaves on the disk whatever was neither delivered nor rescued. */
void staged_file_free(StagedFile *file);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(StagedFile, staged_file_free)

const char *staged_file_path(const StagedFile *file);
const char *staged_file_destination(const StagedFile *file);

/*
 * Copies the file to its destination if the command wrote or truncated it, and then removes it. This never
 * replaces a file. It can take long, and may be called from any thread.
 */
[[nodiscard]] bool staged_file_deliver(StagedFile *file, bool command_succeeded);
/* Why it could not be delivered, or NULL. */
const char *staged_file_failure(const StagedFile *file);
/* Moves a file that could not be delivered to the workspace's HOME. Returns a sentence that says so, and why.
 */
char *staged_file_rescue(StagedFile *file);

/*
 * Delivers or rescues what an earlier keeper has left, and returns the sentence of each rescue. The store
 * must be locked.
 */
GPtrArray *staged_recover(const Store *store);
