/*
 * Changes the view without blocking the main loop. A call to the view helper lasts as long as the host's file
 * system makes it, so each is made from a thread. They are made one at a time, in the order in which they
 * were asked for.
 */
#pragma once

#include "keeper/async.h"
#include "view/view.h"

typedef struct Mounter Mounter;

/*
 * Makes no call before mounter_start(). While a sandbox boots, its backend uses the view itself, and the
 * keeper must stay without threads, because it may have to fork another view helper.
 */
Mounter *mounter_new(View *view);
void mounter_start(Mounter *mounter);
/* Kills the view helper and all that runs under it. Every call fails, and `done` is run when none is under
 * way. */
void mounter_kill(Mounter *mounter, Callback done);
/* It must have been killed. */
void mounter_free(Mounter *mounter);

/* Each of these keeps a reference to its list, which must not change until `done` is run. */

/* Attaches layers up to the first that fails. Those before it stay. */
void mounter_attach(Mounter *mounter, GPtrArray *layers, Callback done);
/* Removes every layer at or below each of the paths in the export. */
void mounter_detach(Mounter *mounter, GPtrArray *paths, Callback done);
/* Takes `layout`. */
void mounter_refresh(Mounter *mounter, Layout *layout, Callback done);
