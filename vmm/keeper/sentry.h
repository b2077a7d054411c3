/*
 * Keeps the host from running what a sandbox writes (see triggers/surveyor.h). Before commands run, the
 * sentry surveys the shares and has the user's own triggers made read-only. While any process lives in the
 * sandbox it looks again and again, and holds new ones. While none does, whatever appears is the user's.
 *
 * The same surveys find the host's sockets and named pipes, which get covered.
 */
#pragma once

#include "keeper/audit-log.h"
#include "keeper/sandbox.h"

typedef struct Sentry Sentry;

/* `masks_changed` is called when sentry_masks() has. `store` is NULL for a throwaway workspace. */
Sentry *sentry_new(const Store *store, const AuditLog *audit, void (*masks_changed)(gpointer), gpointer data);
void sentry_free(Sentry *sentry);

typedef struct {
    bool reaches_sockets; /* the backend lets commands connect to the host's sockets in a share */
    bool one_command;     /* it follows at once, and no other does */
    Client *owner;        /* is told of what earlier crashes have left */
} SentryStart;
/* The first survey. It blocks, while there is nothing else to serve. */
[[nodiscard]] bool sentry_start(Sentry *sentry, const Spec *spec, SentryStart start, GError **error);
/* It is failed if a trigger cannot be held. NULL drops it. */
void sentry_use_sandbox(Sentry *sentry, Sandbox *sandbox);
/* Call before the new shares are mounted. */
void sentry_set_shares(Sentry *sentry, const Spec *spec, Callback done);
/* Masks, with the host's paths. */
const GPtrArray *sentry_masks(const Sentry *sentry);

/* Around each command, also if the first fails. `granted` holds the Shares that it has besides. */
void sentry_begin_command(Sentry *sentry, GPtrArray *granted, Callback done);
/* The workspace ends with a command that `is_last`. */
void sentry_end_command(Sentry *sentry, GPtrArray *granted, bool is_last, Callback done);
/* Whether processes live on that are no command of the keeper's. */
void sentry_set_leftovers(Sentry *sentry, bool any);
/* Tells a client of the files that have been held, unless one has been told. */
void sentry_tell(Sentry *sentry, Client *client);

/* The sandbox is dead. Holds what it has left. */
void sentry_close(Sentry *sentry, Callback done);
/* After that: whether the store has held files. */
[[nodiscard]] bool sentry_has_held_files(const Sentry *sentry);
