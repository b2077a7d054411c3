/*
 * The workspace's definition as it is stored, and the lock by which changes to it take turns. Whatever
 * changes the shares or the hosts holds the lock from its first look at the definition until it has saved or
 * undone its work. Commands never take it.
 */
#pragma once

#include "keeper/async.h"
#include "state/store.h"

typedef struct Definition Definition;

/* Takes `spec`. `store` is NULL for a throwaway workspace. */
Definition *definition_new(Spec *spec, const Store *store);
void definition_free(Definition *definition);

/* Valid until the next definition_save() succeeds. */
const Spec *definition_spec(const Definition *definition);
const Store *definition_store(const Definition *definition);

/*
 * Takes the lock, and runs `steps`. If one of them fails, `undo` is run too, unless it is NULL. Then the lock
 * is released, and `done` gets the result of `steps`.
 */
void definition_change(Definition *definition, const Step *steps, Step undo, gpointer state, Callback done);
/* Refuses further changes, and runs `done` when the one under way has ended. */
void definition_close(Definition *definition, Callback done);

/* Writes a copy of `next` to the disk, and makes it the definition if that works. Only for a step of a
 * change. */
void definition_save(Definition *definition, const Spec *next, Callback done);
