/*
 * Decides which commands must wait while the view changes. A command must never find a share missing because
 * it is being mounted again, or find a protected file unprotected because its mask is still on the way. All
 * other commands start at once, however long the change takes.
 */
#pragma once

#include "keeper/async.h"
#include "wire/protocol.h"

typedef struct Barrier Barrier;

typedef enum : guint8 {
    BARRIER_OPEN,
    /* The place of the share shows nothing false. Only commands that are likely to use it wait. */
    BARRIER_USERS,
    /* The share is unmounted, and its place looks empty or shows what lies under it. */
    BARRIER_EVERYONE,
} BarrierLevel;

Barrier *barrier_new(void);
void barrier_free(Barrier *barrier);

/* For the one share that is being changed, whose path inside is `target`. */
void barrier_set(Barrier *barrier, BarrierLevel level, const char *target);
/* The command's working directory must be absolute, and its scope set. */
[[nodiscard]] bool barrier_blocks(const Barrier *barrier, const Command *command);
/* Runs `changed` when it is worth asking again. */
void barrier_wait(Barrier *barrier, Callback changed);

/* Around each round of putting masks in place. Rounds end in the order in which they began. */
void barrier_begin_masking(Barrier *barrier);
void barrier_end_masking(Barrier *barrier);
/* Waits for the rounds that have begun by now. Later ones do not count, or they could put it off for good. */
void barrier_wait_for_masks(Barrier *barrier, Callback done);
