/*
 * A spare is a keeper that boots a sandbox with no shares before anyone asks. It is stored as a workspace, so
 * that clients find it. The first client whose request suits that sandbox claims it, and the keeper becomes
 * that client's. A spare that nobody claims ends after a while.
 */
#pragma once

#include "keeper/startup.h"

#define SPARE_MESSAGE "that is a spare, which the next VM takes by itself; 'berth stop' ends it"

typedef struct Spare Spare;

typedef struct {
    /* Takes `request`. The claim may come before the sandbox is ready. */
    void (*claimed)(Client *client, OpenRequest *request, gpointer data);
    void (*ready)(gpointer data);
    /* The keeper should end. `reason` may be NULL. */
    void (*stop)(const GError *reason, gpointer data);
} SpareHandlers;

/* Starts from the main loop. `size` is a Spec as text. */
Spare *spare_new(Startup *startup, Clients *clients, const char *name, const char *size,
                 const SpareHandlers *handlers, gpointer data);
/* Removes its store, unless a claim has. Nobody can claim it after this. */
void spare_withdraw(Spare *spare);
void spare_free(Spare *spare);

/* False if the workspace differs from the default in something that a sandbox is told once, at its setup. */
[[nodiscard]] bool spare_could_serve(const Spec *definition);
