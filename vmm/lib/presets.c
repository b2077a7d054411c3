/* Named groups of options: a group "preset NAME" in the settings, or else one that comes with berth. */
#include "lib/private.h"

#include "model/settings.h"
#include "util/values.h"

static const char shipped[] = "[preset python]\n"
                              "toolchain = ~/.pyenv; ~/.local/share/uv/python\n"
                              "env = PYENV_ROOT=~/.pyenv; UV_PYTHON_INSTALL_DIR=~/.local/share/uv/python\n"
                              "cache = pip:~/.cache/pip; uv:~/.cache/uv\n"
                              "allow-host = pypi.org:443; files.pythonhosted.org:443\n"
                              "[preset node]\n"
                              "toolchain = ~/.nvm/versions; ~/.local/share/fnm/node-versions\n"
                              "cache = npm:~/.npm\n"
                              "allow-host = registry.npmjs.org:443; registry.yarnpkg.com:443\n"
                              "[preset rust]\n"
                              "toolchain = ~/.rustup; ~/.cargo/bin\n"
                              "env = RUSTUP_HOME=~/.rustup\n"
                              "cache = cargo:~/.cargo/registry\n"
                              "allow-host = index.crates.io:443; static.crates.io:443\n"
                              "[preset go]\n"
                              "toolchain = ~/sdk; ~/go/bin\n"
                              "cache = go-modules:~/go/pkg/mod; go-build:~/.cache/go-build\n"
                              "allow-host = proxy.golang.org:443; sum.golang.org:443\n";

static bool apply_value(BerthOptions *options, const char *key, const char *value, GError **error)
{
    bool wanted = false;
    if (!g_str_equal(key, "root") && !g_str_equal(key, "allow-escalation"))
        return berth_options_set(options, key, value, error);
    return parse_boolean(value, &wanted, error) &&
           (!wanted || berth_options_set(options, key, nullptr, error));
}

static bool apply_group(BerthOptions *options, GKeyFile *file, const char *group, GError **error)
{
    g_auto(GStrv) keys = g_key_file_get_keys(file, group, nullptr, nullptr);
    for (char **key = keys; *key; key++) {
        g_autofree char *text = g_key_file_get_value(file, group, *key, nullptr);
        g_autoptr(GPtrArray) values = split_list(text);
        FOR_EACH (const char, value, values)
            if (!apply_value(options, *key, value, error))
                return false;
    }
    return true;
}

static void list_presets(GKeyFile *file, GPtrArray *names)
{
    g_auto(GStrv) groups = g_key_file_get_groups(file, nullptr);
    for (char **group = groups; *group; group++)
        if (g_str_has_prefix(*group, PRESET_GROUP_PREFIX) &&
            !strings_contain(names, *group + strlen(PRESET_GROUP_PREFIX)))
            strings_add(names, *group + strlen(PRESET_GROUP_PREFIX), nullptr);
}

static GKeyFile *find_group(const char *name, const char *group, GError **error)
{
    g_autoptr(GPtrArray) paths = settings_files();
    g_autoptr(GPtrArray) known = strings_new();
    for (guint i = paths->len + 1; i-- > 0;) {
        g_autoptr(GKeyFile) file = i > 0 ? key_file_load(paths->pdata[i - 1], error) : g_key_file_new();
        if (!file ||
            (i == 0 && !g_key_file_load_from_data(file, shipped, sizeof shipped - 1, G_KEY_FILE_NONE, error)))
            return nullptr;
        if (g_key_file_has_group(file, group))
            return g_steal_pointer(&file);
        list_presets(file, known);
    }
    g_autofree char *list = g_strjoinv(", ", strings_get(known));
    g_set_error(error, BERTH_ERROR, BERTH_ERROR_NOT_FOUND, "there is no preset '%s'; there are %s", name,
                list);
    return nullptr;
}

bool preset_apply(BerthOptions *options, const char *name, GError **error)
{
    /* Presets can name each other, also in a circle. */
    if (strings_contain(options->presets, name))
        return true;
    strings_add(options->presets, name, nullptr);
    g_autofree char *group = g_strconcat(PRESET_GROUP_PREFIX, name, nullptr);
    g_autoptr(GKeyFile) file = find_group(name, group, error);
    if (!file)
        return false;
    bool was_in_preset = options->in_preset;
    options->in_preset = true;
    bool applied = apply_group(options, file, group, error);
    options->in_preset = was_in_preset;
    g_prefix_error(error, "[%s] ", group);
    return applied;
}
