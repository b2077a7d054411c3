#include "keeper/share-rules.h"

#include "state/config-files.h"
#include "util/places.h"
#include "view/plan.h"

void share_adopt(Share *share, const Spec *definition)
{
    if (definition->read_only)
        share->mode = SHARE_RO;
    g_free(share->changes);
    share->changes = share->mode == SHARE_REVIEW ? g_uuid_string_random() : nullptr;
}

bool share_check_count(guint count, GError **error)
{
    if (count > MAX_SHARES)
        return fail(error, BERTH_ERROR_INVALID,
                    "a workspace can have at most %d shares; share a folder above them", MAX_SHARES);
    return true;
}

/* One of berth's folders that did not exist could not be masked, and a command could make it. */
static bool make_own_folders_in(const Share *share, GError **error)
{
    g_autoptr(GPtrArray) own = own_folders();
    FOR_EACH (const char, folder, own) {
        if (!path_below(folder, share->source))
            continue;
        if (g_mkdir_with_parents(folder, 0700) < 0 && errno != EROFS)
            return fail_errno(error, "cannot keep %s from commands", folder);
    }
    return true;
}

bool share_check(const Share *share, const Spec *spec, const Policy *policy, GError **error)
{
    if (!plan_check_share(spec, share, error))
        return false;
    if (!share->own && !policy_check_folder(policy, share->source, error))
        return false;
    bool is_for_folders = share->mode == SHARE_REVIEW || share->mode == SHARE_NODELETE;
    if (is_for_folders && g_file_test(share->source, G_FILE_TEST_IS_REGULAR))
        return fail(error, BERTH_ERROR_INVALID, "%s is a file, and %s is for folders; share it as rw or ro",
                    share->source, share_mode_names[share->mode]);
    if (share->mode == SHARE_RO)
        return true;
    return make_own_folders_in(share, error);
}

bool share_check_now(const Share *share, const Spec *spec, GError **error)
{
    g_autoptr(Policy) policy = policy_load(POLICY_FILE, error);
    if (!policy)
        return false;
    return share_check(share, spec, policy, error);
}

bool share_check_all(const Spec *definition, const Policy *policy, GError **error)
{
    if (!share_check_count(definition->shares->len, error))
        return false;
    FOR_EACH (const Share, share, definition->shares)
        if (!share_check(share, definition, policy, error))
            return false;
    return true;
}

bool share_has_review_below(const Spec *spec, const char *target)
{
    FOR_EACH (const Share, share, spec->shares)
        if (share->mode == SHARE_REVIEW && path_below(share->target, target))
            return true;
    return false;
}

/* Whether the share would lie over no other, and in no folder of the user's. */
static bool covers_nothing(const Spec *spec, const Share *share)
{
    const Share *outer = plan_outer_share(spec, share);
    g_autoptr(GPtrArray) below = plan_shares_below(spec, share->target);
    return below->len == 0 && (!outer || outer->own);
}

RemountKind share_remount_kind(const Spec *spec, const Share *old, const Share *share)
{
    if (!old)
        return covers_nothing(spec, share) ? REMOUNT_ON_TOP : REMOUNT_IN_PLACE;
    if (!share || !g_str_equal(old->source, share->source))
        return REMOUNT_IN_PLACE;
    /* rw and nodelete differ only for the guard. */
    if (old->mode == share->mode || (is_plainly_writable(old->mode) && is_plainly_writable(share->mode)))
        return REMOUNT_NOTHING;
    bool is_loosened = old->mode == SHARE_RO && is_plainly_writable(share->mode);
    /* The shares inside are mounted again too, and no two overlays may have one upper folder. */
    if (!is_loosened || share_has_review_below(spec, share->target))
        return REMOUNT_IN_PLACE;
    return g_file_test(share->source, G_FILE_TEST_IS_DIR) ? REMOUNT_ON_TOP : REMOUNT_IN_PLACE;
}

Spec *share_changed_definition(const Spec *definition, const char *target, const Share *share,
                               RemountKind kind)
{
    Spec *next = record_copy(definition);
    Share *old = spec_find_share(next, target);
    /* A review share keeps the folder that holds its changes. */
    if (kind == REMOUNT_NOTHING) {
        old->mode = share->mode;
        return next;
    }
    /* The order counts, because the first share is the default directory. */
    guint index = next->shares->len;
    if (old && g_ptr_array_find(next->shares, old, &index))
        g_ptr_array_remove_index(next->shares, index);
    if (share)
        g_ptr_array_insert(next->shares, (int)index, record_copy(share));
    return next;
}
