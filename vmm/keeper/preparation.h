/*
 * Everything between a client's command and its start in the sandbox: it waits until the shares are mounted
 * as the definition says, mounts the command's grants and tools, and fills in its directory and variables.
 */
#pragma once

#include "keeper/grants.h"
#include "keeper/host-tools.h"
#include "keeper/network.h"

/* The parts of a running workspace that commands use. */
typedef struct {
    Definition *definition;
    Shares *shares;
    Network *network;
    HostTools *tools;
    const AuditLog *audit;
} CommandContext;

typedef struct Preparation Preparation;

/*
 * Borrows all of its arguments. The command's scope must be set. `workspace` is the name by which the user
 * could change the workspace for the next command, or NULL.
 */
Preparation *preparation_new(const CommandContext *context, Client *client, Command *command, Grants *grants,
                             const char *workspace);
void preparation_free(Preparation *preparation);

/* The shares are only known to be right during `ready`, so that must send the command before it returns. */
void preparation_run(Preparation *preparation, Callback ready);
/* Makes it fail when the wait that it is in has ended. */
void preparation_cancel(Preparation *preparation);
/* What to append to the error that the command's program was not found, or NULL. */
const char *preparation_advice(const Preparation *preparation);
/* What sentry_begin_command() was given, or NULL if it has not been called. */
GPtrArray *preparation_granted_shares(const Preparation *preparation);
