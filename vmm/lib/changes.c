/* diff, apply and discard. The worker of changes/review.h does the work. */
#include "lib/private.h"

#include "changes/held.h"
#include "changes/review.h"

#include <sys/mman.h>

static void relay_notice(BerthNotice kind, const char *text, gpointer workspace)
{
    notify(workspace, kind, "%s", text);
}

static bool run_request(BerthWorkspace *workspace, ReviewRequest *request, int output,
                        GCancellable *cancellable, GError **error)
{
    if (g_cancellable_set_error_if_cancelled(cancellable, error) || !store_check_name(workspace->name, error))
        return false;
    ReviewCaller caller = {output, g_cancellable_get_fd(cancellable), relay_notice, workspace};
    g_autoptr(GError) failure = nullptr;
    bool done = review_run(request, &caller, &failure);
    if (caller.cancel_fd >= 0)
        g_cancellable_release_fd(cancellable);
    if (done)
        return true;
    if (failure->code != BERTH_ERROR_STOPPED || !g_cancellable_set_error_if_cancelled(cancellable, error))
        g_propagate_error(error, g_steal_pointer(&failure));
    return false;
}

gboolean berth_workspace_write_diff(BerthWorkspace *workspace, const char *const *paths,
                                    BerthDiffFormat format, int fd, GError **error)
{
    g_autoptr(ReviewRequest) request = review_request_new(REVIEW_DIFF, workspace->name, paths);
    request->format = format;
    if (fd < 0)
        return fail(error, BERTH_ERROR_INVALID, "the diff has no descriptor to go to");
    return run_request(workspace, request, fd, nullptr, error);
}

GBytes *berth_workspace_diff(BerthWorkspace *workspace, const char *const *paths, BerthDiffFormat format,
                             GCancellable *cancellable, GError **error)
{
    if (g_cancellable_set_error_if_cancelled(cancellable, error))
        return nullptr;
    auto_fd memory = memfd_create("diff", MFD_CLOEXEC);
    if (!berth_workspace_write_diff(workspace, paths, format, memory, error))
        return nullptr;
    g_autoptr(GMappedFile) file = g_mapped_file_new_from_fd(memory, false, error);
    return file ? g_mapped_file_get_bytes(file) : nullptr;
}

gboolean berth_workspace_apply(BerthWorkspace *workspace, const char *const *paths, gboolean force,
                               GCancellable *cancellable, GError **error)
{
    g_autoptr(ReviewRequest) request = review_request_new(REVIEW_APPLY, workspace->name, paths);
    request->force = force;
    return run_request(workspace, request, -1, cancellable, error);
}

/* The keeper unmounts a review share for as long as its stored changes are edited. */
static bool discard_from(BerthWorkspace *workspace, Channel **keeper, const Share *share,
                         const char *const *paths, bool force, GCancellable *cancellable, GError **error)
{
    g_autoptr(ReviewRequest) request = review_request_new(REVIEW_DISCARD, workspace->name, paths);
    g_ptr_array_add(request->shares, record_copy(share));
    if (share_is_held(share))
        return run_request(workspace, request, -1, cancellable, error);
    if (!*keeper)
        *keeper = keeper_connect(workspace, OPEN_STOPPED, nullptr, nullptr, cancellable, error);
    if (!*keeper)
        return false;
    GVariant *hold = g_variant_new("(^ayb)", share->target, force);
    if (!keeper_call(workspace, *keeper, MSG_HOLD_REVIEW, hold, cancellable, error))
        return false;
    if (!run_request(workspace, request, -1, nullptr, error))
        return false;
    return keeper_call(workspace, *keeper, MSG_DONE, nullptr, cancellable, error);
}

gboolean berth_workspace_discard(BerthWorkspace *workspace, const char *const *paths, gboolean force,
                                 GCancellable *cancellable, GError **error)
{
    g_autoptr(ReviewRequest) plan = review_request_new(REVIEW_PLAN_DISCARD, workspace->name, paths);
    if (!run_request(workspace, plan, -1, cancellable, error))
        return false;
    g_autoptr(Channel) keeper = nullptr;
    FOR_EACH (const Share, share, plan->shares)
        if (!discard_from(workspace, &keeper, share, paths, force, cancellable, error))
            return false;
    return true;
}
