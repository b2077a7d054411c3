/*
 * Judges git's settings files. A setting that runs or redirects something is a trigger unless it is the
 * user's. The user's may name files in a share, such as a folder of hooks or a filter's script, and those are
 * places.
 */
#include "triggers/pass.h"

#include "git/effects.h"

static constexpr guint MAX_INCLUDE_DEPTH = 10;

static const char settings_reason[] = "git takes its settings from there";
static const char script_reason[] = "one of git's settings runs it";
static const char hook_reason[] = "git runs it as a hook";

/* From githooks(5). */
static const char *const hook_names[] = {
    "applypatch-msg",
    "commit-msg",
    "fsmonitor-watchman",
    "p4-changelist",
    "p4-post-changelist",
    "p4-pre-submit",
    "p4-prepare-changelist",
    "post-applypatch",
    "post-checkout",
    "post-commit",
    "post-index-change",
    "post-merge",
    "post-receive",
    "post-rewrite",
    "post-update",
    "pre-applypatch",
    "pre-auto-gc",
    "pre-commit",
    "pre-merge-commit",
    "pre-push",
    "pre-rebase",
    "pre-receive",
    "prepare-commit-msg",
    "proc-receive",
    "push-to-checkout",
    "reference-transaction",
    "sendemail-validate",
    "update",
};

struct PathSetting {
    GitEffect effect;
    char *value;
    bool is_adopted;
};

/* One file that is being read. */
typedef struct {
    const char *folder; /* in which it was named, where its includes start */
    const char *path;   /* of the file itself */
    bool is_pinned;
    guint depth;
    GHashTable *included;
    GPtrArray *settings;
    GBytes *content;
    Trigger *trigger;
} SettingsFile;

static void path_setting_free(gpointer data)
{
    PathSetting *setting = data;
    g_free(setting->value);
    g_free(setting);
}

GPtrArray *path_settings_new(void)
{
    return g_ptr_array_new_with_free_func(path_setting_free);
}

char *setting_id(const char *key, const char *value)
{
    return g_strconcat(key, value ? "\n" : nullptr, value, nullptr);
}

/* Reading. */

static void read_named_file(Pass *pass, const char *base, const char *name, SettingsFile file);

/* Whatever its condition says, since a command can change what that depends on. */
static void include(Pass *pass, const SettingsFile *outer, const char *value, bool is_adopted)
{
    g_autofree char *path = git_config_path(value, outer->folder);
    if (!path || outer->depth >= MAX_INCLUDE_DEPTH || !g_hash_table_add(outer->included, g_strdup(path)))
        return;
    g_autofree char *folder = g_path_get_dirname(path);
    bool was_adopting = pass->is_adopting;
    pass->is_adopting |= is_adopted;
    SettingsFile inner = {folder,           nullptr,         outer->is_pinned,
                          outer->depth + 1, outer->included, outer->settings};
    read_named_file(pass, "/", path, inner);
    pass->is_adopting = was_adopting;
}

static void add_suspect_setting(Pass *pass, SettingsFile *file, const GitSetting *setting)
{
    if (!file->trigger)
        file->trigger = pass_add_trigger(pass, file->path, settings_reason);
    g_ptr_array_add(file->trigger->settings, setting_id(setting->key, setting->value));
    g_autofree char *prefix = g_strconcat(file->path, "\n", setting->key, "\n", nullptr);
    g_autoptr(GPtrArray) own_values = trust_list(pass->trust, prefix);
    FOR_EACH (const char, value, own_values)
        g_ptr_array_add(file->trigger->replaced, setting_id(setting->key, value));
}

/* A submodule's git folder names its work tree. One that the sandbox can write to anyway gives it nothing. */
static bool is_harmless_work_tree(Pass *pass, const SettingsFile *file, const char *value)
{
    if (!strstr(file->folder, "/modules/"))
        return false;
    g_autofree char *real = pass_follow(pass, file->folder, value, &(PlaceKind){settings_reason});
    return real && pass_writable_root(pass, real);
}

static void judge_setting(Pass *pass, SettingsFile *file, const GitSetting *setting)
{
    GitEffect effect = git_setting_effect(setting);
    if (effect == GIT_HARMLESS)
        return;
    g_autofree char *id = setting_id(setting->key, setting->value);
    Verdict verdict = pass_judge(pass, file->path, id, file->content);
    bool is_harmless = verdict == VERDICT_SUSPECT && effect == GIT_WORK_TREE && setting->value &&
                       is_harmless_work_tree(pass, file, setting->value);
    if (verdict == VERDICT_SUSPECT && !is_harmless) {
        add_suspect_setting(pass, file, setting);
        return;
    }
    pass->n_trusted++;
    if (!setting->value || effect == GIT_ALIAS || effect == GIT_REDIRECTS)
        return;
    if (effect == GIT_INCLUDES) {
        include(pass, file, setting->value, verdict == VERDICT_ADOPTED);
        return;
    }
    PathSetting *kept = g_new(PathSetting, 1);
    *kept = (PathSetting){effect, g_strdup(setting->value), verdict == VERDICT_ADOPTED};
    g_ptr_array_add(file->settings, kept);
}

/* Such as a pipe, through which a command could tell git anything. */
static void judge_unreadable(Pass *pass, const char *path, const struct statx *status)
{
    g_autofree char *what =
        g_strdup_printf("changed at %llx.%x", status->stx_ctime.tv_sec, status->stx_ctime.tv_nsec);
    if (pass_judge(pass, path, what, nullptr) == VERDICT_SUSPECT)
        pass_add_trigger(pass, path, settings_reason);
}

static void read_named_file(Pass *pass, const char *base, const char *name, SettingsFile file)
{
    g_autofree char *path = pass_follow(pass, base, name, &(PlaceKind){settings_reason, file.is_pinned});
    if (!path)
        return;
    /* git itself replaces a repository's own file, so that cannot be a mount. */
    bool is_replaced_by_git = file.depth == 0 && *name != '/';
    if (!is_replaced_by_git)
        pass_protect_own_file(pass, path, file.is_pinned);
    struct statx status;
    if (!pass_look(pass, path, &status) || S_ISDIR(status.stx_mode))
        return;
    g_autoptr(GBytes) text = pass_read(pass, path);
    if (!text) {
        judge_unreadable(pass, path, &status);
        return;
    }
    file.path = path;
    file.content = text;
    g_autoptr(GPtrArray) settings = git_config_parse(g_bytes_get_data(text, nullptr), g_bytes_get_size(text));
    FOR_EACH (const GitSetting, setting, settings)
        judge_setting(pass, &file, setting);
}

void pass_read_settings(Pass *pass, const char *folder, const char *name, bool is_pinned, GPtrArray *settings)
{
    g_autoptr(GHashTable) included = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, nullptr);
    read_named_file(pass, folder, name, (SettingsFile){folder, nullptr, is_pinned, 0, included, settings});
}

/* The places that settings name. */

/* A relative path starts in the folder in which git runs programs. */
static void add_named_place(Pass *pass, const Repository *repository, const char *value, PlaceKind kind)
{
    const char *base = repository->work_tree ? repository->work_tree : repository->git_folder;
    g_autofree char *path = git_config_path(value, base);
    g_autofree char *twin =
        repository->main_work_tree ? git_config_path(value, repository->main_work_tree) : nullptr;
    if (!path)
        return;
    kind.is_pinned = repository->is_pinned;
    kind.is_in_git_folder = path_below(path, repository->git_folder);
    kind.twin = twin;
    const char *relative = path_below(path, base);
    pass_add_place(pass, base, relative ? relative : path, &kind);
}

static bool holds_work_tree(const Repository *repository, const char *value)
{
    const char *base = repository->work_tree ? repository->work_tree : repository->git_folder;
    g_autofree char *path = git_config_path(value, base);
    g_autofree char *real = path ? path_resolve(path) : nullptr;
    return real && path_below(base, real);
}

static void add_hooks_folder(Pass *pass, const Repository *repository, const char *value)
{
    if (holds_work_tree(repository, value)) {
        for (gsize i = 0; i < G_N_ELEMENTS(hook_names); i++) {
            g_autofree char *hook = path_join(value, hook_names[i]);
            add_named_place(pass, repository, hook, (PlaceKind){hook_reason, .is_file = true});
        }
        return;
    }
    /* Each hook in husky's .husky/_ runs the script of its name in .husky. */
    g_autofree char *name = g_path_get_basename(value);
    g_autofree char *above = g_strndup(value, (gsize)(MAX(strrchr(value, '_'), value) - value));
    if (g_str_equal(name, "_") && *above && !holds_work_tree(repository, above))
        add_named_place(pass, repository, above, (PlaceKind){hook_reason, .is_hooks = true});
    add_named_place(pass, repository, value, (PlaceKind){hook_reason, .is_hooks = true});
}

/* A program's name is looked up on PATH, and `clean` in `git-lfs clean` is no file. */
static void add_script(Pass *pass, const Repository *repository, const char *word, bool is_program)
{
    const PlaceKind kind = {script_reason, .is_file = true};
    if (!strpbrk(word, is_program ? "/" : "/.") || strstr(word, "://"))
        return;
    if (!strpbrk(word, "$*") && *word != '-')
        add_named_place(pass, repository, word, kind);
    /* As in $(git rev-parse --show-toplevel)/tools/check. */
    const char *rest = strchr(word, '/');
    g_autofree char *path = rest && repository->work_tree ? path_join(repository->work_tree, rest) : nullptr;
    if (path && (*word == '/' || *word == '$') && g_file_test(path, G_FILE_TEST_IS_REGULAR))
        add_named_place(pass, repository, rest + 1, kind);
}

static void add_scripts(Pass *pass, const Repository *repository, const char *command)
{
    command += *command == '!';
    g_auto(GStrv) words = nullptr;
    if (g_shell_parse_argv(command, nullptr, &words, nullptr))
        for (char **word = words; *word; word++)
            add_script(pass, repository, *word, word == words);
    /* Again for the words inside of pipelines, options and `sh -c '...'`. */
    g_auto(GStrv) pieces = g_strsplit_set(command, " \t\n;&|()<>=\"'`", -1);
    for (char **piece = pieces; *piece; piece++)
        add_script(pass, repository, *piece, piece == pieces);
}

static void add_places_of(Pass *pass, const Repository *repository, const GPtrArray *settings)
{
    bool was_adopting = pass->is_adopting;
    FOR_EACH (const PathSetting, setting, settings) {
        pass->is_adopting = was_adopting || setting->is_adopted;
        if (setting->effect == GIT_HOOKS_FOLDER)
            add_hooks_folder(pass, repository, setting->value);
        else if (setting->effect == GIT_RUNS)
            add_scripts(pass, repository, setting->value);
        else if (setting->effect == GIT_TEMPLATE)
            add_named_place(pass, repository, setting->value,
                            (PlaceKind){"git copies it into new repositories"});
    }
    pass->is_adopting = was_adopting;
}

void pass_add_setting_places(Pass *pass, const Repository *repository, const GPtrArray *settings)
{
    Repository seen_from = *repository;
    if (repository->work_tree)
        add_places_of(pass, repository, settings);
    /* A bare repository's hooks start in the git folder, and so do those that a push runs. */
    seen_from.work_tree = seen_from.main_work_tree = nullptr;
    add_places_of(pass, &seen_from, settings);
    FOR_EACH (const PathSetting, setting, settings) {
        if (setting->effect != GIT_WORK_TREE)
            continue;
        g_autofree char *work_tree =
            pass_follow(pass, repository->git_folder, setting->value, &(PlaceKind){settings_reason});
        seen_from.work_tree = work_tree;
        if (work_tree)
            add_places_of(pass, &seen_from, settings);
    }
}
