#include "keeper/git-setup.h"

#include "git/carried.h"
#include "git/config-text.h"
#include "git/pattern.h"
#include "git/repository.h"
#include "git/user-settings.h"
#include "triggers/surveyor.h"
#include "view/plan.h"

#define OWN_SETTINGS "berth.gitconfig"
#define FILTER_SETTINGS "berth-filters.gitconfig"
#define FILTER_SCRIPT "berth.gitfilter"
#define OWN_IGNORES "berth.gitignore"
#define OWN_ATTRIBUTES "berth.gitattributes"

static const char filter_script[] = {
#embed "git-filter.sh"
    , '\0'};

static void add_file(Layout *layout, const char *name, const char *text, bool is_addition)
{
    EtcFile *file = record_new(&etc_file_type);
    *file = (EtcFile){g_strdup(name), g_strdup(text), is_addition};
    g_ptr_array_add(layout->etc_files, file);
}

static char *escaped_for_quotes(const char *text)
{
    GString *escaped = g_string_new(text);
    g_string_replace(escaped, "\\", "\\\\", 0);
    g_string_replace(escaped, "\"", "\\\"", 0);
    g_string_replace(escaped, "\n", "\\n", 0);
    return g_string_free(escaped, false);
}

static void add_setting(GString *settings, const char *section, const char *name, const char *value)
{
    g_autofree char *escaped = value ? escaped_for_quotes(value) : nullptr;
    if (escaped)
        g_string_append_printf(settings, "[%s]\n\t%s = \"%s\"\n", section, name, escaped);
}

static GPtrArray *present_user_settings(const Spec *spec)
{
    const Share *first = spec->shares->len > 0 ? spec->shares->pdata[0] : nullptr;
    const char *first_source = first && !first->own ? first->source : nullptr;
    return git_user_settings(spec->git_project ? spec->git_project : first_source);
}

/* A workspace keeps the identity that it was made with, if there was one. */
static void add_identity(GString *settings, const Spec *spec, const GPtrArray *present)
{
    static const char *const keys[] = {"user.name", "user.email", "init.defaultbranch"};
    const char *stored[] = {spec->git_name, spec->git_email, spec->git_branch};
    bool has_identity = spec->git_name || spec->git_email;
    for (gsize i = 0; i < G_N_ELEMENTS(keys); i++) {
        g_autofree char *value =
            stored[i] || has_identity ? g_strdup(stored[i]) : git_settings_get(present, keys[i]);
        if (value)
            git_config_append(settings, keys[i], value);
    }
}

/* Whether a path of the host is, or may become, a single file in a work tree. */
static bool may_be_tracked_file(const char *path)
{
    if (!path || strstr(path, "/.git/") || g_str_has_suffix(path, "/.git"))
        return false;
    return !g_file_test(path, G_FILE_TEST_IS_DIR);
}

/* The paths of the host that such rules cover. They are borrowed from the rules. */
static GPtrArray *covered_files(const Spec *spec, const GPtrArray *rules, MaskKind kind)
{
    GPtrArray *files = g_ptr_array_new();
    FOR_EACH (const Rule, rule, rules) {
        /* The other hidden paths are berth's own, and are in no share of most workspaces. */
        bool is_out_of_sight = kind == MASK_HIDE && !strings_contain(spec->hidden, rule->path) &&
                               !spec_share_of(spec, rule->target ? rule->target : rule->path);
        if (rule->kind != kind || is_out_of_sight)
            continue;
        if (may_be_tracked_file(rule->path))
            g_ptr_array_add(files, rule->path);
        if (may_be_tracked_file(rule->target))
            g_ptr_array_add(files, rule->target);
    }
    return files;
}

/*
 * By its name alone, a file is found in any repository and wherever its share is mounted. A pattern may match
 * more, because the filter passes other files on as they are.
 */
static void add_filter(GString *settings, GString *attributes, const char *kind, const GPtrArray *files)
{
    g_string_append_printf(settings,
                           "[filter \"berth-%s\"]\n"
                           "\tclean = \"set -- %s %%f; . /etc/" FILTER_SCRIPT "\"\n"
                           "\tsmudge = cat\n"
                           "\trequired\n",
                           kind, kind);
    FOR_EACH (const char, path, files) {
        g_autofree char *name = g_path_get_basename(path);
        g_strcanon(name, VARIABLE_NAME_CHARACTERS, '?');
        g_autofree char *line = g_strdup_printf("\n%s filter=berth-%s\n", name, kind);
        if (!strstr(attributes->str, line))
            g_string_append(attributes, line + 1);
    }
}

static GPtrArray *paths_inside(const Spec *spec, const GPtrArray *files)
{
    GPtrArray *paths = strings_new();
    FOR_EACH (const char, file, files) {
        FOR_EACH (const Share, share, spec->shares) {
            const char *below = path_below(file, share->source);
            g_autofree char *inside = below ? path_join(share->target, below) : nullptr;
            /* No pattern can hold a newline. The filter refuses such a file instead. */
            if (inside && !strchr(inside, '\n'))
                strings_add(paths, inside, nullptr);
        }
    }
    return paths;
}

/* Each shared folder above one of `paths` is, or may become, the top of a repository. */
static GPtrArray *possible_work_trees(const Spec *spec, const GPtrArray *paths)
{
    GPtrArray *folders = strings_new();
    FOR_EACH (const char, path, paths) {
        g_autofree char *folder = g_strdup(path);
        for (char *slash; (slash = strrchr(folder, '/')) != folder;) {
            *slash = '\0';
            g_autofree char *on_host = spec_path_on_host(spec, folder);
            if (on_host && !strings_contain(folders, folder))
                strings_add(folders, folder, nullptr);
        }
    }
    return folders;
}

static char *ignore_list(const char *users_list, const char *work_tree, const GPtrArray *paths)
{
    GString *list = g_string_new(users_list);
    FOR_EACH (const char, path, paths) {
        const char *below = path_below(path, work_tree);
        g_autofree char *pattern = below ? git_pattern_escape(below) : nullptr;
        if (pattern)
            g_string_append_printf(list, "/%s\n", pattern);
    }
    return g_string_free(list, false);
}

/* The section whose settings count only in the repository at `work_tree`. */
static char *section_for(const Spec *spec, const char *work_tree)
{
    g_autofree char *on_host = spec_path_on_host(spec, work_tree);
    g_autofree char *pointer = git_read_pointer(on_host);
    g_autofree char *git_folder = g_canonicalize_filename(pointer ? pointer : ".git", work_tree);
    g_autofree char *pattern = git_pattern_escape(git_folder);
    g_autofree char *escaped = escaped_for_quotes(pattern);
    return g_strdup_printf("includeIf \"gitdir:%s\"", escaped);
}

/* So that `git add .` passes over an untracked one. Other files of the same name must still be added. */
static void ignore_hidden_files(GString *settings, const Spec *spec, const GPtrArray *files,
                                const char *users_list, Layout *layout)
{
    g_autoptr(GPtrArray) paths = paths_inside(spec, files);
    g_autoptr(GPtrArray) work_trees = possible_work_trees(spec, paths);
    for (guint i = 0; i < work_trees->len; i++) {
        g_autofree char *list_name = g_strdup_printf("berth-%u.gitignore", i);
        g_autofree char *list = ignore_list(users_list, work_trees->pdata[i], paths);
        add_file(layout, list_name, list, false);
        g_autofree char *name = g_strdup_printf("berth-%u.gitconfig", i);
        g_autofree char *text = g_strdup_printf("[core]\n\texcludesFile = /etc/%s\n", list_name);
        add_file(layout, name, text, false);
        g_autofree char *section = section_for(spec, work_trees->pdata[i]);
        add_setting(settings, section, "path", name);
    }
}

void git_setup_add_files(const Spec *spec, const GPtrArray *rules, bool is_stored, Layout *layout)
{
    g_autoptr(GPtrArray) present = present_user_settings(spec);
    g_autoptr(GString) settings = g_string_new(nullptr);
    add_identity(settings, spec, present);
    g_autofree char *carried = git_carried_settings(present);
    g_string_append(settings, carried);
    g_autofree char *users_ignores = git_carried_ignores(present);
    if (*users_ignores) {
        add_file(layout, OWN_IGNORES, users_ignores, false);
        add_setting(settings, "core", "excludesFile", "/etc/" OWN_IGNORES);
    }

    g_autoptr(GString) filters = g_string_new(nullptr);
    g_autoptr(GString) attributes = g_string_new("\n");
    g_autoptr(GPtrArray) protected = covered_files(spec, rules, MASK_PROTECT);
    g_autoptr(GPtrArray) hidden = covered_files(spec, rules, MASK_HIDE);
    /* The host may make these while a lasting workspace runs. */
    for (guint i = 0; is_stored && editor_place_name(i); i++)
        g_ptr_array_add(protected, (char *)editor_place_name(i));
    /* Where both have one name, the later line counts, and its filter does the other's work too. */
    add_filter(filters, attributes, "protected", protected);
    add_filter(filters, attributes, "hidden", hidden);
    add_setting(settings, "include", "path", FILTER_SETTINGS);
    ignore_hidden_files(settings, spec, hidden, users_ignores, layout);
    /* berth's lines come last, to count over the user's. Not every git looks for /etc/gitattributes. */
    g_autofree char *users_attributes = git_carried_attributes(present);
    if (*users_attributes || hidden->len > 0) {
        g_autofree char *both = g_strconcat(users_attributes, attributes->str, nullptr);
        add_file(layout, OWN_ATTRIBUTES, both, false);
        add_setting(settings, "core", "attributesFile", "/etc/" OWN_ATTRIBUTES);
    }

    add_file(layout, FILTER_SCRIPT, filter_script, false);
    add_file(layout, FILTER_SETTINGS, filters->str, false);
    add_file(layout, OWN_SETTINGS, settings->str, false);
    add_file(layout, "gitattributes", attributes->str, true);
    add_file(layout, "gitconfig", "\n[include]\n\tpath = /etc/" OWN_SETTINGS "\n", true);
}

static bool has_nested_share(const Spec *spec)
{
    FOR_EACH (const Share, outer, spec->shares)
        FOR_EACH (const Share, inner, spec->shares)
            if (inner != outer && !outer->own && path_below(inner->target, outer->target))
                return true;
    return false;
}

void git_setup_add_variables(const Spec *spec, GPtrArray *variables)
{
    /* A share can be a file system of its own, at whose top git would stop looking for the repository. */
    if (has_nested_share(spec))
        strings_add(variables, "GIT_DISCOVERY_ACROSS_FILESYSTEM=1", nullptr);
    /* A git from conda or /usr/local has another system file. */
    if (!spec->image || spec->hidden->len > 0)
        strings_add(variables, "GIT_CONFIG_SYSTEM=/etc/gitconfig", nullptr);
    if (spec->hidden->len == 0)
        return;
    /* One that a script tells to read no system file would commit the covers. */
    strings_add(variables, "GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=include.path",
                "GIT_CONFIG_VALUE_0=/etc/" FILTER_SETTINGS, nullptr);
}
