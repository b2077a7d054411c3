#include "keeper/shares.h"

#include "base/mounts.h"
#include "changes/review.h"
#include "keeper/environment.h"
#include "keeper/git-setup.h"
#include "util/places.h"
#include "view/plan.h"

struct Shares {
    const Store *store;
    const AuditLog *audit;
    Sandbox *sandbox;
    bool has_git_files; /* in that sandbox's /etc */

    Spec *spec;
    GPtrArray *rules; /* NULL until there is a sandbox */
    Image *image;
    Sources *sources;
    Sentry *sentry;
    Barrier *barrier;
    guint masking_rounds; /* the one under way, and at most one that follows it */
    Watcher *watcher;
    WatchFunc replaced;
    gpointer replaced_data;
};

static void set_spec(Shares *shares, const Spec *definition)
{
    g_clear_pointer(&shares->spec, record_free);
    shares->spec = record_copy(definition);
    if (!shares->store)
        return;
    g_autofree char *home = store_file(shares->store, STORE_HOME);
    Share *share = share_new(home, spec_home(definition), SHARE_RW);
    share->own = true;
    g_ptr_array_add(shares->spec->shares, share);
}

static void on_watched_name_replaced(gpointer data);
static void on_masks_changed(gpointer data);

Shares *shares_new(const Spec *definition, const Store *store, const AuditLog *audit)
{
    Shares *shares = g_new(Shares, 1);
    *shares = (Shares){.store = store, .audit = audit, .sources = sources_new(), .barrier = barrier_new()};
    shares->watcher = watcher_new(on_watched_name_replaced, shares);
    shares->sentry = sentry_new(store, audit, on_masks_changed, shares);
    set_spec(shares, definition);
    return shares;
}

void shares_free(Shares *shares)
{
    sentry_free(shares->sentry);
    watcher_free(shares->watcher);
    barrier_free(shares->barrier);
    sources_free(shares->sources);
    g_clear_pointer(&shares->image, record_free);
    g_clear_pointer(&shares->rules, g_ptr_array_unref);
    record_free(shares->spec);
    g_free(shares);
}

void shares_on_replaced(Shares *shares, WatchFunc replaced, gpointer data)
{
    shares->replaced = replaced;
    shares->replaced_data = data;
}

const Spec *shares_spec(const Shares *shares)
{
    return shares->spec;
}

const GPtrArray *shares_rules(const Shares *shares)
{
    return shares->rules;
}

const Image *shares_image(const Shares *shares)
{
    return shares->image;
}

Sandbox *shares_sandbox(const Shares *shares)
{
    return shares->sandbox;
}

Barrier *shares_barrier(const Shares *shares)
{
    return shares->barrier;
}

Sources *shares_sources(const Shares *shares)
{
    return shares->sources;
}

Sentry *shares_sentry(const Shares *shares)
{
    return shares->sentry;
}

void shares_use_sandbox(Shares *shares, Sandbox *sandbox)
{
    sentry_use_sandbox(shares->sentry, sandbox);
    shares->sandbox = sandbox;
    shares->has_git_files = false;
}

static bool make_own_folder(const char *path, GError **error)
{
    if (g_mkdir_with_parents(path, 0700) < 0)
        return fail_errno(error, "cannot make %s", path);
    return true;
}

static void update_rules(Shares *shares)
{
    g_clear_pointer(&shares->rules, g_ptr_array_unref);
    shares->rules = rules_new(shares->spec);
    rules_add_defaults(shares->rules, sentry_masks(shares->sentry), true);
}

bool shares_make_rules(Shares *shares, GError **error)
{
    update_rules(shares);
    if (shares->store && !store_check_in_place(shares->store, error))
        return false;
    FOR_EACH (const Share, share, shares->spec->shares)
        if (share->own && !make_own_folder(share->source, error))
            return false;
    return true;
}

static Layer *layer_of(const Shares *shares, const Share *share)
{
    Layer *layer = plan_layer(shares->spec, shares->rules, share, EXPORT_SHARES);
    layer->needs_unique_inodes = !sandbox_backend(shares->sandbox)->shares_kernel;
    if (share->mode == SHARE_REVIEW && shares->store)
        layer->review_folder = store_review_folder(shares->store, share);
    else if (share->mode == SHARE_REVIEW)
        layer->read_only = true; /* a throwaway workspace has nowhere to keep changes */
    return layer;
}

static Layout *layout_below(const Shares *shares, const char *target)
{
    Layout *layout = record_new(&layout_type);
    g_autoptr(GPtrArray) below = plan_shares_below(shares->spec, target);
    FOR_EACH (const Share, share, below)
        g_ptr_array_add(layout->layers, layer_of(shares, share));
    return layout;
}

/* The mount point of an inner share, and a file that is shared by itself, can be replaced by the host. */
static bool watch_share(const Shares *shares, const Share *share, GError **error)
{
    const Share *outer = plan_outer_share(shares->spec, share);
    if (outer && !outer->own) {
        const char *mount_point = path_below(share->target, outer->target);
        if (!watcher_add(shares->watcher, outer->source, mount_point, error))
            return false;
    }
    if (!g_file_test(share->source, G_FILE_TEST_IS_REGULAR))
        return true;
    g_autofree char *parent = g_path_get_dirname(share->source);
    return watcher_add(shares->watcher, parent, strrchr(share->source, '/') + 1, error);
}

/* This comes before the mounts, or a file that is replaced between the two would be missed. */
static bool watch_and_guard(const Shares *shares, const Layout *layout, GError **error)
{
    FOR_EACH (const Layer, layer, layout->layers)
        FOR_EACH (const Mask, mask, layer->masks)
            if (!mask->is_loose && !watcher_add(shares->watcher, layer->source, mask->path, error))
                return false;
    FOR_EACH (const Share, share, shares->spec->shares)
        if (!watch_share(shares, share, error))
            return false;
    Guard *guard = sandbox_guard(shares->sandbox);
    if (!guard)
        return true;
    g_autoptr(Spec) mounted = sources_as_mounted(shares->sources, shares->spec);
    return guard_set_shares(guard, mounted, error);
}

/* Once, because a guest caches /etc for good. So a spare has none until it is taken. */
static void add_git_files(Shares *shares, Layout *layout)
{
    if (!shares->has_git_files && !shares->spec->spare)
        git_setup_add_files(shares->spec, shares->rules, shares->store != nullptr, layout);
    shares->has_git_files = true;
}

static void on_mask_lost(gpointer shares);

/* `layout` has all shares. */
static void guard_masks(Shares *shares, const Layout *layout)
{
    Guard *guard = sandbox_guard(shares->sandbox);
    if (guard)
        guard_set_masks(guard, layout, shares->spec, on_mask_lost, shares);
}

static void refresh(Shares *shares, Callback done)
{
    g_autoptr(GError) error = nullptr;
    g_autoptr(Layout) layout = layout_below(shares, "/");
    add_git_files(shares, layout);
    guard_masks(shares, layout);
    if (watch_and_guard(shares, layout, &error))
        mounter_refresh(sandbox_mounter(shares->sandbox), g_steal_pointer(&layout), done);
    else
        callback_run(done, error);
}

static void resume_guard(const GError *error, gpointer data)
{
    const Shares *shares = data;
    if (error)
        sandbox_fail(shares->sandbox, error);
    else
        guard_resume(sandbox_guard(shares->sandbox));
}

static void on_mask_lost(gpointer shares)
{
    refresh(shares, (Callback){resume_guard, shares});
}

static void on_masks_restored(const GError *error, gpointer data)
{
    Shares *shares = data;
    if (error)
        sandbox_fail(shares->sandbox, error);
    barrier_end_masking(shares->barrier);
    if (--shares->masking_rounds > 0)
        refresh(shares, (Callback){on_masks_restored, shares});
}

/* The round under way may have passed the file already. One more covers all that happens until it starts. */
static void restore_masks(Shares *shares)
{
    if (shares->masking_rounds == 2)
        return;
    barrier_begin_masking(shares->barrier);
    if (++shares->masking_rounds == 1)
        refresh(shares, (Callback){on_masks_restored, shares});
}

static void on_watched_name_replaced(gpointer data)
{
    Shares *shares = data;
    if (!shares->sandbox)
        return;
    restore_masks(shares);
    if (shares->replaced)
        shares->replaced(shares->replaced_data);
}

void shares_poll(Shares *shares)
{
    watcher_poll(shares->watcher);
}

static void on_masks_changed(gpointer data)
{
    Shares *shares = data;
    if (!shares->sandbox)
        return;
    update_rules(shares);
    restore_masks(shares);
}

void shares_refresh(Shares *shares, Callback done)
{
    g_autoptr(GError) error = nullptr;
    if (shares_make_rules(shares, &error))
        refresh(shares, done);
    else
        callback_run(done, error);
}

static void survey_step(gpointer state, Callback next)
{
    Shares *shares = state;
    sentry_set_shares(shares->sentry, shares->spec, next);
}

static void refresh_step(gpointer shares, Callback next)
{
    shares_refresh(shares, next);
}

void shares_update(Shares *shares, const Spec *definition, Callback done)
{
    static const Step steps[] = {survey_step, refresh_step, nullptr};
    set_spec(shares, definition);
    sources_prune(shares->sources, shares->spec);
    steps_run(steps, shares, done);
}

/* An inner share reaches the sandbox as part of the outer one, so only outermost ones go into `mounts`. */
static void prepare_mounts(const Shares *shares, const char *target, GPtrArray *mounts)
{
    g_autoptr(GPtrArray) below = plan_shares_below(shares->spec, target);
    FOR_EACH (const Share, share, below) {
        bool is_folder = sources_record(shares->sources, share);
        const Share *outer = plan_outer_share(shares->spec, share);
        if (!outer) {
            strings_add(mounts, share->target, nullptr);
        } else if (outer->own) {
            g_autofree char *mount_point = path_join("/", path_below(share->target, outer->target));
            make_own_mount_point(outer->source, mount_point, is_folder);
        }
    }
}

static bool prepare_image(Shares *shares, Layout *layout, GError **error)
{
    const char *name = shares->spec->image;
    if (!shares->store)
        return fail(error, BERTH_ERROR_PROTOCOL, "a throwaway workspace has no place for an image's layer");
    g_clear_pointer(&shares->image, record_free);
    shares->image = image_load(name, error);
    if (!shares->image)
        return false;
    g_autofree char *folder = image_path(name);
    layout->image = path_join(folder, IMAGE_ROOT);
    layout->image_layer = store_file(shares->store, STORE_LAYER);
    g_autofree char *upper = path_join(layout->image_layer, REVIEW_UPPER);
    g_autofree char *work = path_join(layout->image_layer, REVIEW_WORK);
    if (!make_own_folder(work, error) || !make_own_folder(upper, error))
        return false;
    /* The root folder has the upper one's mode, and a guest's agent is another user. */
    if (chmod(upper, 0755) < 0)
        return fail_errno(error, "cannot prepare %s", upper);
    return true;
}

/* The keeper has its first caller's PATH. Attaching that software later would delay the first command. */
static void add_callers_software(const Shares *shares, Layout *layout)
{
    g_autoptr(Command) command = record_new(&command_type);
    command->host_path = g_strdup(g_getenv("PATH"));
    GPtrArray *layers = environment_add_software(shares->spec, command);
    FOR_EACH (const Layer, layer, layers)
        strings_add(sandbox_software(shares->sandbox), layer->path, nullptr);
    g_ptr_array_extend_and_steal(layout->layers, layers);
}

bool shares_populate(Shares *shares, Sandbox *sandbox, GPtrArray *mounts, GError **error)
{
    const Spec *spec = shares->spec;
    shares_use_sandbox(shares, sandbox);
    prepare_mounts(shares, "/", mounts);

    g_autoptr(Layout) layout = layout_below(shares, "/");
    layout->user = g_strdup(sandbox_user_name());
    layout->home = g_strdup(spec_home(spec));
    layout->shell = spec->image ? nullptr : g_strdup(sandbox_shell(g_getenv("SHELL")));
    layout->trust_store = g_strdup(host_trust_store());
    add_git_files(shares, layout);
    if (spec->image && !prepare_image(shares, layout, error))
        return false;
    guard_masks(shares, layout);
    if (!watch_and_guard(shares, layout, error))
        return false;
    add_callers_software(shares, layout);
    return view_populate(sandbox_backend(sandbox)->view, layout, sandbox_guard(sandbox), error);
}

/* Copies, which a thread can read. */
static GPtrArray *review_shares_below(const Shares *shares, const char *target)
{
    GPtrArray *reviews = g_ptr_array_new_with_free_func(record_free);
    FOR_EACH (const Share, share, shares->spec->shares)
        if (shares->store && share->mode == SHARE_REVIEW && path_below(share->target, target))
            g_ptr_array_add(reviews, record_copy(share));
    return reviews;
}

typedef struct {
    const Store *store;
    GPtrArray *reviews;
    Callback done;
} ReviewPreparation;

static bool prepare_reviews(gpointer data, GError **error)
{
    const ReviewPreparation *preparation = data;
    FOR_EACH (const Share, share, preparation->reviews)
        if (!review_prepare(preparation->store, share, error))
            return false;
    return true;
}

static void on_reviews_prepared(const GError *error, gpointer data)
{
    g_autofree ReviewPreparation *preparation = data;
    g_ptr_array_unref(preparation->reviews);
    callback_run(preparation->done, error);
}

void shares_prepare_reviews(Shares *shares, const char *target, Callback done)
{
    ReviewPreparation *preparation = g_new(ReviewPreparation, 1);
    *preparation = (ReviewPreparation){shares->store, review_shares_below(shares, target), done};
    if (preparation->reviews->len == 0)
        on_reviews_prepared(nullptr, preparation);
    else
        run_in_thread(prepare_reviews, preparation, (Callback){on_reviews_prepared, preparation});
}

void shares_mount(Shares *shares, const char *target, Callback done)
{
    g_autoptr(GError) error = nullptr;
    g_autoptr(GPtrArray) mounts = strings_new();
    prepare_mounts(shares, target, mounts);
    g_autoptr(Layout) layout = layout_below(shares, target);
    /* Again, because a source may be another folder than the one that was mounted before. */
    if (watch_and_guard(shares, layout, &error))
        sandbox_mount(shares->sandbox, layout->layers, mounts, done);
    else
        callback_run(done, error);
}

void shares_detach(Shares *shares, const char *target, Callback done)
{
    g_autoptr(GPtrArray) paths = strings_new();
    g_ptr_array_add(paths, g_strconcat(EXPORT_SHARES, target, nullptr));
    mounter_detach(sandbox_mounter(shares->sandbox), paths, done);
}
