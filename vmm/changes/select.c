/* Which changes the paths on a command line mean. */
#include "changes/review.h"

/* As the host's path or the sandbox's; a relative one from here, or from the share's top when we are outside
 * it. */
static char *relative_to_share(const Share *share, const char *typed)
{
    g_autofree char *here = g_get_current_dir();
    g_autofree char *real_here = resolve_what_exists(here);
    g_autofree char *absolute = g_canonicalize_filename(typed, real_here);
    g_autofree char *as_printed = g_canonicalize_filename(typed, "/");
    const char *below = path_below(absolute, share->source);
    if (!below && (*typed == '/' || !path_below(real_here, share->source)))
        below = path_below(as_printed, share->target);
    if (below)
        return g_strdup(below);
    if (*typed == '/' || path_below(real_here, share->source) || g_str_has_prefix(typed, "..") ||
        g_str_equal(as_printed, "/"))
        return nullptr;
    return g_strdup(as_printed + 1);
}

void review_select(Review *review, const char *const *paths, bool *matched)
{
    FOR_EACH (Change, change, review->changes)
        change->selected = !paths[0];
    for (guint i = 0; paths[i]; i++) {
        g_autofree char *relative = *paths[i] ? relative_to_share(review->share, paths[i]) : nullptr;
        FOR_EACH (Change, change, review->changes) {
            bool meant = relative && (!*relative || path_below(change->path, relative));
            change->selected |= meant;
            if (matched)
                matched[i] |= meant;
        }
    }
}

GPtrArray *reviews_select(const Store *store, const Spec *spec, const char *const *paths,
                          const char **unmatched, GError **error)
{
    g_autoptr(GPtrArray) reviews = g_ptr_array_new_with_free_func((GDestroyNotify)review_free);
    g_autofree bool *matched = g_new0(bool, g_strv_length((char **)paths) + 1);
    FOR_EACH (const Share, share, spec->shares) {
        if (share->mode != SHARE_REVIEW)
            continue;
        g_autoptr(Review) review = review_open(store, share, error);
        if (!review || !review_scan(review, error))
            return nullptr;
        review_select(review, paths, matched);
        g_ptr_array_add(reviews, g_steal_pointer(&review));
    }
    if (reviews->len == 0) {
        g_set_error(error, BERTH_ERROR, BERTH_ERROR_NOT_FOUND,
                    "workspace '%s' has no review share; mount one as SRC:review", store->name);
        return nullptr;
    }
    guint first = 0;
    while (matched[first])
        first++;
    if (unmatched)
        *unmatched = paths[first];
    return g_steal_pointer(&reviews);
}

void review_select_folders_above(Review *review, bool made)
{
    g_autoptr(GHashTable) above = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, nullptr);
    FOR_EACH (const Change, change, review->changes)
        for (const char *slash = change->path; change->selected && (slash = strchr(slash + 1, '/'));)
            g_hash_table_add(above, g_strndup(change->path, (gsize)(slash - change->path)));
    FOR_EACH (Change, change, review->changes)
        if (made ? S_ISDIR(change->new.mode) && !S_ISDIR(change->old.mode) : !change->new.mode)
            change->selected |= g_hash_table_contains(above, change->path);
}
