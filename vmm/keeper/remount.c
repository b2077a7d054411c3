#include "keeper/remount.h"

#include "view/plan.h"

struct Remount {
    Shares *shares;
    Sandbox *sandbox;
    char *target;
    RemountKind kind;
    bool has_changed_anything, is_covered;

    /* Of the step under way. */
    bool force;
    const Spec *definition;
    Callback done;
};

static void set_barrier(const Remount *remount, BarrierLevel level)
{
    barrier_set(shares_barrier(remount->shares), level, remount->target);
}

Remount *remount_new(Shares *shares, const char *target, RemountKind kind)
{
    Remount *remount = g_new(Remount, 1);
    *remount = (Remount){shares, shares_sandbox(shares), g_strdup(target), kind};
    set_barrier(remount, BARRIER_USERS);
    return remount;
}

void remount_free(Remount *remount)
{
    set_barrier(remount, BARRIER_OPEN);
    g_free(remount->target);
    g_free(remount);
}

static void release(gpointer state, Callback next)
{
    const Remount *remount = state;
    set_barrier(remount, BARRIER_EVERYONE);
    GVariant *body = g_variant_new("(^ayb)", remount->target, (gboolean)remount->force);
    agent_call(sandbox_agent(remount->sandbox), MSG_RELEASE, body, next);
}

static void detach(gpointer state, Callback next)
{
    Remount *remount = state;
    remount->has_changed_anything = true;
    remount->is_covered = false;
    shares_detach(remount->shares, remount->target, next);
}

/* Whatever holds a cover, or a mount that is being undone, cannot be waited for. */
static void unmount_by_force(gpointer state, Callback next)
{
    static const Step steps[] = {release, detach, nullptr};
    Remount *remount = state;
    remount->force = true;
    steps_run(steps, remount, next);
}

static bool is_worth_covering(const Remount *remount)
{
    const Spec *spec = shares_spec(remount->shares);
    /* Root could enter the cover, and would find it empty. */
    return !spec->root && share_has_review_below(spec, remount->target);
}

/* Without the cover every command goes on waiting, which is slower and just as safe. */
static void on_covered(const GError *error, gpointer data)
{
    Remount *remount = data;
    if (error)
        g_debug("cannot cover %s, so all commands wait: %s", remount->target, error->message);
    else
        set_barrier(remount, BARRIER_USERS);
    callback_run(callback_take(&remount->done), nullptr);
}

static void cover(gpointer state, Callback next)
{
    Remount *remount = state;
    if (!is_worth_covering(remount)) {
        callback_run(next, nullptr);
        return;
    }
    Layer *layer = record_new(&layer_type);
    layer->source = g_strdup(HELPER_BLANK_FOLDER);
    layer->path = g_strconcat(EXPORT_SHARES, remount->target, nullptr);
    layer->read_only = true;
    g_autoptr(GPtrArray) layers = g_ptr_array_new_with_free_func(record_free);
    g_ptr_array_add(layers, layer);
    g_autoptr(GPtrArray) mounts = strings_new();
    if (!plan_outer_share(shares_spec(remount->shares), &(Share){.target = remount->target}))
        strings_add(mounts, remount->target, nullptr);
    remount->is_covered = true;
    remount->done = next;
    sandbox_mount(remount->sandbox, layers, mounts, (Callback){on_covered, remount});
}

void remount_take_down(Remount *remount, bool force, Callback done)
{
    static const Step steps[] = {release, detach, cover, nullptr};
    if (!remount->sandbox || remount->kind != REMOUNT_IN_PLACE) {
        callback_run(done, nullptr);
        return;
    }
    g_debug("unmounting %s%s", remount->target, force ? ", and ending what uses it" : "");
    remount->force = force;
    steps_run(steps, remount, done);
}

static void update(gpointer state, Callback next)
{
    Remount *remount = state;
    remount->has_changed_anything = true;
    shares_update(remount->shares, remount->definition, next);
}

static void prepare_reviews(gpointer state, Callback next)
{
    const Remount *remount = state;
    shares_prepare_reviews(remount->shares, remount->target, next);
}

static void uncover(gpointer state, Callback next)
{
    const Remount *remount = state;
    if (remount->is_covered)
        unmount_by_force(state, next);
    else
        callback_run(next, nullptr);
}

static void mount_shares(gpointer state, Callback next)
{
    const Remount *remount = state;
    g_debug("mounting the shares at or below %s", remount->target);
    shares_mount(remount->shares, remount->target, next);
}

static void lower_barrier(gpointer state, Callback next)
{
    set_barrier(state, BARRIER_USERS);
    callback_run(next, nullptr);
}

static void bring_up(gpointer state, Callback next)
{
    static const Step steps[] = {update, prepare_reviews, uncover, mount_shares, lower_barrier, nullptr};
    const Remount *remount = state;
    if (remount->kind == REMOUNT_NOTHING)
        update(state, next);
    else
        steps_run(steps, state, next);
}

void remount_bring_up(Remount *remount, const Spec *definition, Callback done)
{
    remount->definition = definition;
    if (remount->sandbox)
        bring_up(remount, done);
    else
        callback_run(done, nullptr);
}

static void on_undone(const GError *error, gpointer data)
{
    Remount *remount = data;
    if (error)
        sandbox_fail(remount->sandbox, error);
    callback_run(callback_take(&remount->done), error);
}

void remount_undo(Remount *remount, const Spec *definition, Callback done)
{
    static const Step with_mounts[] = {unmount_by_force, bring_up, nullptr};
    static const Step without_mounts[] = {bring_up, nullptr};
    if (!remount || !remount->has_changed_anything) {
        callback_run(done, nullptr);
        return;
    }
    g_debug("putting back the shares at or below %s", remount->target);
    remount->definition = definition;
    remount->done = done;
    steps_run(remount->kind == REMOUNT_NOTHING ? without_mounts : with_mounts, remount,
              (Callback){on_undone, remount});
}
