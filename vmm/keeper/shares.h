/*
 * The shares as they are mounted. This module keeps the view, the agent's mounts, the watcher and the guard
 * in line with one spec: the workspace's definition, with the lasting HOME added. While a change is under
 * way, that spec is ahead of the stored definition. The order of the steps of such a change is in remount.c.
 */
#pragma once

#include "keeper/audit-log.h"
#include "keeper/barrier.h"
#include "keeper/sandbox.h"
#include "keeper/sentry.h"
#include "keeper/sources.h"
#include "state/images.h"
#include "view/watcher.h"

typedef struct Shares Shares;

/* `store` is NULL for a throwaway workspace. A spare, which has no shares, needs no `audit`. */
Shares *shares_new(const Spec *definition, const Store *store, const AuditLog *audit);
void shares_free(Shares *shares);
/* `replaced` is called when the host may have replaced a file that is shared by itself. */
void shares_on_replaced(Shares *shares, WatchFunc replaced, gpointer data);

/* These two are valid until the main loop runs again. */
const Spec *shares_spec(const Shares *shares);
const GPtrArray *shares_rules(const Shares *shares);
/* NULL for the host's userland. */
const Image *shares_image(const Shares *shares);
/* NULL for a workspace that is changed without being started. */
Sandbox *shares_sandbox(const Shares *shares);
Barrier *shares_barrier(const Shares *shares);
Sources *shares_sources(const Shares *shares);
Sentry *shares_sentry(const Shares *shares);

/* Makes berth's own folders among the shares, and works out what is hidden and protected. */
[[nodiscard]] bool shares_make_rules(Shares *shares, GError **error);
/*
 * Fills the view of a sandbox that is booting, after that and shares_prepare_reviews(). This blocks, while
 * there is nothing else to serve. `mounts` gets what the agent must mount.
 */
[[nodiscard]] bool shares_populate(Shares *shares, Sandbox *sandbox, GPtrArray *mounts, GError **error);
/* Takes a sandbox that was booted with no shares instead, and mounts nothing yet. NULL drops the sandbox. */
void shares_use_sandbox(Shares *shares, Sandbox *sandbox);

/* Where the host's files cannot be watched, this looks whether masks must be put back. */
void shares_poll(Shares *shares);
/* Brings masks, watches and the guard in line with the shares. Mounts nothing. */
void shares_refresh(Shares *shares, Callback done);
/* The same with a new definition. */
void shares_update(Shares *shares, const Spec *definition, Callback done);
/* Makes the review shares at or below `target` ready to be mounted, which can take seconds. */
void shares_prepare_reviews(Shares *shares, const char *target, Callback done);
/* Attaches the shares at or below `target` to the view, and has the agent mount them. */
void shares_mount(Shares *shares, const char *target, Callback done);
/* Takes them out of the view. */
void shares_detach(Shares *shares, const char *target, Callback done);
