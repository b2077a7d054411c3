/*
 * The paths that one command is given with --allow-read and --allow-write. Each is held by a descriptor from
 * the moment it is asked for, so what a person approves is what the command gets, whatever is renamed
 * meanwhile.
 *
 * A grant is masked like any share, and goes to a place in the view that only the command's scope mounts. A
 * file that does not exist yet is staged (state/staged.h).
 */
#pragma once

#include "keeper/definition.h"
#include "keeper/shares.h"

typedef struct Grants Grants;

/* Resolves and checks the command's paths, of which there may be none. `store` is NULL for a throwaway
 * workspace. */
Grants *grants_new(Shares *shares, const Store *store, const AuditLog *audit, const Command *command,
                   GError **error);
void grants_free(Grants *grants);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Grants, grants_free)

/* The resolved paths that may be written, or only read. */
GPtrArray *grants_list(const Grants *grants, bool writable);
/* Each as the Share that it would be. */
GPtrArray *grants_as_shares(const Grants *grants);

/* Puts them in the view, and names them in the command's `scope_mounts`. Even a failure needs
 * grants_withdraw(). */
void grants_attach(Grants *grants, Command *command, Callback done);
/* A copy of `spec` with the attached grants among its shares. */
Spec *grants_widen(const Grants *grants, const Spec *spec);
/* Takes them out of the view again. */
void grants_withdraw(Grants *grants, Callback done);
/* Gives the host the new files that the command has written. */
void grants_deliver(Grants *grants, bool command_succeeded, Callback done);
/* Moves each StagedFile that was not delivered to `files`. */
void grants_take_undelivered(Grants *grants, GPtrArray *files);

/* Makes lasting shares of them instead, up to the first that fails. Takes `grants`. */
void grants_make_shares(Grants *grants, Definition *definition, Client *client, Callback done);
