/*
 * Starts spares for the next workspace, after this one has used a backend that is slow to boot. That happens
 * after a delay, so that a short command has the processors to itself, or when the workspace stops before
 * then.
 */
#pragma once

#include "keeper/startup.h"

typedef struct Refill Refill;

/* NULL if no spares are wanted for a workspace like this. */
Refill *refill_plan(const Startup *startup, const Spec *definition);
/* Starts them now, unless that has happened. */
void refill_now(Refill *refill);
void refill_free(Refill *refill);
