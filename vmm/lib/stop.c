/*
 * Stops and removes workspaces. The keeper is ended by signals and not by a request, since those also reach
 * one that hangs or is of another version. Whoever then holds the workspace's lock knows that nothing runs in
 * it.
 */
#include "lib/private.h"

#include "changes/held.h"
#include "changes/review.h"
#include "state/staged.h"

#include <poll.h>
#include <signal.h>
#include <sys/pidfd.h>
#include <sys/socket.h>

static constexpr int STOP_DEADLINE_MS = 10'000;
static constexpr gint64 LOCK_DEADLINE_US = (gint64)30 * G_USEC_PER_SEC;
static constexpr gulong LOCK_PAUSE_US = 10'000;

int keeper_open_pidfd(const Store *store)
{
    auto_fd connection = store_connect(store);
    struct ucred peer;
    socklen_t size = sizeof peer;
    if (connection < 0 || getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &size) < 0)
        return -1;
    auto_fd keeper = pidfd_open(peer.pid, 0);
    /* If it is still connected now, its pid was not given to another process before the pidfd was opened. */
    if (poll(&(struct pollfd){connection, POLLRDHUP, 0}, 1, 0) != 0)
        return -1;
    return g_steal_fd(&keeper);
}

/* Whether this worked is shown by the lock, so the results of the calls do not matter. */
static void end_keeper(const Store *store, GCancellable *cancellable)
{
    auto_fd keeper = keeper_open_pidfd(store);
    if (keeper < 0)
        return;
    g_debug("sending SIGTERM to the keeper of workspace %s", store->name);
    (void)pidfd_send_signal(keeper, SIGTERM, nullptr, 0);
    int cancel_fd = g_cancellable_get_fd(cancellable);
    struct pollfd ended[] = {{keeper, POLLIN, 0}, {cancel_fd, POLLIN, 0}};
    if (TEMP_FAILURE_RETRY(poll(ended, G_N_ELEMENTS(ended), STOP_DEADLINE_MS)) == 0) {
        g_debug("sending SIGKILL, since it has not ended within %d ms", STOP_DEADLINE_MS);
        (void)pidfd_send_signal(keeper, SIGKILL, nullptr, 0);
    }
    if (cancel_fd >= 0)
        g_cancellable_release_fd(cancellable);
}

/* The workspace of a detached run goes when it stops. */
static bool is_gone(const Store *store)
{
    return access(store->path, F_OK) < 0 && errno == ENOENT;
}

/* Tries again and again, since a keeper that is only starting does not listen yet. */
static bool stop_and_lock(Store *store, GCancellable *cancellable, GError **error)
{
    gint64 deadline = g_get_monotonic_time() + LOCK_DEADLINE_US;
    while (true) {
        if (g_cancellable_set_error_if_cancelled(cancellable, error))
            return false;
        end_keeper(store, cancellable);
        if (!store_is_locked(store) || g_get_monotonic_time() > deadline)
            break;
        g_usleep(LOCK_PAUSE_US);
    }
    if (is_gone(store))
        return true;
    return store_lock(store, error);
}

/* Delivers the granted files that a keeper left when it crashed. Returns false if any had to be rescued. */
static bool recover_new_files(BerthWorkspace *workspace, const Store *store)
{
    g_autoptr(GPtrArray) sentences = staged_recover(store);
    FOR_EACH (const char, sentence, sentences)
        notify(workspace, BERTH_NOTICE_WARNING, "after an earlier command, %s", sentence);
    return sentences->len == 0;
}

gboolean berth_workspace_stop(BerthWorkspace *workspace, GCancellable *cancellable, GError **error)
{
    g_autoptr(Store) store = store_open(workspace->name, error);
    if (!store || !stop_and_lock(store, cancellable, error))
        return false;
    recover_new_files(workspace, store);
    return store_write_status(store, nullptr, error);
}

static bool check_nothing_unapplied(const Store *store, GError **error)
{
    g_autofree char *reviews = store_file(store, STORE_REVIEWS);
    if (access(reviews, F_OK) < 0 && errno == ENOENT)
        return true;
    g_autoptr(Spec) spec = store_read_spec(store, error);
    if (!spec)
        return false;
    g_ptr_array_extend_and_steal(spec->shares, held_shares(store));
    FOR_EACH (const Share, share, spec->shares)
        if (share->mode == SHARE_REVIEW && !review_check_settled(store, share, error))
            return false;
    return true;
}

gboolean berth_workspace_remove(BerthWorkspace *workspace, gboolean force, GCancellable *cancellable,
                                GError **error)
{
    g_autoptr(Store) store = store_open(workspace->name, error);
    if (!store)
        return false;
    /* Checked before stopping, so that a refusal disturbs nothing, and after, when nothing can write any
     * more. */
    if (!force && !check_nothing_unapplied(store, error))
        return false;
    if (!stop_and_lock(store, cancellable, error))
        return false;
    if (is_gone(store))
        return true;
    if (!recover_new_files(workspace, store) && !force)
        return fail(error, BERTH_ERROR_CONFLICT,
                    "workspace '%s' holds a file that could not be delivered; copy it, and remove the "
                    "workspace again",
                    store->name);
    if (!force && !check_nothing_unapplied(store, error))
        return false;
    /* Or its temporary files would stay in the user's folder. A damaged workspace must still be removable. */
    g_autoptr(GError) unfinished = nullptr;
    if (!review_recover(store, &unfinished))
        notify(workspace, BERTH_NOTICE_WARNING, "an interrupted apply could not be finished: %s",
               unfinished->message);
    return store_remove(store, error);
}
