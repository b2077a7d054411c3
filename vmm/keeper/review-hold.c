#include "keeper/review-hold.h"

#include "keeper/remount.h"

typedef struct {
    Definition *definition;
    Shares *shares;
    Client *client;
    char *target;
    bool force, was_granted;
    Remount *remount;
    Callback done;
} ReviewHold;

static void take_down(gpointer state, Callback next)
{
    ReviewHold *hold = state;
    const Share *share = spec_find_share(definition_spec(hold->definition), hold->target);
    if (!client_is_connected(hold->client)) {
        callback_fail(next, BERTH_ERROR_FAILED, "the caller has gone");
    } else if (!share || share->mode != SHARE_REVIEW) {
        callback_fail(next, BERTH_ERROR_NOT_FOUND, "%s is no longer a review share", hold->target);
    } else {
        hold->remount = remount_new(hold->shares, hold->target, REMOUNT_IN_PLACE);
        remount_take_down(hold->remount, hold->force, next);
    }
}

static void wait_for_client(gpointer state, Callback next)
{
    ReviewHold *hold = state;
    hold->was_granted = true;
    client_answer(hold->client, nullptr);
    client_await_request(hold->client, next);
}

static void bring_up(gpointer state, Callback next)
{
    const ReviewHold *hold = state;
    remount_bring_up(hold->remount, definition_spec(hold->definition), next);
}

static void undo(gpointer state, Callback next)
{
    const ReviewHold *hold = state;
    remount_undo(hold->remount, definition_spec(hold->definition), next);
}

static void finish(const GError *error, gpointer data)
{
    g_autofree ReviewHold *hold = data;
    g_clear_pointer(&hold->remount, remount_free);
    client_unref(hold->client);
    g_free(hold->target);
    /* A workspace that stops leaves the share unmounted, which is all that the client needed. */
    bool has_served = hold->was_granted && is_stopped_error(error);
    callback_run(hold->done, has_served ? nullptr : error);
}

void review_hold_start(Definition *definition, Shares *shares, Client *client, const char *target, bool force,
                       Callback done)
{
    static const Step steps[] = {take_down, wait_for_client, bring_up, nullptr};
    ReviewHold *hold = g_new(ReviewHold, 1);
    *hold = (ReviewHold){definition, shares, client_ref(client), g_strdup(target), force, .done = done};
    definition_change(definition, steps, undo, hold, (Callback){finish, hold});
}
