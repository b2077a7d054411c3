#include "view/plan.h"

#include "base/mounts.h"
#include "util/places.h"

static void rule_free(gpointer data)
{
    Rule *rule = data;
    g_free(rule->path);
    g_free(rule->target);
    g_clear_pointer(&rule->by_default, record_free);
    g_free(rule);
}

/* Where a link leads, also if a folder on the way cannot be entered. NULL if it leads nowhere. */
static char *link_target(const char *link)
{
    char *real = path_resolve(link);
    if (real || means_absent(errno))
        return real;
    g_autofree char *text = g_file_read_link(link, nullptr);
    if (!text)
        return nullptr;
    g_autofree char *folder = g_path_get_dirname(link);
    g_autofree char *target = g_canonicalize_filename(text, folder);
    return resolve_what_exists(target);
}

static void add_rule(GPtrArray *rules, const char *path, MaskKind kind)
{
    Rule *rule = g_new(Rule, 1);
    *rule = (Rule){.path = g_strdup(path), .kind = kind};
    if (g_file_test(path, G_FILE_TEST_IS_SYMLINK))
        rule->target = link_target(path);
    g_ptr_array_add(rules, rule);
}

GPtrArray *rules_new(const Spec *spec)
{
    GPtrArray *rules = g_ptr_array_new_with_free_func(rule_free);
    g_autoptr(GPtrArray) own = own_folders();
    FOR_EACH (const char, folder, own)
        add_rule(rules, folder, MASK_HIDE);
    /* Dotfile managers link to the settings file from elsewhere. */
    g_autofree char *settings = path_join(settings_folder(), "berth.conf");
    add_rule(rules, settings, MASK_HIDE);
    /* As the helper sees them, these two hold the whole view. */
    add_rule(rules, HELPER_BASE, MASK_HIDE);
    add_rule(rules, "/proc", MASK_HIDE);
    FOR_EACH (const char, path, spec->hidden)
        add_rule(rules, path, MASK_HIDE);
    FOR_EACH (const char, path, spec->protected)
        add_rule(rules, path, MASK_PROTECT);
    return rules;
}

void rules_add_defaults(GPtrArray *rules, const GPtrArray *masks, bool with_overlays)
{
    FOR_EACH (const Mask, mask, masks) {
        Rule *rule = g_new(Rule, 1);
        MaskKind kind = mask->kind == MASK_HOLD && !with_overlays ? MASK_PROTECT : mask->kind;
        *rule = (Rule){.path = g_strdup(mask->path), .kind = kind, .by_default = record_copy(mask)};
        g_ptr_array_add(rules, rule);
    }
}

bool rules_cover(const GPtrArray *rules, const char *path)
{
    FOR_EACH (const Rule, rule, rules)
        if (path_below(path, rule->path) || (rule->target && path_below(path, rule->target)))
            return true;
    return false;
}

bool plan_check_share(const Spec *spec, const Share *share, GError **error)
{
    g_autoptr(GPtrArray) own = own_folders();
    FOR_EACH (const char, folder, own)
        if (!share->own && path_below(share->source, folder))
            return fail(error, BERTH_ERROR_INVALID,
                        "%s is berth's own, and is never shared; share another folder", share->source);
    if (path_below(share->source, HELPER_BASE) || path_below(share->source, "/proc"))
        return fail(error, BERTH_ERROR_INVALID, "%s belongs to the kernel, and cannot be shared",
                    share->source);
    FOR_EACH (const char, path, spec->hidden)
        if (path_below(share->source, path))
            return fail(error, BERTH_ERROR_INVALID,
                        "%s is both shared and hidden; drop the share or the --hide", share->source);
    bool covers_home =
        !share->own && path_below(spec_home(spec), share->target) && !g_str_equal(share->target, "/");
    if (covers_home || g_str_equal(share->target, "/") || path_below(share->target, "/proc") ||
        path_below(share->target, "/dev"))
        return fail(error, BERTH_ERROR_INVALID,
                    "a share cannot go at %s, which the sandbox needs; choose another path with SRC:DST",
                    share->target);
    return true;
}

static void add_mask(Layer *layer, const char *path, MaskKind kind)
{
    if (!path || !*path)
        return;
    Mask *mask = record_new(&mask_type);
    *mask = (Mask){g_strdup(path), kind};
    g_ptr_array_add(layer->masks, mask);
}

/* Sharing a path that is protected by default is asking to write to it, so a share's top gets no mask. */
static void apply_default(Layer *layer, const Share *share, const Rule *rule)
{
    const char *path = path_below(rule->path, layer->source);
    if (!path || !*path || (share->mode == SHARE_RO && rule->kind != MASK_BLOCK))
        return;
    Mask *mask = record_copy(rule->by_default);
    g_free(mask->path);
    mask->path = g_strdup(path);
    mask->kind = rule->kind == MASK_HOLD && share->mode == SHARE_REVIEW ? MASK_PROTECT : rule->kind;
    g_ptr_array_add(layer->masks, mask);
}

static void apply_rule(Layer *layer, const Rule *rule, const char *path)
{
    add_mask(layer, path_below(path, layer->source), rule->kind);
    if (rule->kind == MASK_PROTECT && path_below(layer->source, path))
        layer->read_only = true;
}

Layer *plan_layer(const Spec *spec, const GPtrArray *rules, const Share *share, const char *prefix)
{
    Layer *layer = record_new(&layer_type);
    layer->source = g_strdup(share->source);
    layer->path = g_strconcat(prefix, share->target, nullptr);
    layer->read_only = share->mode == SHARE_RO;
    FOR_EACH (const Rule, rule, rules) {
        if (rule->by_default)
            apply_default(layer, share, rule);
        else
            apply_rule(layer, rule, rule->path);
        if (rule->target)
            apply_rule(layer, rule, rule->target);
    }
    /* Or a command could move an inner share aside, and put a folder of its own in that place. */
    FOR_EACH (const Share, inner, spec->shares) {
        const char *below = path_below(inner->target, share->target);
        if (share->own || !below || !strchr(below, '/'))
            continue;
        g_autofree char *parent = g_path_get_dirname(below);
        add_mask(layer, parent, MASK_NO_RENAME);
    }
    return layer;
}

static int by_target(gconstpointer one, gconstpointer other)
{
    return strcmp((*(Share *const *)one)->target, (*(Share *const *)other)->target);
}

GPtrArray *plan_shares_below(const Spec *spec, const char *target)
{
    GPtrArray *shares = g_ptr_array_new();
    FOR_EACH (Share, share, spec->shares)
        if (path_below(share->target, target))
            g_ptr_array_add(shares, share);
    g_ptr_array_sort(shares, by_target);
    return shares;
}

const Share *plan_outer_share(const Spec *spec, const Share *share)
{
    const Share *nearest = nullptr;
    FOR_EACH (const Share, outer, spec->shares) {
        const char *below = path_below(share->target, outer->target);
        if (below && *below && (!nearest || path_below(outer->target, nearest->target)))
            nearest = outer;
    }
    return nearest;
}
