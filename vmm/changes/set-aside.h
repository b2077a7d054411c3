/*
 * Makes one trigger harmless at once, by renaming its file or by cutting its settings out, and then moves it
 * to the held files. A command may be changing the same folder, so nothing here follows a link.
 */
#pragma once

#include "state/store.h"
#include "triggers/surveyor.h"
#include "util/stamp.h"

typedef struct SetAside SetAside;

/* `trigger` must outlive the result. */
SetAside *set_aside(const Trigger *trigger, GError **error);
void set_aside_free(SetAside *aside);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(SetAside, set_aside_free)

/* Whether there was nothing to keep: it had gone by itself, or was a pipe. */
[[nodiscard]] bool set_aside_is_empty(const SetAside *aside);
/* `stored` gets the stamp that a file has there. */
[[nodiscard]] bool set_aside_store(SetAside *aside, const Store *store, Stamp *stored, GError **error);
/* For one that cannot be stored. Says where it is: "now PATH", for example. */
char *set_aside_leave(SetAside *aside);
