/*
 * The life of a keeper's one workspace. It loads or creates the definition, builds the parts in order, and
 * takes them down again in order. The parts do not know the workspace, and none is freed before the main loop
 * has ended, so a callback that comes late never finds its owner gone.
 */
#pragma once

#include "keeper/startup.h"

typedef struct Workspace Workspace;

/*
 * Takes `request`, and from now on the requests of `owner`, the client that sent it. `stopped` is run, with
 * the reason, when nothing is left running.
 */
Workspace *workspace_new(Startup *startup, Clients *clients, Client *owner, OpenRequest *request,
                         Callback stopped);
/* Starts it, in the Startup's sandbox if that has one already. A failure stops it. */
void workspace_open(Workspace *workspace);
/*
 * Begins to stop it. For a `reason` that is NULL or BERTH_ERROR_STOPPED, commands get a moment to end by
 * themselves. Any other kills them, and leaves the workspace broken. Only the first call counts.
 */
void workspace_stop(Workspace *workspace, const GError *reason);
/* Records how it ended, and gives up its lock. */
void workspace_free(Workspace *workspace);
