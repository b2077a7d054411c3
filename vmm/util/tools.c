#include "util/tools.h"

#include "seccomp/filters.h"

static constexpr unsigned TOOL_DEADLINE_S = 5;

static char *try_place(const char *path, GString *tried)
{
    struct stat status;
    if (tried)
        g_string_append_printf(tried, "%s%s", tried->len ? ", " : "", path);
    if (access(path, X_OK) < 0 || stat(path, &status) < 0 || !S_ISREG(status.st_mode))
        return nullptr;
    return g_strdup(path);
}

char *find_tool(const char *name, const char *const *extra, GString *tried)
{
    char *found = nullptr;
    for (; extra && *extra && !found; extra++)
        found = try_place(*extra, tried);
    const char *host_path = g_getenv("PATH");
    g_autofree char *search =
        g_strconcat("/usr/local/bin:/usr/bin:/run/current-system/sw/bin:", host_path, nullptr);
    g_auto(GStrv) folders = g_strsplit(search, ":", -1);
    for (guint i = 0; folders[i] && !found; i++) {
        g_autofree char *path = path_join(folders[i], name);
        if (*folders[i] == '/')
            found = try_place(path, i < 2 ? tried : nullptr);
    }
    if (tried)
        g_string_append(tried, " and PATH");
    return found;
}

static void prepare_tool(gpointer unused)
{
    reset_signals();
    alarm(TOOL_DEADLINE_S);
    /*
     * Or the C virtiofsd would not even print its help for a user who is in any group. The filter confines
     * nothing, and without it only that output is missing.
     */
    (void)filter_install(&file_server_filter, 0);
}

char *tool_output(const char *const *argv, bool with_stderr)
{
    g_autofree char *out = nullptr;
    g_autofree char *err = nullptr;
    if (!g_spawn_sync(nullptr, (char **)argv, nullptr, G_SPAWN_DEFAULT, prepare_tool, nullptr, &out, &err,
                      nullptr, nullptr))
        return nullptr;
    return g_strchomp(g_strconcat(out, with_stderr ? err : nullptr, nullptr));
}
