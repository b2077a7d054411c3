/*
 * Checks what berth itself writes to the host for a sandbox, and what a sandbox has left behind a dead
 * keeper. Whether a file is a trigger can depend on any other, so an apply is judged by its result: the
 * folder is surveyed before and after, and what has become a trigger is held.
 */
#pragma once

#include "state/store.h"
#include "triggers/surveyor.h"

typedef struct Screen Screen;

/* Call before the folders of `shares` are written to. */
Screen *screen_begin(const Store *store, const GPtrArray *shares, GError **error);
void screen_free(Screen *screen);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Screen, screen_free)
/* Whether a file at that path of the host was sure to be a trigger, before anything was written. */
[[nodiscard]] bool screen_is_in_place(const Screen *screen, const char *path);
/* Adds the lines that tell of what it has held. */
[[nodiscard]] bool screen_end(Screen *screen, GPtrArray *lines, GError **error);

/* Holds the triggers of every sandbox whose keeper has died, and returns the lines that tell of them. */
GPtrArray *screen_after_crashes(void);
