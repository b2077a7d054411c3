#include "triggers/pass.h"

#include "util/places.h"

/* Routine surveys spend at most one part in so many of the time on a read-only share. */
static constexpr gint64 READ_ONLY_TIME_RATIO = 20;

struct Surveyor {
    SurveyPurpose purpose;
    GPtrArray *roots;
    Trust *trust;
    GHashTable *made_inside, *absent_since;
};

static void trigger_free(gpointer data)
{
    Trigger *trigger = data;
    g_free(trigger->path);
    record_free(trigger->share);
    g_ptr_array_unref(trigger->settings);
    g_ptr_array_unref(trigger->replaced);
    g_free(trigger);
}

static void place_free(gpointer data)
{
    Place *place = data;
    g_free(place->path);
    g_free(place);
}

void survey_free(Survey *survey)
{
    g_ptr_array_unref(survey->triggers);
    g_ptr_array_unref(survey->places);
    g_ptr_array_unref(survey->special_files);
    g_free(survey);
}

static void root_free(gpointer data)
{
    Root *root = data;
    g_clear_pointer(&root->index, folder_index_free);
    close_fd(&root->fd);
    record_free(root->share);
    g_free(root->shared_as);
    g_free(root->identity);
    g_ptr_array_unref(root->made_inside);
    g_free(root);
}

static GHashTable *string_set_new(void)
{
    return g_hash_table_new_full(g_str_hash, g_str_equal, g_free, nullptr);
}

Surveyor *surveyor_new(SurveyPurpose purpose)
{
    Surveyor *surveyor = g_new(Surveyor, 1);
    *surveyor = (Surveyor){purpose, g_ptr_array_new_with_free_func(root_free), trust_new(), string_set_new(),
                           g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free)};
    return surveyor;
}

void surveyor_free(Surveyor *surveyor)
{
    g_ptr_array_unref(surveyor->roots);
    trust_free(surveyor->trust);
    g_hash_table_unref(surveyor->made_inside);
    g_hash_table_unref(surveyor->absent_since);
    g_free(surveyor);
}

Trust *surveyor_trust(const Surveyor *surveyor)
{
    return surveyor->trust;
}

void surveyor_reset(Surveyor *surveyor)
{
    trust_clear(surveyor->trust);
}

/* The roots. */

static bool is_written_to(const Surveyor *surveyor, ShareMode mode)
{
    return is_plainly_writable(mode) || (mode == SHARE_REVIEW && surveyor->purpose == SURVEY_FOR_APPLY);
}

/* An overlay has sockets and pipes of its own. */
static bool needs_index(const Surveyor *surveyor, ShareMode mode)
{
    return is_written_to(surveyor, mode) ||
           (mode == SHARE_RO && surveyor->purpose == SURVEY_FOR_NEAR_SANDBOX);
}

static char *root_fingerprint(const Root *root)
{
    return g_strconcat("a writable share ", root->identity, nullptr);
}

static Root *take_root(GPtrArray *roots, const Share *share, const char *identity)
{
    for (guint i = 0; i < roots->len; i++) {
        const Root *root = roots->pdata[i];
        bool is_same_share =
            root->share->mode == share->mode && g_str_equal(root->share->target, share->target);
        if (is_same_share && g_str_equal(root->share->source, share->source) &&
            g_str_equal(root->identity, identity))
            return g_ptr_array_steal_index(roots, i);
    }
    return nullptr;
}

/* A share that is missing, or is a file, has nothing to survey. */
static bool add_root(Surveyor *surveyor, const Share *share, GPtrArray *before, GError **error)
{
    auto_fd fd = open_no_links(AT_FDCWD, share->source, O_PATH | O_DIRECTORY);
    if (fd < 0 && errno != EMFILE && errno != ENFILE && errno != ENOMEM)
        return true;
    struct statx status;
    if (fd < 0 || statx(fd, "", AT_EMPTY_PATH, STATX_INO | STATX_BTIME, &status) < 0)
        return fail_errno(error, "cannot look at %s", share->source);
    g_autofree char *identity = identity_of(&status);
    Root *root = take_root(before, share, identity);
    if (!root) {
        root = g_new(Root, 1);
        *root = (Root){record_copy(share), g_strdup(share->source), g_steal_fd(&fd),
                       g_steal_pointer(&identity), .made_inside = strings_new()};
    }
    g_ptr_array_add(surveyor->roots, root);
    if (root->index || !needs_index(surveyor, share->mode))
        return true;
    root->index = folder_index_new(root->fd, share->source);
    FOR_EACH (const char, note, folder_index_notes(root->index))
        g_hash_table_add(surveyor->made_inside, g_strdup(note));
    return true;
}

/* When the host moves a shared folder, the commands that are running go on writing to it. */
static bool follow_if_moved(const Surveyor *surveyor, const Spec *spec, Root *root)
{
    const Share *share = spec_find_share(spec, root->share->target);
    g_autofree char *fingerprint = root_fingerprint(root);
    if (!share || share->mode == SHARE_RO || !g_str_equal(share->source, root->shared_as))
        return false;
    if (!trust_has(surveyor->trust, fingerprint))
        return false;
    g_autofree char *link = path_through_fd(root->fd, "");
    g_autofree char *now = g_file_read_link(link, nullptr);
    if (!now || g_str_equal(now, share->source) || !g_file_test(now, G_FILE_TEST_IS_DIR))
        return false;
    g_free(root->share->source);
    root->share->source = g_steal_pointer(&now);
    return true;
}

/* What the user does to a folder while it is not shared is not the sandbox's when it is shared again. */
static void forget_unless_shared(Surveyor *surveyor, const Root *dropped)
{
    FOR_EACH (const Root, root, surveyor->roots)
        if (is_written_to(surveyor, root->share->mode) && g_str_equal(root->identity, dropped->identity))
            return;
    g_autofree char *fingerprint = root_fingerprint(dropped);
    trust_remove(surveyor->trust, fingerprint);
}

static bool update_roots(Surveyor *surveyor, const Spec *spec, GError **error)
{
    g_autoptr(GPtrArray) before = surveyor->roots;
    surveyor->roots = g_ptr_array_new_with_free_func(root_free);
    FOR_EACH (const Share, share, spec->shares) {
        bool matters = share->mode != SHARE_RO || needs_index(surveyor, share->mode);
        if (matters && !share->own && !add_root(surveyor, share, before, error))
            return false;
    }
    for (guint i = before->len; i-- > 0;)
        if (follow_if_moved(surveyor, spec, before->pdata[i]))
            g_ptr_array_add(surveyor->roots, g_ptr_array_steal_index(before, i));
    FOR_EACH (const Root, dropped, before)
        forget_unless_shared(surveyor, dropped);
    return true;
}

/* Only its sockets matter. A huge one must not hold up the others, or keep a processor busy. */
static bool refresh_read_only_root(Root *root, SurveyOptions options, GError **error)
{
    gint64 start = g_get_monotonic_time();
    if (root->finds && options.is_routine && start < root->next_refresh)
        return true;
    root->finds = folder_index_refresh(root->index, options.refresh & ~REFRESH_UNBAR, error);
    root->next_refresh = start + (g_get_monotonic_time() - start) * READ_ONLY_TIME_RATIO;
    return root->finds != nullptr;
}

static bool refresh_root(Surveyor *surveyor, Root *root, SurveyOptions options, Survey *survey,
                         GError **error)
{
    g_autofree char *fingerprint = root_fingerprint(root);
    bool is_written = is_written_to(surveyor, root->share->mode);
    root->is_suspect = is_written && trust_has(surveyor->trust, fingerprint);
    if (is_written)
        trust_add(surveyor->trust, fingerprint);
    g_ptr_array_unref(root->made_inside);
    root->made_inside = strings_new();
    if (!root->index)
        return true;
    if (is_written)
        root->finds = folder_index_refresh(root->index, options.refresh, error);
    else if (!refresh_read_only_root(root, options, error))
        return false;
    if (!root->finds)
        return false;
    FOR_EACH (const char, path, root->finds->special_files)
        g_ptr_array_add(survey->special_files, path_join(root->share->source, path));
    return true;
}

/* A survey. */

static void seal_named_paths(Pass *pass)
{
    g_autoptr(GPtrArray) own = own_folders();
    FOR_EACH (const char, path, own)
        g_hash_table_add(pass->sealed, g_strdup(path));
    FOR_EACH (const char, path, pass->spec->hidden)
        g_hash_table_add(pass->sealed, g_strdup(path));
    FOR_EACH (const char, path, pass->spec->protected)
        g_hash_table_add(pass->sealed, g_strdup(path));
}

Survey *surveyor_run(Surveyor *surveyor, const Spec *spec, SurveyOptions options, GError **error)
{
    g_autoptr(Survey) survey = g_new(Survey, 1);
    *survey = (Survey){g_ptr_array_new_with_free_func(trigger_free),
                       g_ptr_array_new_with_free_func(place_free), strings_new()};
    if (!update_roots(surveyor, spec, error))
        return nullptr;
    FOR_EACH (Root, root, surveyor->roots)
        if (!refresh_root(surveyor, root, options, survey, error))
            return nullptr;

    g_autoptr(GHashTable) sealed = string_set_new();
    g_autoptr(GHashTable) seen = string_set_new();
    g_autoptr(GHashTable) looks = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    Pass pass = {spec,
                 options,
                 surveyor->roots,
                 surveyor->trust,
                 surveyor->made_inside,
                 surveyor->absent_since,
                 survey,
                 sealed,
                 seen,
                 looks};
    seal_named_paths(&pass);
    FOR_EACH (const Root, root, surveyor->roots)
        if (root->share->mode != SHARE_RO)
            pass_add_editor_places(&pass, root);
    pass_add_repositories(&pass);
    trust_commit(surveyor->trust);
    if (!pass.failure)
        return g_steal_pointer(&survey);
    g_propagate_error(error, pass.failure);
    return nullptr;
}

void surveyor_finish(Surveyor *surveyor)
{
    FOR_EACH (const Root, root, surveyor->roots) {
        if (!root->index)
            continue;
        folder_index_bar(root->index);
        folder_index_save(root->index, root->made_inside);
    }
}

GArray *surveyor_events(const Surveyor *surveyor)
{
    GArray *descriptors = g_array_new(false, false, sizeof(int));
    FOR_EACH (const Root, root, surveyor->roots) {
        bool is_due = root->next_refresh <= g_get_monotonic_time() + G_USEC_PER_SEC / 10;
        int fd = root->index && is_due ? folder_index_events(root->index) : -1;
        if (fd >= 0)
            g_array_append_val(descriptors, fd);
    }
    return descriptors;
}

guint64 surveyor_signature(const Surveyor *surveyor, const char *path)
{
    FOR_EACH (const Root, root, surveyor->roots) {
        const char *below = path_below(path, root->share->source);
        if (below && root->index)
            return folder_index_signature(root->index, below);
    }
    return 0;
}
