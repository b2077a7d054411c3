/*
 * Turns options into the definition of a new workspace. It shares the current directory if nothing else is
 * shared, adds what presets bring, and finds the paths to hide or protect in the shares.
 */
#include "lib/private.h"

#include "git/repository.h"
#include "git/user-settings.h"
#include "state/images.h"
#include "util/places.h"
#include "util/values.h"

/* A folder that cannot be resolved is compared by the part that can, so that doubt counts as "yes". */
static bool holds(const char *folder, const char *other)
{
    if (!other || *other != '/')
        return false;
    g_autofree char *canonical = g_canonicalize_filename(other, "/");
    g_autofree char *real = resolve_what_exists(canonical);
    return path_below(real, folder) != nullptr;
}

static bool share_current_directory(Spec *spec, const char *here, GError **error)
{
    if (!here)
        return fail(error, BERTH_ERROR_NOT_FOUND,
                    "the current directory is gone; change to another, or name a folder with -v");
    if (holds(here, g_get_home_dir()) || holds(here, "/tmp") || holds(here, "/run") ||
        holds(here, g_getenv("XDG_RUNTIME_DIR")))
        return fail(
            error, BERTH_ERROR_INVALID,
            "%s holds too much to be shared by default; change to a project's folder, or name one with -v",
            here);
    g_debug("no share was named, so the current directory %s is shared", here);
    g_ptr_array_add(spec->shares, share_new(here, here, SHARE_RW));
    return true;
}

static void add_unless_taken(Spec *spec, Share *share)
{
    if (spec_find_share(spec, share->target))
        record_free(share);
    else
        g_ptr_array_add(spec->shares, share);
}

/* Each project has its own, or a command could plant code for another project's commands to run. */
static void add_caches(Spec *spec, const GPtrArray *caches)
{
    const char *project = spec->shares->len ? ((Share *)spec->shares->pdata[0])->source : "";
    FOR_EACH (const Share, cache, caches) {
        g_autofree char *key = g_compute_checksum_for_string(G_CHECKSUM_SHA256, project, -1);
        g_autofree char *root = resolve_what_exists(cache_folder());
        g_autofree char *source = g_strdup_printf("%s/caches/%.16s/%s", root, key, cache->source);
        Share *share = share_new(source, cache->target, SHARE_RW);
        share->own = true;
        add_unless_taken(spec, share);
    }
}

/* The name itself is not resolved: a rule covers both a link and where it leads. */
static bool add_if_shared(const Spec *spec, const char *path, bool must_exist, GPtrArray *found)
{
    g_autofree char *absolute = g_canonicalize_filename(path, "/");
    g_autofree char *parent = g_path_get_dirname(absolute);
    g_autofree char *real_parent = resolve_what_exists(parent);
    g_autofree char *full = path_join(real_parent, strrchr(absolute, '/') + 1);
    g_autofree char *real = resolve_what_exists(full);
    g_autofree char *inside = spec_path_inside(spec, full);
    g_autofree char *real_inside = spec_path_inside(spec, real);
    struct stat status;
    if (!inside && !real_inside)
        return false;
    if (must_exist && lstat(full, &status) < 0)
        return false;
    if (!strings_contain(found, full))
        strings_add(found, full, nullptr);
    return true;
}

/* An absolute path may be the host's or the sandbox's. A relative one starts here, or at the top of a share.
 */
static bool find_in_shares(const Spec *spec, const char *typed, const char *here, bool must_exist,
                           GPtrArray *found)
{
    g_autofree char *direct = g_canonicalize_filename(typed, here ? here : "/");
    bool any = add_if_shared(spec, direct, must_exist, found);
    g_autofree char *on_host = *typed == '/' ? spec_path_on_host(spec, direct) : nullptr;
    if (on_host)
        return add_if_shared(spec, on_host, must_exist, found) || any;
    if (any || *typed == '/')
        return any;
    FOR_EACH (const Share, share, spec->shares) {
        g_autofree char *path = path_join(share->source, typed);
        if (!share->own)
            any |= add_if_shared(spec, path, must_exist, found);
    }
    return any;
}

static GPtrArray *paths_of(const Spec *spec, const Option *option)
{
    return G_STRUCT_MEMBER(GPtrArray *, spec, option->field.offset);
}

/* A mistyped path would leave the real one exposed, so one that the caller typed must be found. */
static bool resolve_typed_paths(Spec *spec, const Option *option, const Spec *typed, const char *here,
                                GError **error)
{
    GPtrArray *list = paths_of(spec, option);
    bool must_exist = list != spec->unprotected;
    g_ptr_array_set_size(list, 0);
    FOR_EACH (const char, path, paths_of(typed, option))
        if (!find_in_shares(spec, path, here, must_exist, list))
            return fail(error, BERTH_ERROR_NOT_FOUND, "--%s: no share has %s; check the path",
                        option->info.name, path);
    return true;
}

typedef struct {
    const Spec *spec;
    const char *here;
} Lookup;

static bool exists_in_shares(const char *text, gconstpointer data)
{
    const Lookup *lookup = data;
    g_autofree char *path = expand_home(text, g_get_home_dir());
    g_autoptr(GPtrArray) found = strings_new();
    return find_in_shares(lookup->spec, path, lookup->here, true, found);
}

/* A preset serves many projects, so its path need not exist in this one. */
static bool resolve_preset_path(Spec *spec, const ConfigItem *item, const char *here, GError **error)
{
    if (!config_check_path(item, exists_in_shares, &(Lookup){spec, here}, error)) {
        g_prefix_error(error, "%s: ", item->origin);
        return false;
    }
    g_autofree char *path = expand_home(item->text, g_get_home_dir());
    GPtrArray *list = paths_of(spec, option_find(item->key));
    /* The name is covered both where it exists now, which may be in another share, and where it may appear.
     */
    bool exists = find_in_shares(spec, path, here, true, list);
    bool may_appear = find_in_shares(spec, path, here, false, list);
    if (!exists)
        g_debug("%s: %s %s", item->origin, path, may_appear ? "does not exist now" : "is in no share");
    return true;
}

static bool resolve_paths(Spec *spec, const BerthOptions *options, const char *here, GError **error)
{
    for (const Option *option = option_table; option->info.name; option++)
        if (option->type == VALUE_PATH_IN_SHARE &&
            !resolve_typed_paths(spec, option, options->spec, here, error))
            return false;
    FOR_EACH (const ConfigItem, item, options->preset_paths)
        if (!resolve_preset_path(spec, item, here, error))
            return false;
    return true;
}

/* The share that the caller is in, or else the first, chooses among the user's conditional settings. */
static void add_git_identity(Spec *spec, const char *here)
{
    g_autofree char *start = spec_default_directory(spec, here);
    g_autofree char *on_host = spec_path_on_host(spec, start);
    const Share *share = on_host ? spec_share_of(spec, on_host) : nullptr;
    spec->git_project = share ? g_strdup(share->source) : nullptr;
    g_autoptr(GPtrArray) settings = git_user_settings(spec->git_project);
    spec->git_name = git_settings_get(settings, "user.name");
    spec->git_email = git_settings_get(settings, "user.email");
    spec->git_branch = git_settings_get(settings, "init.defaultbranch");
}

/* A command may have written the pointer, so it is only ever shown to the user, never followed into a share.
 */
static void explain_linked_worktree(BerthWorkspace *workspace, const Spec *spec, const Share *share,
                                    bool is_default)
{
    g_autofree char *pointer = git_read_pointer(share->source);
    if (!pointer)
        return;
    g_autofree char *folder = g_canonicalize_filename(pointer, share->source);
    g_autofree char *shared = spec_path_on_host(spec, folder);
    char *worktrees = g_strrstr(folder, "/worktrees/");
    if (worktrees)
        *worktrees = '\0';
    g_autofree char *head = path_join(folder, "HEAD");
    g_autofree char *option = g_strconcat(folder, ":ro", nullptr);
    g_autofree char *quoted = shell_word(option);
    if (!shared && g_file_test(head, G_FILE_TEST_IS_REGULAR))
        notify(workspace, BERTH_NOTICE_INFO,
               "%s keeps its git folder elsewhere; for git to work inside, share that too with %s-v %s",
               share->source, is_default ? "-v . " : "", quoted);
}

/* First among the variables, so that a HOME of the user's counts over it. */
static void use_images_home(Spec *spec)
{
    g_autofree char *home = spec->image && !spec->home ? image_own_home(spec->image) : nullptr;
    if (home)
        g_ptr_array_insert(spec->env, 0, g_strconcat("HOME=", home, nullptr));
}

Spec *definition_build(BerthWorkspace *workspace, const BerthOptions *options, GError **error)
{
    g_autoptr(Spec) spec = record_copy(options->spec);
    g_autofree char *here = getcwd(nullptr, 0);
    spec->root = (options->command->flags & COMMAND_ROOT) != 0;
    bool needs_default = spec->shares->len == 0 && !options->launch.no_default_share;
    if (needs_default && !share_current_directory(spec, here, error))
        return nullptr;
    FOR_EACH (const Share, share, options->preset_shares)
        add_unless_taken(spec, record_copy(share));
    add_caches(spec, options->caches);
    if (!resolve_paths(spec, options, here, error))
        return nullptr;
    use_images_home(spec);
    add_git_identity(spec, here);
    FOR_EACH (const Share, share, spec->shares)
        explain_linked_worktree(workspace, spec, share, needs_default);
    return g_steal_pointer(&spec);
}
