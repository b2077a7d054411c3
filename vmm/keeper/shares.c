/* Keeps the view, the agent's mounts, the watcher and the guard in line with the workspace's shares. */
#include "keeper/keeper.h"

#include "base/mounts.h"
#include "changes/review.h"
#include "state/audit.h"
#include "util/places.h"

void shares_adopt(const Keeper *keeper, Share *share)
{
    if (keeper->definition->read_only)
        share->mode = SHARE_RO;
    g_free(share->changes);
    share->changes = share->mode == SHARE_REVIEW ? g_uuid_string_random() : nullptr;
}

void shares_audit(Keeper *keeper, const char *event, const Share *share)
{
    GString *line = keeper_audit(keeper, event);
    audit_text(line, "source", share->source);
    audit_text(line, "target", share->target);
    audit_text(line, "mode", share_mode_names[share->mode]);
    keeper_write_audit(keeper, line, nullptr);
}

bool shares_check(const Keeper *keeper, const Share *share, GError **error)
{
    /* An admin's change reaches workspaces that are running. */
    g_autoptr(Policy) fresh = keeper->opened ? policy_load(POLICY_FILE, error) : nullptr;
    const Policy *policy = keeper->opened ? fresh : keeper->gate->policy;
    if (!policy || !plan_check_share(keeper->definition, share, error) ||
        (!share->own && !policy_check_folder(policy, share->source, error)))
        return false;
    if ((share->mode == SHARE_REVIEW || share->mode == SHARE_NODELETE) &&
        g_file_test(share->source, G_FILE_TEST_IS_REGULAR))
        return fail(error, BERTH_ERROR_INVALID, "%s is a file, and %s is for folders; share it as rw or ro",
                    share->source, share_mode_names[share->mode]);
    /* One of berth's folders that did not exist could not be masked, and a command could make it. */
    g_autoptr(GPtrArray) own = own_folders();
    FOR_EACH (const char, folder, own)
        if (share->mode != SHARE_RO && path_below(folder, share->source) &&
            g_mkdir_with_parents(folder, 0700) < 0 && errno != EROFS)
            return fail_errno(error, "cannot keep %s from commands", folder);
    return true;
}

static bool make_own_folder(const char *path, GError **error)
{
    return g_mkdir_with_parents(path, 0700) == 0 || fail_errno(error, "cannot make %s", path);
}

bool shares_check_count(guint count, GError **error)
{
    return count <= MAX_SHARES ||
           fail(error, BERTH_ERROR_INVALID,
                "a workspace can have at most %d shares; share a folder above them", MAX_SHARES);
}

bool shares_prepare(Keeper *keeper, GError **error)
{
    if (!shares_check_count(keeper->definition->shares->len, error))
        return false;
    FOR_EACH (const Share, share, keeper->definition->shares)
        if ((!keeper->opened && !shares_check(keeper, share, error)) ||
            (share->own && !make_own_folder(share->source, error)))
            return false;
    g_clear_pointer(&keeper->spec, record_free);
    keeper->spec = record_copy(keeper->definition);
    if (keeper->store) {
        g_autofree char *home = store_file(keeper->store, STORE_HOME);
        Share *share = share_new(home, spec_home(keeper->spec), SHARE_RW);
        share->own = true;
        g_ptr_array_add(keeper->spec->shares, share);
    }
    g_clear_pointer(&keeper->rules, g_ptr_array_unref);
    keeper->rules = rules_new(keeper->spec);
    return true;
}

static Layer *layer_of(const Keeper *keeper, const Share *share)
{
    Layer *layer = plan_layer(keeper->spec, keeper->rules, share, EXPORT_SHARES);
    layer->needs_unique_inodes = !sandbox_backend(keeper->sandbox)->shares_kernel;
    if (share->mode == SHARE_REVIEW && keeper->store)
        layer->review_folder = store_review_folder(keeper->store, share);
    else if (share->mode == SHARE_REVIEW)
        layer->read_only = true; /* a throwaway workspace has nowhere to keep changes */
    return layer;
}

static Layout *layout_of(const Keeper *keeper)
{
    Layout *layout = record_new(&layout_type);
    g_autoptr(GPtrArray) shares = plan_shares_below(keeper->spec, "/");
    FOR_EACH (const Share, share, shares)
        g_ptr_array_add(layout->layers, layer_of(keeper, share));
    return layout;
}

static guint64 source_inode(const Share *share, bool *folder)
{
    struct stat status = {0};
    stat(share->source, &status);
    if (folder)
        *folder = S_ISDIR(status.st_mode);
    return status.st_ino;
}

bool shares_source_is_current(const Keeper *keeper, const Share *share)
{
    const guint64 *mounted =
        keeper->source_inodes ? g_hash_table_lookup(keeper->source_inodes, share->target) : nullptr;
    return !mounted || *mounted == source_inode(share, nullptr);
}

/* An inner share reaches the sandbox as part of the outer one, so only outermost ones go into `mounts`. */
static bool prepare_attach(Keeper *keeper, const Share *share, GPtrArray *mounts, GError **error)
{
    const Share *outer = plan_outer_share(keeper->spec, share);
    bool folder;
    guint64 inode = source_inode(share, &folder);
    if (!keeper->source_inodes)
        keeper->source_inodes = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    g_hash_table_insert(keeper->source_inodes, g_strdup(share->target), g_memdup2(&inode, sizeof inode));
    g_autofree char *below = outer ? path_join("/", path_below(share->target, outer->target)) : nullptr;
    if (!outer)
        strings_add(mounts, share->target, nullptr);
    else if (outer->own)
        make_own_mount_point(outer->source, below, folder);
    return share->mode != SHARE_REVIEW || !keeper->store || review_prepare(keeper->store, share, error);
}

static void on_replaced(gpointer data)
{
    Keeper *keeper = data;
    keeper->sources_replaced = true;
    if (!keeper->failure)
        shares_refresh(keeper, &keeper->failure);
}

static bool watch_share(const Keeper *keeper, const Share *share, GError **error)
{
    const Share *outer = plan_outer_share(keeper->spec, share);
    if (outer && !outer->own &&
        !watcher_add(keeper->watcher, outer->source, path_below(share->target, outer->target), error))
        return false;
    g_autofree char *parent = g_path_get_dirname(share->source);
    return !g_file_test(share->source, G_FILE_TEST_IS_REGULAR) ||
           watcher_add(keeper->watcher, parent, strrchr(share->source, '/') + 1, error);
}

/* Before the mounts, or a file that is replaced between the two would be missed. */
static bool watch_and_guard(Keeper *keeper, const Layout *layout, GError **error)
{
    if (!keeper->watcher)
        keeper->watcher = watcher_new(on_replaced, keeper);
    FOR_EACH (const Layer, layer, layout->layers)
        FOR_EACH (const Mask, mask, layer->masks)
            if (!watcher_add(keeper->watcher, layer->source, mask->path, error))
                return false;
    FOR_EACH (const Share, share, keeper->spec->shares)
        if (!watch_share(keeper, share, error))
            return false;
    return !keeper->guard || guard_set_shares(keeper->guard, keeper->spec, error);
}

static View *view_of(const Keeper *keeper)
{
    return sandbox_backend(keeper->sandbox)->view;
}

static bool prepare_image(Keeper *keeper, Layout *layout, GError **error)
{
    const char *name = keeper->spec->image;
    if (!keeper->store)
        return fail(error, BERTH_ERROR_PROTOCOL, "a throwaway workspace has no place for an image's layer");
    if (!keeper->image && !(keeper->image = image_load(name, error)))
        return false;
    g_autofree char *folder = image_path(name);
    layout->image = path_join(folder, IMAGE_ROOT);
    layout->image_layer = store_file(keeper->store, STORE_LAYER);
    g_autofree char *upper = path_join(layout->image_layer, REVIEW_UPPER);
    g_autofree char *work = path_join(layout->image_layer, REVIEW_WORK);
    /* The root folder has the upper one's mode, and a guest's agent is another user. */
    return make_own_folder(work, error) && make_own_folder(upper, error) &&
           (chmod(upper, 0755) == 0 || fail_errno(error, "cannot prepare %s", upper));
}

bool shares_populate(Keeper *keeper, GPtrArray *mounts, GError **error)
{
    FOR_EACH (const Share, share, keeper->spec->shares)
        if (!prepare_attach(keeper, share, mounts, error))
            return false;
    g_autoptr(Layout) layout = layout_of(keeper);
    layout->user = g_strdup(sandbox_user_name());
    layout->home = g_strdup(spec_home(keeper->spec));
    layout->trust_store = g_strdup(host_trust_store());
    layout->git_name = g_strdup(keeper->spec->git_name);
    layout->git_email = g_strdup(keeper->spec->git_email);
    return (!keeper->spec->image || prepare_image(keeper, layout, error)) &&
           watch_and_guard(keeper, layout, error) && view_populate(view_of(keeper), layout, error);
}

bool shares_refresh(Keeper *keeper, GError **error)
{
    g_autoptr(Layout) layout = layout_of(keeper);
    return watch_and_guard(keeper, layout, error) && view_refresh(view_of(keeper), layout, error);
}

bool shares_attach(Keeper *keeper, const char *target, GError **error)
{
    g_autoptr(GPtrArray) shares = plan_shares_below(keeper->spec, target);
    g_autoptr(GPtrArray) mounts = strings_new();
    FOR_EACH (const Share, share, shares) {
        g_autoptr(Layer) layer = layer_of(keeper, share);
        if (!prepare_attach(keeper, share, mounts, error) || !view_attach(view_of(keeper), layer, error))
            return false;
    }
    return sandbox_call(keeper->sandbox, MSG_MOUNT,
                        g_variant_new_bytestring_array((const char *const *)strings_get(mounts), -1), error);
}

bool shares_detach(Keeper *keeper, const char *target, GError **error)
{
    g_autofree char *path = g_strconcat(EXPORT_SHARES, target, nullptr);
    return view_detach(view_of(keeper), path, error);
}

void shares_note_new_files(Keeper *keeper, Client *client)
{
    g_autoptr(GPtrArray) found = rules_find_new_files(keeper->rules);
    FOR_EACH (const char, path, found) {
        GString *line = keeper_audit(keeper, "protected-name-created");
        audit_text(line, "path", path);
        keeper_write_audit(keeper, line, nullptr);
        client_notify(client, BERTH_NOTICE_WARNING,
                      "%s was created while the command ran; tools on the host may execute what it says, so "
                      "look at it first",
                      path);
    }
    if (found->len > 0 && keeper->sandbox && !keeper->failure)
        shares_refresh(keeper, &keeper->failure);
}

/* An editor saves by putting a new file in the old one's place, and a mount stays with the old one. */
void shares_follow_replaced_files(Keeper *keeper)
{
    keeper->sources_replaced = false;
    FOR_EACH (const Share, share, keeper->spec->shares) {
        struct stat status;
        if (lstat(share->source, &status) == 0 && S_ISREG(status.st_mode) &&
            !shares_source_is_current(keeper, share) && shares_detach(keeper, share->target, nullptr))
            shares_attach(keeper, share->target, nullptr);
    }
}
