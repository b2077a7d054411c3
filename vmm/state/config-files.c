#include "state/config-files.h"

#include "util/places.h"
#include "util/values.h"

GPtrArray *settings_files(void)
{
    GPtrArray *files = strings_new();
    const char *const *folders = g_get_system_config_dirs();
    for (guint i = g_strv_length((char **)folders); i-- > 0;)
        if (*folders[i] == '/')
            g_ptr_array_add(files, g_build_filename(folders[i], "berth", "berth.conf", nullptr));
    g_ptr_array_add(files, path_join(settings_folder(), "berth.conf"));
    return files;
}

static GPtrArray *read_entries(const char *path, GError **error)
{
    g_autofree char *text = read_text_file(path, error);
    if (!text)
        return nullptr;
    g_debug("reading %s", path);
    return config_parse(text, path, error);
}

/* A link that leads nowhere is not absent: its file was meant to count, and reading it gives the error. */
GPtrArray *config_load(const char *path, GError **error)
{
    struct stat status;
    if (lstat(path, &status) < 0 && (errno == ENOENT || errno == ENOTDIR))
        return g_ptr_array_new();
    return read_entries(path, error);
}

Settings *settings_load(GError **error)
{
    g_autoptr(Settings) settings = settings_new();
    g_autoptr(GPtrArray) files = settings_files();
    FOR_EACH (const char, path, files) {
        g_autoptr(GPtrArray) entries = config_load(path, error);
        if (!entries || !settings_apply(settings, entries, error))
            return nullptr;
    }
    return g_steal_pointer(&settings);
}

Policy *policy_load(const char *path, GError **error)
{
    g_autoptr(Policy) policy = policy_new();
    struct stat status;
    if (lstat(path, &status) < 0 && errno == ENOENT)
        return g_steal_pointer(&policy);

    g_autoptr(GError) fault = nullptr;
    g_autoptr(GPtrArray) entries = read_entries(path, &fault);
    if (!entries || !policy_apply(policy, entries, path_resolve, &fault)) {
        g_set_error(error, BERTH_ERROR, BERTH_ERROR_POLICY,
                    "nothing runs until an admin mends the policy: %s", fault->message);
        return nullptr;
    }
    return g_steal_pointer(&policy);
}
