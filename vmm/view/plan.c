#include "view/plan.h"

#include "base/mounts.h"
#include "util/places.h"

static const char *const executed_by_host[] = {".git", ".agents", ".codex", ".claude", ".mcp.json"};

/* What git executes, or follows to other settings, in a git folder that commands may otherwise write to. */
static const char *const executed_by_git[] = {"hooks", "config", "config.worktree", "commondir"};
static constexpr guint MAX_SUBMODULE_DEPTH = 8;

static void rule_free(gpointer data)
{
    Rule *rule = data;
    g_free(rule->path);
    g_free(rule->target);
    g_free(rule);
}

GPtrArray *own_folders(void)
{
    static GPtrArray *folders;
    if (g_once_init_enter(&folders)) {
        GPtrArray *list = strings_new();
        g_ptr_array_add(list, resolve_what_exists(state_folder()));
        g_ptr_array_add(list, resolve_what_exists(cache_folder()));
        g_ptr_array_add(list, resolve_what_exists(settings_folder()));
        g_once_init_leave(&folders, list);
    }
    return g_ptr_array_ref(folders);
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

static void update_rule(Rule *rule)
{
    struct stat status;
    rule->present = lstat(rule->path, &status) == 0;
    rule->armed |= rule->present || !means_absent(errno);
    if (rule->present && S_ISLNK(status.st_mode)) {
        g_free(rule->target);
        rule->target = link_target(rule->path);
        rule->present = rule->target != nullptr;
    }
}

static void add_rule(GPtrArray *rules, const char *path, MaskKind kind, bool by_default)
{
    Rule *rule = g_new(Rule, 1);
    *rule = (Rule){.path = g_strdup(path), .kind = kind, .by_default = by_default, .armed = !by_default};
    update_rule(rule);
    g_ptr_array_add(rules, rule);
}

static void add_default(GPtrArray *rules, const Spec *spec, const char *folder, const char *name)
{
    g_autofree char *path = path_join(folder, name);
    if (!strings_contain(spec->unprotected, path))
        add_rule(rules, path, MASK_PROTECT, true);
}

static void add_git_rules(GPtrArray *rules, const Spec *spec, const char *git_folder, guint depth);
static void search_git_folders(GPtrArray *rules, const Spec *spec, const char *container, guint depth);

static void add_inner_git_rules(GPtrArray *rules, const Spec *spec, const char *folder, guint depth)
{
    g_autofree char *head = path_join(folder, "HEAD");
    struct stat status;
    if (lstat(head, &status) == 0 || !means_absent(errno)) {
        add_git_rules(rules, spec, folder, depth);
        return;
    }
    /* A submodule's name may have slashes. */
    search_git_folders(rules, spec, folder, depth);
}

/* A folder that cannot be searched may hold hooks anywhere, so all of it is protected. */
static void search_git_folders(GPtrArray *rules, const Spec *spec, const char *container, guint depth)
{
    auto_fd fd = open(container, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0 && means_absent(errno))
        return;
    g_autoptr(GPtrArray) names = fd >= 0 && depth < MAX_SUBMODULE_DEPTH ? folder_names(fd) : nullptr;
    if (!names) {
        add_rule(rules, container, MASK_PROTECT, true);
        return;
    }
    FOR_EACH (const char, name, names) {
        g_autofree char *inner = path_join(container, name);
        add_inner_git_rules(rules, spec, inner, depth + 1);
    }
}

/* Submodules and linked worktrees have git folders of their own inside the main one. */
static void add_git_rules(GPtrArray *rules, const Spec *spec, const char *git_folder, guint depth)
{
    static const char *const containers[] = {"modules", "worktrees"};
    for (gsize i = 0; i < G_N_ELEMENTS(executed_by_git); i++)
        add_default(rules, spec, git_folder, executed_by_git[i]);
    for (gsize i = 0; i < G_N_ELEMENTS(containers); i++) {
        g_autofree char *container = path_join(git_folder, containers[i]);
        search_git_folders(rules, spec, container, depth);
    }
}

static void add_defaults(GPtrArray *rules, const Spec *spec, const Share *share)
{
    for (gsize i = 0; i < G_N_ELEMENTS(executed_by_host); i++)
        add_default(rules, spec, share->source, executed_by_host[i]);
    g_autofree char *git = path_join(share->source, ".git");
    if (g_str_has_suffix(share->source, "/.git")) {
        add_git_rules(rules, spec, share->source, 0);
    } else if (strings_contain(spec->unprotected, git)) {
        g_autofree char *real = resolve_what_exists(git);
        /* A worktree's pointer, a link, or the folder itself could be swapped for one with other hooks. */
        add_rule(rules, git, g_file_test(git, G_FILE_TEST_IS_REGULAR) ? MASK_PROTECT : MASK_NO_RENAME, false);
        add_git_rules(rules, spec, real, 0);
    }
}

GPtrArray *rules_new(const Spec *spec)
{
    GPtrArray *rules = g_ptr_array_new_with_free_func(rule_free);
    g_autoptr(GPtrArray) own = own_folders();
    FOR_EACH (const char, folder, own)
        add_rule(rules, folder, MASK_HIDE, false);
    /* Dotfile managers link to the settings file from elsewhere. */
    g_autofree char *settings = path_join(settings_folder(), "berth.conf");
    add_rule(rules, settings, MASK_HIDE, false);
    /* As the helper sees them, these two hold the whole view. */
    add_rule(rules, HELPER_BASE, MASK_HIDE, false);
    add_rule(rules, "/proc", MASK_HIDE, false);
    FOR_EACH (const char, path, spec->hidden)
        add_rule(rules, path, MASK_HIDE, false);
    FOR_EACH (const char, path, spec->protected)
        add_rule(rules, path, MASK_PROTECT, false);
    FOR_EACH (const Share, share, spec->shares)
        if (share->mode != SHARE_RO && !share->own)
            add_defaults(rules, spec, share);
    return rules;
}

GPtrArray *rules_find_new_files(GPtrArray *rules)
{
    GPtrArray *found = strings_new();
    FOR_EACH (Rule, rule, rules) {
        bool was_present = rule->present;
        if (rule->by_default)
            update_rule(rule);
        if (rule->present && !was_present)
            strings_add(found, rule->path, nullptr);
    }
    return found;
}

bool rules_cover(const GPtrArray *rules, const char *path)
{
    FOR_EACH (const Rule, rule, rules)
        if (rule->kind != MASK_NO_RENAME &&
            (path_below(path, rule->path) || (rule->target && path_below(path, rule->target))))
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

static void apply_rule(Layer *layer, const Rule *rule, const char *path)
{
    add_mask(layer, path_below(path, layer->source), rule->kind);
    /* Sharing a path that is protected by default is asking to write to it. */
    if (rule->kind == MASK_PROTECT && !rule->by_default && path_below(layer->source, path))
        layer->read_only = true;
}

Layer *plan_layer(const Spec *spec, const GPtrArray *rules, const Share *share, const char *prefix)
{
    Layer *layer = record_new(&layer_type);
    layer->source = g_strdup(share->source);
    layer->path = g_strconcat(prefix, share->target, nullptr);
    layer->read_only = share->mode == SHARE_RO;
    FOR_EACH (const Rule, rule, rules) {
        if (rule->armed)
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
