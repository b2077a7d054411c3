/*
 * Adds, changes or removes one share of a lasting workspace, as `berth mount` and `berth umount` ask. A
 * change that fails leaves the workspace as it was, and none throws away a review share's unapplied changes.
 */
#pragma once

#include "keeper/definition.h"
#include "keeper/shares.h"

typedef struct {
    Client *client; /* gets warnings; nothing is changed if it goes before its turn */
    const char *target;
    const Share *share; /* NULL to remove the one at `target` */
    bool force;         /* ends the processes that use the old share */
    /* If not NULL, the file that the source must be, because that is what a person approved. */
    const struct stat *approved;
} ShareRequest;

/* Copies what it needs of `request`. */
void share_change_start(Definition *definition, Shares *shares, const AuditLog *audit,
                        const ShareRequest *request, Callback done);
