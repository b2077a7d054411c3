#include "keeper/share-change.h"

#include "changes/review.h"
#include "keeper/remount.h"
#include "util/files.h"

typedef struct {
    Definition *definition;
    Shares *shares;
    const AuditLog *audit;
    Callback done;

    /* What was asked. */
    Client *client;
    char *target;
    Share *share;
    bool force;
    struct stat *approved;

    /* The plan. */
    Share *old;
    RemountKind kind;
    bool keeps_changes; /* of an old review share */
    Spec *next;
    Remount *remount;
    GError *leftover; /* why the old share's folder of changes is still there */
} ShareChange;

static bool check_approved_source(const ShareChange *change, GError **error)
{
    struct stat present;
    if (!change->approved)
        return true;
    if (lstat(change->share->source, &present) < 0 || !is_same_file(change->approved, &present))
        return fail(error, BERTH_ERROR_NOT_FOUND, "%s is missing, or was replaced after it was asked for",
                    change->share->source);
    return true;
}

static bool make_plan(ShareChange *change, GError **error)
{
    const Spec *definition = definition_spec(change->definition);
    const Share *old = spec_find_share(definition, change->target);
    if (!client_is_connected(change->client))
        return fail(error, BERTH_ERROR_FAILED, "the caller has gone");
    if (!old && !change->share)
        return fail(error, BERTH_ERROR_NOT_FOUND, "nothing is shared at %s; 'berth inspect' lists the shares",
                    change->target);
    if (!old && !share_check_count(definition->shares->len + 1, error))
        return false;
    if (change->share) {
        share_adopt(change->share, definition);
        if (!check_approved_source(change, error) || !share_check_now(change->share, definition, error))
            return false;
    }
    change->old = old ? record_copy(old) : nullptr;
    change->kind = share_remount_kind(shares_spec(change->shares), old, change->share);
    change->next = share_changed_definition(definition, change->target, change->share, change->kind);
    change->keeps_changes = change->kind == REMOUNT_NOTHING;
    /* The old mount serves no more if the host has replaced its source. */
    if (old && sources_check(shares_sources(change->shares), old, nullptr) != SOURCE_CURRENT)
        change->kind = REMOUNT_IN_PLACE;
    return true;
}

static void plan(gpointer state, Callback next)
{
    g_autoptr(GError) error = nullptr;
    bool is_planned = make_plan(state, &error);
    callback_run(next, is_planned ? nullptr : error);
}

static bool drops_changes(const ShareChange *change)
{
    return change->old && change->old->mode == SHARE_REVIEW && !change->keeps_changes;
}

static bool check_nothing_unapplied(gpointer data, GError **error)
{
    const ShareChange *change = data;
    return review_check_settled(definition_store(change->definition), change->old, error);
}

static void refuse_to_lose_changes(gpointer state, Callback next)
{
    if (drops_changes(state))
        run_in_thread(check_nothing_unapplied, state, next);
    else
        callback_run(next, nullptr);
}

static void take_down(gpointer state, Callback next)
{
    ShareChange *change = state;
    change->remount = remount_new(change->shares, change->target, change->kind);
    remount_take_down(change->remount, change->force, next);
}

static void bring_up(gpointer state, Callback next)
{
    const ShareChange *change = state;
    remount_bring_up(change->remount, change->next, next);
}

static void save(gpointer state, Callback next)
{
    const ShareChange *change = state;
    definition_save(change->definition, change->next, next);
}

static void undo(gpointer state, Callback next)
{
    const ShareChange *change = state;
    remount_undo(change->remount, definition_spec(change->definition), next);
}

/* Nothing is left to undo from here on. */
static void commit(gpointer state, Callback next)
{
    ShareChange *change = state;
    g_clear_pointer(&change->remount, remount_free);
    if (change->share)
        audit_log_share(change->audit, "mount", change->share, change->client);
    else
        audit_log_share(change->audit, "umount", change->old, change->client);
    callback_run(next, nullptr);
}

static bool remove_folder_of_changes(gpointer data, GError **error)
{
    ShareChange *change = data;
    g_autofree char *folder = store_review_folder(definition_store(change->definition), change->old);
    /* The change has been made, so a failure becomes a warning. */
    (void)remove_tree(AT_FDCWD, folder, &change->leftover);
    return true;
}

static void remove_old_changes(gpointer state, Callback next)
{
    if (drops_changes(state))
        run_in_thread(remove_folder_of_changes, state, next);
    else
        callback_run(next, nullptr);
}

static void finish(const GError *error, gpointer data)
{
    g_autofree ShareChange *change = data;
    if (change->leftover)
        client_notify(change->client, BERTH_NOTICE_WARNING,
                      "%s; 'berth rm' frees that space with the workspace", change->leftover->message);
    g_clear_error(&change->leftover);
    g_clear_pointer(&change->remount, remount_free);
    g_clear_pointer(&change->next, record_free);
    g_clear_pointer(&change->old, record_free);
    g_clear_pointer(&change->share, record_free);
    g_free(change->approved);
    g_free(change->target);
    client_unref(change->client);
    callback_run(change->done, error);
}

void share_change_start(Definition *definition, Shares *shares, const AuditLog *audit,
                        const ShareRequest *request, Callback done)
{
    static const Step steps[] = {
        plan,      refuse_to_lose_changes, /* first, so that a refusal disturbs nothing */
        take_down, refuse_to_lose_changes, /* again, now that nothing can write any more */
        bring_up,  save,
        commit,    remove_old_changes,
        nullptr,
    };
    ShareChange *change = g_new(ShareChange, 1);
    *change = (ShareChange){
        .definition = definition,
        .shares = shares,
        .audit = audit,
        .done = done,
        .client = client_ref(request->client),
        .target = g_strdup(request->target),
        .share = request->share ? record_copy(request->share) : nullptr,
        .force = request->force,
        .approved = g_memdup2(request->approved, sizeof *request->approved),
    };
    definition_change(definition, steps, undo, change, (Callback){finish, change});
}
