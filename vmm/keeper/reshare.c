/* Adds, changes and removes shares. A change that fails leaves the workspace as it was. */
#include "keeper/keeper.h"

#include "changes/review.h"
#include "util/files.h"

typedef enum {
    REMOUNT_NOTHING, /* the same mounts serve */
    REMOUNT_ON_TOP,  /* holders of the old mount have no more than the new one gives */
    REMOUNT_IN_PLACE,
} Remount;

/* Whether the share would lie over no other, and in no folder of the user's. */
static bool covers_nothing(const Keeper *keeper, const Share *share)
{
    if (!keeper->spec)
        return false;
    const Share *outer = plan_outer_share(keeper->spec, share);
    g_autoptr(GPtrArray) below = plan_shares_below(keeper->spec, share->target);
    return below->len == 0 && (!outer || outer->own);
}

static Remount classify(const Keeper *keeper, const Share *old, const Share *share)
{
    if (!old && covers_nothing(keeper, share))
        return REMOUNT_ON_TOP;
    if (!old || !share || !g_str_equal(old->source, share->source) || !shares_source_is_current(keeper, old))
        return REMOUNT_IN_PLACE;
    if (old->mode == share->mode || (is_plainly_writable(old->mode) && is_plainly_writable(share->mode)))
        return REMOUNT_NOTHING;
    return old->mode == SHARE_RO && is_plainly_writable(share->mode) &&
                   g_file_test(share->source, G_FILE_TEST_IS_DIR)
               ? REMOUNT_ON_TOP
               : REMOUNT_IN_PLACE;
}

static bool release(Keeper *keeper, const char *target, bool force, GError **error)
{
    return !keeper->sandbox ||
           (sandbox_call(keeper->sandbox, MSG_RELEASE, g_variant_new("(^ayb)", target, force), error) &&
            shares_detach(keeper, target, error));
}

static bool mount_definition(Keeper *keeper, const char *target, bool attach, GError **error)
{
    return !keeper->sandbox || (shares_prepare(keeper, error) && shares_refresh(keeper, error) &&
                                (!attach || shares_attach(keeper, target, error)));
}

/* A workspace that cannot be put back is broken, rather than left with shares that its definition lacks. */
static void roll_back(Keeper *keeper, const char *target, Remount how)
{
    bool remount = how != REMOUNT_NOTHING;
    if (!keeper->failure && (!remount || release(keeper, target, true, &keeper->failure)))
        mount_definition(keeper, target, remount, &keeper->failure);
}

static bool check_no_changes_lost(const Keeper *keeper, const Share *old, Remount how, GError **error)
{
    return !old || old->mode != SHARE_REVIEW || how == REMOUNT_NOTHING ||
           review_check_settled(keeper->store, old, error);
}

static Spec *changed_definition(const Keeper *keeper, const char *target, const Share *share, Remount how)
{
    Spec *next = record_copy(keeper->definition);
    Share *old = spec_find_share(next, target);
    if (how == REMOUNT_NOTHING) {
        old->mode = share->mode;
    } else if (old && share) {
        guint index;
        g_ptr_array_find(next->shares, old, &index);
        g_ptr_array_remove_index(next->shares, index);
        g_ptr_array_insert(next->shares, (int)index, record_copy(share));
    } else if (share) {
        g_ptr_array_add(next->shares, record_copy(share));
    } else {
        g_ptr_array_remove(next->shares, old);
    }
    return next;
}

static bool switch_definition(Keeper *keeper, Spec *next, const char *target, Remount how, GError **error)
{
    g_autoptr(Spec) previous = g_steal_pointer(&keeper->definition);
    keeper->definition = next;
    if (mount_definition(keeper, target, how != REMOUNT_NOTHING, error) &&
        store_write_spec(keeper->store, next, error))
        return true;
    record_free(next);
    keeper->definition = g_steal_pointer(&previous);
    roll_back(keeper, target, how);
    return false;
}

bool reshare(Keeper *keeper, const char *target, Share *share, bool force, GError **error)
{
    const Share *present = spec_find_share(keeper->definition, target);
    g_autoptr(Share) old = present ? record_copy(present) : nullptr;
    if (!old && !share)
        return fail(error, BERTH_ERROR_NOT_FOUND, "nothing is shared at %s; 'berth inspect' lists the shares",
                    target);
    if (!old && !shares_check_count(keeper->definition->shares->len + 1, error))
        return false;
    if (share)
        shares_adopt(keeper, share);
    Remount how = classify(keeper, old, share);
    if ((share && !shares_check(keeper, share, error)) || !check_no_changes_lost(keeper, old, how, error) ||
        (how == REMOUNT_IN_PLACE && !release(keeper, target, force, error)))
        return false;
    /* Again, now that nothing can write any more. */
    if (!check_no_changes_lost(keeper, old, how, error)) {
        roll_back(keeper, target, how);
        return false;
    }
    if (!switch_definition(keeper, changed_definition(keeper, target, share, how), target, how, error))
        return false;
    if (old && old->changes && how != REMOUNT_NOTHING) {
        g_autofree char *folder = store_review_folder(keeper->store, old);
        remove_tree(AT_FDCWD, folder, nullptr);
    }
    shares_audit(keeper, share ? "mount" : "umount", share ? share : old);
    return true;
}

bool reshare_hold_review(Client *client, const char *target, bool force, GError **error)
{
    Keeper *keeper = client->keeper;
    const Share *share = spec_find_share(keeper->definition, target);
    if (!share || share->mode != SHARE_REVIEW)
        return fail(error, BERTH_ERROR_NOT_FOUND, "%s is no longer a review share", target);
    if (!release(keeper, target, force, error))
        return false;
    client_answer(client, nullptr);
    while (client->link && !client->waiting && !keeper->stopping)
        g_main_context_iteration(nullptr, true);
    g_auto(Message) word = {0};
    if (client->waiting)
        client_take_request(client, &word);
    if (keeper->stopping || keeper->failure || mount_definition(keeper, target, true, &keeper->failure))
        return true;
    g_propagate_error(error, g_error_copy(keeper->failure));
    return false;
}
