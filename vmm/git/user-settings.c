#include "git/user-settings.h"

#include "git/pattern.h"
#include "git/repository.h"

/* Git's own limit. A file that includes itself several times would still take for ever without the second. */
static constexpr guint MAX_DEPTH = 10;
static constexpr guint MAX_FILES = 200;

typedef struct {
    const char *work_tree, *git_folder; /* both NULL without a project */
    guint files_read;
    GPtrArray *found;
} Search;

static GPtrArray *read_settings(const char *path)
{
    gsize size = 0;
    g_autofree char *text = git_read_file(path, &size);
    return git_config_parse(text, size);
}

/* What stands between the two in `text`, or NULL. */
static char *between(const char *text, const char *prefix, const char *suffix)
{
    if (!g_str_has_prefix(text, prefix) || !g_str_has_suffix(text + strlen(prefix), suffix))
        return nullptr;
    return g_strndup(text + strlen(prefix), strlen(text) - strlen(prefix) - strlen(suffix));
}

static bool matches_or_is_below(const char *pattern, const char *path, bool ignore_case)
{
    g_autofree char *whole = g_strconcat(pattern, g_str_has_suffix(pattern, "/") ? "**" : "", nullptr);
    return git_pattern_matches(whole, path, ignore_case);
}

/* The pattern of a gitdir: or worktree: condition in `file`, from the root. */
static char *absolute_pattern(const char *pattern, const char *file)
{
    if (*pattern == '/')
        return g_strdup(pattern);
    bool in_home = g_str_has_prefix(pattern, "~/");
    if (*pattern == '~' && !in_home)
        return git_config_path(pattern, nullptr);
    if (!in_home && !g_str_has_prefix(pattern, "./"))
        return g_strconcat("**/", pattern, nullptr);
    g_autofree char *real = path_resolve(in_home ? g_get_home_dir() : file);
    if (!real)
        return nullptr;
    if (!in_home)
        *strrchr(real, '/') = '\0';
    g_autofree char *start = git_pattern_escape(real);
    return g_strconcat(start, pattern + 1, nullptr);
}

/* Git also tries the path by which the shell came there, so that a pattern may go through a link. */
static char *as_the_shell_has_it(const char *path)
{
    g_autofree char *spelled = g_get_current_dir();
    g_autofree char *real = path_resolve(spelled);
    const char *below = real ? path_below(path, real) : nullptr;
    return below ? path_join(spelled, below) : nullptr;
}

static bool is_at(const char *path, const char *pattern, const char *file, bool ignore_case)
{
    g_autofree char *absolute = absolute_pattern(pattern, file);
    if (!absolute)
        return false;
    if (matches_or_is_below(absolute, path, ignore_case))
        return true;
    g_autofree char *spelled = as_the_shell_has_it(path);
    return spelled && matches_or_is_below(absolute, spelled, ignore_case);
}

static bool is_on_branch(const char *git_folder, const char *pattern)
{
    g_autofree char *path = path_join(git_folder, "HEAD");
    g_autofree char *head = git_read_file(path, nullptr);
    g_autofree char *branch = head ? between(head, "ref: refs/heads/", "\n") : nullptr;
    return branch && matches_or_is_below(pattern, branch, false);
}

static bool has_remote(const char *git_folder, const char *pattern)
{
    g_autofree char *common = git_common_folder(git_folder);
    g_autofree char *path = path_join(common, "config");
    g_autoptr(GPtrArray) settings = read_settings(path);
    FOR_EACH (const GitSetting, setting, settings) {
        g_autofree char *remote = between(setting->key, "remote.", ".url");
        if (remote && setting->value && git_pattern_matches(pattern, setting->value, false))
            return true;
    }
    return false;
}

static bool condition_holds(const Search *search, const char *condition, const char *file)
{
    g_auto(GStrv) parts = g_strsplit(condition, ":", 2);
    if (!search->git_folder || g_strv_length(parts) != 2)
        return false;
    const char *kind = parts[0];
    const char *pattern = parts[1];
    bool ignore_case = g_str_has_suffix(kind, "/i");
    if (g_str_equal(kind, "gitdir") || g_str_equal(kind, "gitdir/i"))
        return is_at(search->git_folder, pattern, file, ignore_case);
    if (g_str_equal(kind, "worktree") || g_str_equal(kind, "worktree/i"))
        return is_at(search->work_tree, pattern, file, ignore_case);
    if (g_str_equal(kind, "onbranch"))
        return is_on_branch(search->git_folder, pattern);
    g_autofree char *url = between(condition, "hasconfig:remote.*.url:", "");
    return url && has_remote(search->git_folder, url);
}

static bool is_included(const Search *search, const char *key, const char *file)
{
    g_autofree char *condition = between(key, "includeif.", ".path");
    return condition ? condition_holds(search, condition, file) : g_str_equal(key, "include.path");
}

static void search_file(Search *search, const char *file, guint depth)
{
    if (depth > MAX_DEPTH || ++search->files_read > MAX_FILES)
        return;
    g_autofree char *folder = g_path_get_dirname(file);
    g_autoptr(GPtrArray) settings = read_settings(file);
    FOR_EACH (const GitSetting, setting, settings) {
        if (!is_included(search, setting->key, file)) {
            GitSetting *copy = g_new(GitSetting, 1);
            *copy = (GitSetting){g_strdup(setting->key), g_strdup(setting->value)};
            g_ptr_array_add(search->found, copy);
            continue;
        }
        g_autofree char *included = git_config_path(setting->value, folder);
        if (included)
            search_file(search, included, depth + 1);
    }
}

GPtrArray *git_user_settings(const char *project)
{
    bool is_git_folder = project && g_str_has_suffix(project, "/.git");
    g_autofree char *work_tree = is_git_folder ? g_path_get_dirname(project) : g_strdup(project);
    g_autofree char *git_folder = work_tree ? git_folder_of(work_tree) : nullptr;
    Search search = {work_tree, git_folder, .found = git_config_parse("", 0)};
    g_autoptr(GPtrArray) files = git_user_config_files();
    FOR_EACH (const char, file, files)
        search_file(&search, file, 0);
    return search.found;
}

char *git_settings_get(const GPtrArray *settings, const char *key)
{
    const char *value = nullptr;
    FOR_EACH (const GitSetting, setting, settings)
        if (g_str_equal(setting->key, key))
            value = setting->value;
    return value && *value ? g_strdup(value) : nullptr;
}
