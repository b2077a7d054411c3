#include "git/carried.h"

#include "git/config-text.h"
#include "git/repository.h"
#include "git/user-settings.h"

#include <fnmatch.h>

#define WORD_CHARACTERS G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "-_."

/* Patterns of keys. No value of theirs is a program, an address or a secret. */
/* clang-format off */
static const char *const plain_keys[] = {
    /* What is stored. */
    "core.autocrlf", "core.eol", "core.safecrlf", "core.checkroundtripencoding", "core.filemode",
    "core.symlinks", "core.ignorecase", "core.whitespace", "apply.*", "am.*", "add.*",
    "init.defaultobjectformat", "init.defaultrefformat",
    /* Who commits, and the message. */
    "author.*", "committer.*", "user.useconfigonly", "core.commentchar", "core.commentstring", "commit.cleanup",
    "i18n.*",
    /* The shape of the history. */
    "merge.ff", "merge.log", "merge.renames", "merge.renormalize", "merge.conflictstyle", "merge.autostash",
    "pull.ff", "pull.rebase", "rebase.*", "rerere.*", "branch.autosetup*", "push.default",
    "push.autosetupremote", "push.followtags", "fetch.prune", "submodule.recurse",
    /* What is printed. */
    "core.abbrev", "core.quotepath", "diff.algorithm", "diff.renames", "diff.context", "diff.noprefix",
    "diff.mnemonicprefix", "diff.colormoved", "status.*", "log.date", "log.decorate", "log.follow",
    "format.pretty", "pretty.*", "branch.sort", "tag.sort", "grep.*", "color.*", "advice.*",
    nullptr,
};
/* clang-format on */

/* What the filters of git-lfs, git-crypt, git-annex, nbstripout and their like are told. */
static const char *const filter_words[] = {
    "--",      "%f",  "-m",     "clean",   "smudge", "filter", "filter-process",
    "process", "lfs", "--skip", "--clean", nullptr,
};

static bool is_plain_key(const char *key)
{
    for (const char *const *pattern = plain_keys; *pattern; pattern++)
        if (fnmatch(*pattern, key, 0) == 0)
            return true;
    return false;
}

static bool consists_of(const char *text, const char *characters)
{
    return text[strspn(text, characters)] == '\0';
}

/* A shell command, a setting or an address in an alias may hold a token. */
static bool is_plain_alias(const char *key, const char *value)
{
    if (!g_str_has_prefix(key, "alias.") || !value)
        return false;
    return *value != '!' && *value != '-' && !strstr(value, "://");
}

/* Some filters encrypt, with the password among their arguments. */
static bool is_plain_command(const char *command)
{
    g_auto(GStrv) words = nullptr;
    if (!*command)
        return true;
    if (!g_shell_parse_argv(command, nullptr, &words, nullptr) ||
        !consists_of(words[0], WORD_CHARACTERS "/~ "))
        return false;
    for (guint i = 1; words[i]; i++) {
        bool is_module = g_str_equal(words[i - 1], "-m") && consists_of(words[i], WORD_CHARACTERS);
        if (!is_module && !g_strv_contains(filter_words, words[i]))
            return false;
    }
    return true;
}

/* "filter.NAME" for a key that gives one of its commands, or NULL. */
static char *filter_of(const GitSetting *setting)
{
    const char *last = strrchr(setting->key, '.');
    if (!g_str_has_prefix(setting->key, "filter.") || !setting->value)
        return nullptr;
    if (!g_strv_contains((const char *[]){".clean", ".smudge", ".process", nullptr}, last))
        return nullptr;
    return g_strndup(setting->key, (gsize)(last - setting->key));
}

static void append_below(GString *text, const char *section, const char *name, const char *value)
{
    g_autofree char *key = g_strjoin(".", section, name, nullptr);
    git_config_append(text, key, value);
}

/* A filter that fails, as when its program is not in the sandbox, must not let the raw file be committed. */
static void require_filter(GString *text, const char *filter)
{
    append_below(text, filter, "required", "true");
    append_below(text, filter, "clean", "cat");
    append_below(text, filter, "smudge", "cat");
}

char *git_carried_settings(const GPtrArray *settings)
{
    static const char refusal[] = "echo 'berth: this filter stays outside, because its command may hold a "
                                  "secret; to use it, set it in the repository itself' >&2; exit 1";
    GString *text = g_string_new(nullptr);
    g_autoptr(GPtrArray) filters = strings_new();
    FOR_EACH (const GitSetting, setting, settings) {
        g_autofree char *filter = filter_of(setting);
        if (filter && !strings_contain(filters, filter)) {
            strings_add(filters, filter, nullptr);
            require_filter(text, filter);
        }
        if (filter)
            git_config_append(text, setting->key,
                              is_plain_command(setting->value) ? setting->value : refusal);
        else if (is_plain_key(setting->key) || is_plain_alias(setting->key, setting->value))
            git_config_append(text, setting->key, setting->value);
    }
    return g_string_free(text, false);
}

/* A sandbox that had the user's dotfiles may have made the file a link, to a key for example. */
static void append_list(GString *text, const char *path)
{
    g_autofree char *real = path ? path_resolve(path) : nullptr;
    if (!real)
        return;
    bool has_fitting_name = g_regex_match_simple("(ignore|exclude|attributes)[^/]*$", real, G_REGEX_RAW, 0);
    g_autofree char *list =
        has_fitting_name || g_str_equal(real, path) ? git_read_file(real, nullptr) : nullptr;
    if (list)
        g_string_append_printf(text, "%s\n", list);
}

/* NULL for a relative path, which git looks up in each work tree. */
static char *list_path(const GPtrArray *settings, const char *key, const char *usual_name)
{
    g_autofree char *value = git_settings_get(settings, key);
    if (!value)
        return g_build_filename(g_get_user_config_dir(), "git", usual_name, nullptr);
    return *value == '/' || *value == '~' ? git_config_path(value, "/") : nullptr;
}

char *git_carried_ignores(const GPtrArray *settings)
{
    GString *text = g_string_new(nullptr);
    g_autofree char *path = list_path(settings, "core.excludesfile", "ignore");
    append_list(text, path);
    return g_string_free(text, false);
}

char *git_carried_attributes(const GPtrArray *settings)
{
    GString *text = g_string_new(nullptr);
    g_autofree char *path = list_path(settings, "core.attributesfile", "attributes");
    append_list(text, "/etc/gitattributes");
    append_list(text, path);
    return g_string_free(text, false);
}
