/*
 * The blocking half of the sentry: one round surveys the shares, holds what it finds if it is to, and works
 * out the masks. One thread at a time may use a patrol.
 */
#pragma once

#include "changes/holder.h"

typedef enum : guint8 {
    ROUND_LOOK, /* holds nothing */
    ROUND_HOLD,
    ROUND_EXIT,  /* a command has ended */
    ROUND_FINAL, /* nothing will run any more */
} RoundKind;

typedef struct {
    /* Given. */
    RoundKind kind;
    const Spec *spec; /* with the grants of the commands that run */
    bool was_idle;    /* nothing has run since the last round, so all that is there is the user's */
    bool is_idle;     /* nothing runs now */
    bool stays_idle;  /* nor will before the next round */
    bool git_is_idle;
    bool wants_watches;

    /* Found. */
    bool has_triggers;
    GPtrArray *masks;         /* NULL after the final round */
    GPtrArray *special_files; /* that a command could use to reach whoever is at the other end */
    GPtrArray *news;          /* of HeldFile */
    bool has_held_files;      /* only from the final round */
} Round;
void round_clear(Round *round);

typedef struct Patrol Patrol;

Patrol *patrol_new(const char *workspace, SurveyPurpose purpose);
void patrol_free(Patrol *patrol);
[[nodiscard]] bool patrol_run(Patrol *patrol, Round *round, GError **error);
const Surveyor *patrol_surveyor(const Patrol *patrol);
