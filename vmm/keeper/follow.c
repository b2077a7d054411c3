#include "keeper/follow.h"

#include "keeper/remount.h"
#include "view/plan.h"

typedef struct {
    Definition *definition;
    Shares *shares;
    bool only_files;
    Callback done;

    /* The share whose turn it is. */
    Share *share;
    bool is_file;
    Remount *remount;
} Follow;

static SourceState state_of(const Shares *shares, const Share *share, GError **error)
{
    return sources_check(shares_sources(shares), share, error);
}

bool follow_check(const Shares *shares, bool *is_needed, GError **error)
{
    *is_needed = false;
    FOR_EACH (const Share, share, shares_spec(shares)->shares) {
        SourceState state = state_of(shares, share, error);
        if (state == SOURCE_MISSING)
            return false;
        *is_needed |= state != SOURCE_CURRENT;
    }
    return true;
}

void follow_warn(const Shares *shares, Client *client)
{
    FOR_EACH (const Share, share, shares_spec(shares)->shares) {
        SourceState state = state_of(shares, share, nullptr);
        if (!share->own && (state == SOURCE_MISSING || state == SOURCE_REPLACED))
            client_notify(
                client, BERTH_NOTICE_WARNING,
                "the share %s was moved, removed or replaced while the command ran, and the command "
                "went on using the old one",
                share->source);
    }
}

/* Outer shares come first, because mounting one mounts all that are inside it. */
static const Share *find_replaced(const Shares *shares, bool only_files, bool *is_file)
{
    g_autoptr(GPtrArray) sorted = plan_shares_below(shares_spec(shares), "/");
    FOR_EACH (const Share, share, sorted) {
        SourceState state = state_of(shares, share, nullptr);
        *is_file = state == SOURCE_FILE_REPLACED;
        if (*is_file || (state == SOURCE_REPLACED && !only_files))
            return share;
    }
    return nullptr;
}

/* A process that has the old file open keeps it, as it does on the host. */
static void detach_file(gpointer state, Callback next)
{
    const Follow *follow = state;
    barrier_set(shares_barrier(follow->shares), BARRIER_EVERYONE, follow->share->target);
    shares_detach(follow->shares, follow->share->target, next);
}

static void take_down_folder(gpointer state, Callback next)
{
    const Follow *follow = state;
    g_autoptr(GError) error = nullptr;
    bool is_needed;
    /* A missing source of an inner share would make the way back fail too. */
    if (!follow_check(follow->shares, &is_needed, &error)) {
        callback_run(next, error);
        return;
    }
    if (share_check_now(follow->share, shares_spec(follow->shares), &error))
        remount_take_down(follow->remount, false, next);
    else
        callback_run(next, error);
}

static void bring_up(gpointer state, Callback next)
{
    const Follow *follow = state;
    remount_bring_up(follow->remount, definition_spec(follow->definition), next);
}

static void end_turn(Follow *follow)
{
    g_clear_pointer(&follow->remount, remount_free);
    g_clear_pointer(&follow->share, record_free);
}

static void follow_next_share(gpointer state, Callback next)
{
    static const Step for_file[] = {detach_file, bring_up, follow_next_share, nullptr};
    static const Step for_folder[] = {take_down_folder, bring_up, follow_next_share, nullptr};
    Follow *follow = state;
    end_turn(follow);
    const Share *share = find_replaced(follow->shares, follow->only_files, &follow->is_file);
    if (!share) {
        callback_run(next, nullptr);
        return;
    }
    g_debug("the host has replaced %s, so it is mounted again", share->source);
    follow->share = record_copy(share);
    follow->remount = remount_new(follow->shares, share->target, REMOUNT_IN_PLACE);
    steps_run(follow->is_file ? for_file : for_folder, follow, next);
}

/* A file is often missing for a moment while it is saved, which must not break the workspace. */
static void undo(gpointer state, Callback next)
{
    const Follow *follow = state;
    if (!follow->is_file) {
        remount_undo(follow->remount, definition_spec(follow->definition), next);
        return;
    }
    sources_note_failed_mount(shares_sources(follow->shares), follow->share->target);
    callback_run(next, nullptr);
}

static void finish(const GError *error, gpointer data)
{
    g_autofree Follow *follow = data;
    g_autoptr(GError) explained = error ? g_error_copy(error) : nullptr;
    if (follow->share && g_error_matches(error, BERTH_ERROR, BERTH_ERROR_BUSY))
        g_prefix_error(
            &explained,
            "the host has replaced the share %s, and the old one is in use; run 'berth mount' on it "
            "again, or 'berth stop': ",
            follow->share->source);
    if (explained)
        g_debug("cannot follow a replaced share: %s", explained->message);
    end_turn(follow);
    callback_run(follow->done, explained);
}

static void start(Definition *definition, Shares *shares, bool only_files, Callback done)
{
    static const Step steps[] = {follow_next_share, nullptr};
    Follow *follow = g_new(Follow, 1);
    *follow = (Follow){definition, shares, only_files, done};
    definition_change(definition, steps, undo, follow, (Callback){finish, follow});
}

void follow_all(Definition *definition, Shares *shares, Callback done)
{
    start(definition, shares, false, done);
}

void follow_files(Definition *definition, Shares *shares)
{
    bool is_file;
    if (find_replaced(shares, true, &is_file))
        start(definition, shares, true, (Callback){});
}
