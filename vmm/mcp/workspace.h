/* The server's one workspace, which is started when it is first needed and again when it has gone. */
#pragma once

#include "base/base.h"
#include "berth.h"

typedef struct {
    bool has_timeout; /* it was made with --timeout */
    bool has_bash;
} WorkspaceTraits;

typedef struct LazyWorkspace LazyWorkspace;

/* `options` is nullptr for a workspace that exists. Both must outlive the result. */
LazyWorkspace *lazy_workspace_new(BerthWorkspace *handle, BerthOptions *options);
void lazy_workspace_free(LazyWorkspace *workspace);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(LazyWorkspace, lazy_workspace_free)

/* Only the first call has an effect. A failure is printed on stderr. For the main thread. */
void lazy_workspace_start_in_background(LazyWorkspace *workspace);
void lazy_workspace_cancel_start(LazyWorkspace *workspace);
/* Waits until it runs. Returns a new handle, so that each tool call gets only its own notices. */
[[nodiscard]] BerthWorkspace *lazy_workspace_open(LazyWorkspace *workspace, WorkspaceTraits *traits,
                                                  GCancellable *cancellable, GError **error);
