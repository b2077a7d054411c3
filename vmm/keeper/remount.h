/*
 * The steps by which the shares at or below one target are mounted again in a running workspace. Changing a
 * share, holding a review share and following a replaced source are all made of them.
 *
 * A Remount raises the barrier for as long as it exists. Slow work on a review share happens while that share
 * is unmounted. For that time its place is covered with a folder that cannot be entered, so commands that do
 * not use the share need not wait, and one that reaches it after all gets an error instead of an empty
 * folder.
 *
 * Only the holder of the definition's lock has one. For a workspace that is not started, every step does
 * nothing.
 */
#pragma once

#include "keeper/share-rules.h"
#include "keeper/shares.h"

typedef struct Remount Remount;

Remount *remount_new(Shares *shares, const char *target, RemountKind kind);
void remount_free(Remount *remount);

/*
 * For REMOUNT_IN_PLACE, takes the shares away from the sandbox: afterwards nothing can write to them. Unless
 * `force` ends the processes that use them, those make it fail with BERTH_ERROR_BUSY.
 */
void remount_take_down(Remount *remount, bool force, Callback done);
/* Mounts them as `definition` says, which must last until `done` is run. */
void remount_bring_up(Remount *remount, const Spec *definition, Callback done);
/*
 * After a step has failed, puts them back as `definition` says. If that fails too, the workspace is broken,
 * rather than left with other shares than its definition has. `remount` may be NULL.
 */
void remount_undo(Remount *remount, const Spec *definition, Callback done);
