/*
 * One running backend, with its view, its agent and its guard. A sandbox is started, its view is
 * filled while it comes up, and then its agent is connected. It fails once and for good: whoever finds that
 * isolation cannot be kept up calls sandbox_fail(), and the workspace ends as broken.
 */
#pragma once

#include "backend/backend.h"
#include "keeper/agent.h"
#include "keeper/mounter.h"
#include "view/guard.h"

typedef struct Sandbox Sandbox;

/*
 * Takes the given half of `backend`, with its view. `failed` is run from the main loop if the sandbox fails
 * after its agent is connected, before any call learns of that.
 */
Sandbox *sandbox_new(const Backend *backend, Callback failed);
/* Runs `done` when everything in it is dead. The sandbox can still be used, and all that is asked of it
 * fails. */
void sandbox_kill(Sandbox *sandbox, Callback done);
/* Kills it first if need be, which is allowed only if its mounter has never been used. */
void sandbox_free(Sandbox *sandbox);

[[nodiscard]] bool sandbox_start(Sandbox *sandbox, GError **error);
/*
 * Waits for the agent, and sends it the setup with `mounts`. Requests may follow as soon as `done` is run,
 * and share the fate of the setup. When this fails, `done` may free the sandbox.
 */
void sandbox_connect(Sandbox *sandbox, const GPtrArray *mounts, Callback done);
/* Waits until the agent has confirmed the setup. */
void sandbox_wait_ready(Sandbox *sandbox, Callback done);
/* Attaches `layers` to the view, and then has the agent show the paths in `mounts` inside. */
void sandbox_mount(Sandbox *sandbox, GPtrArray *layers, GPtrArray *mounts, Callback done);
/* Gives commands a moment to end by themselves, and then kills them. */
void sandbox_shut_down(Sandbox *sandbox, Callback done);

/* Only the first failure counts, and none after sandbox_kill(). */
void sandbox_fail(Sandbox *sandbox, const GError *error);
/* Why the sandbox is no longer usable, or NULL. */
const GError *sandbox_failure(const Sandbox *sandbox);

Backend *sandbox_backend(Sandbox *sandbox);
Mounter *sandbox_mounter(const Sandbox *sandbox);
/* The paths of the layers of software that are in its view. Whoever attaches one adds it. */
GPtrArray *sandbox_software(const Sandbox *sandbox);
/* NULL until it is connected. */
Agent *sandbox_agent(const Sandbox *sandbox);
/* NULL once it is dead, and for a VM that needs no more than GUARD_SPECIAL_FILES. */
Guard *sandbox_guard(const Sandbox *sandbox);
