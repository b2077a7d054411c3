/*
 * Chooses a backend and boots a sandbox on it. A boot that fails by chance is repeated, and one that shows
 * that a backend does not work on this host is followed by a new choice. There is one Startup in a keeper,
 * and it outlives a spare, whose sandbox the workspace then finds already running.
 */
#pragma once

#include "keeper/shares.h"

typedef struct Startup Startup;

/*
 * Starts a view helper at once, which sets itself up while the request is read and judged. `failed` is run if
 * the sandbox fails after it has booted.
 */
Startup *startup_new(Callback failed);
/* Runs `done` when the sandbox, if there is one, is dead. No other is booted. */
void startup_kill(Startup *startup, Callback done);
void startup_free(Startup *startup);

/* The client gets the notices of the boot, and with `timings` the time of each stage. */
void startup_report_to(Startup *startup, Client *client, bool timings);
/* Makes the next stage count from now. */
void startup_restart_clock(Startup *startup);

/* Reads the settings and the policy, unless it has. */
[[nodiscard]] bool startup_load_gate(Startup *startup, GError **error);
const Gate *startup_gate(const Startup *startup);
/* With a sandbox already running, this fails unless the choice is the same again. */
[[nodiscard]] bool startup_choose_backend(Startup *startup, const Spec *definition, GError **error);
/* Always at the same address. Its backend is unset until one is chosen. */
const Verdict *startup_verdict(const Startup *startup);

/* Boots a sandbox with these shares, and the guard that they need. When `done` is run, it takes requests. */
void startup_boot(Startup *startup, Shares *shares, bool is_lasting, Callback done);
/*
 * Ends the boot with a stage of this name, and tells the client if it did not get the strongest backend. It
 * waits for the agent to confirm the setup if it `must_wait`, or has something to tell.
 */
void startup_finish(Startup *startup, const char *stage, bool must_wait, Callback done);
/* NULL before startup_boot(). */
Sandbox *startup_sandbox(const Startup *startup);

/* A view helper, for a caller that makes a sandbox of its own. */
View *startup_take_view(Startup *startup, GError **error);
/* The view helper and bubblewrap only see that they were refused. This makes such an error say why. */
void startup_explain_failure(Startup *startup, GError **error);
/* Writes the keeper's status: running, or with a `failure` broken. */
[[nodiscard]] bool startup_write_status(const Startup *startup, const Store *store, const char *failure,
                                        GError **error);
