/* Finds and downloads the distribution's kernel with apt, which needs no root for that. */
#include "builder/builder.h"

#include "util/files.h"
#include "util/tools.h"

#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>

static constexpr gulong PROGRESS_INTERVAL_US = 100'000;

void packages_clear(Packages *packages)
{
    g_clear_pointer(&packages->names, g_ptr_array_unref);
    g_free(packages->version);
}

static GPtrArray *apt_command(const char *tool, const char *verb, const GPtrArray *names)
{
    GPtrArray *argv = strings_new();
    g_autofree char *path = find_tool(tool, nullptr, nullptr);
    strings_add(argv, path ? path : tool, "-q", "-o", "Acquire::http::Timeout=30", verb, nullptr);
    FOR_EACH (const char, name, names)
        strings_add(argv, name, nullptr);
    return argv;
}

/* Its status does not count: for a package that apt does not know, the output is simply empty. */
static char *apt_output(GPtrArray *argv, GError **error)
{
    char *output = nullptr;
    g_debug("running %s", strings_get(argv)[0]);
    if (!g_spawn_sync(nullptr, strings_get(argv), nullptr, G_SPAWN_STDERR_TO_DEV_NULL, nullptr, nullptr,
                      &output, nullptr, nullptr, error))
        return nullptr;
    return output;
}

static bool add_kernel_dependencies(GPtrArray *names, const char *package, GError **error)
{
    g_autoptr(GPtrArray) asked = strings_new();
    strings_add(asked, package, nullptr);
    g_autoptr(GPtrArray) argv = apt_command("apt-cache", "depends", asked);
    g_autofree char *output = apt_output(argv, error);
    if (!output)
        return false;
    g_auto(GStrv) lines = g_strsplit(output, "\n", -1);
    for (char **line = lines; *line; line++) {
        if (!g_regex_match_simple("^ +Depends: linux-(image|binary|modules)-[0-9]\\S+$", *line, G_REGEX_RAW,
                                  0))
            continue;
        const char *name = strrchr(*line, ' ') + 1;
        if (strings_contain(names, name))
            continue;
        strings_add(names, name, nullptr);
        if (!add_kernel_dependencies(names, name, error))
            return false;
    }
    return true;
}

bool packages_find(Packages *packages, GError **error)
{
    const char *const *meta_packages = host_architecture->kernel_packages;
    packages->names = strings_new();
    for (gsize i = 0; i < G_N_ELEMENTS(host_architecture->kernel_packages) && packages->names->len == 0; i++)
        if (!add_kernel_dependencies(packages->names, meta_packages[i], error))
            return false;
    g_autoptr(GPtrArray) argv = apt_command("apt-get", "download", packages->names);
    strings_add(argv, "--print-uris", nullptr);
    g_autofree char *output = apt_output(argv, error);
    if (!output)
        return false;
    g_auto(GStrv) lines = g_strsplit(output, "\n", -1);
    for (char **line = lines; *line; line++) {
        /* 'URI' FILE SIZE HASH */
        g_auto(GStrv) words = g_strsplit(*line, " ", -1);
        if (g_strv_length(words) < 3 || !g_str_has_suffix(words[1], ".deb"))
            continue;
        if (!packages->version)
            packages->version = g_strndup(words[1], strlen(words[1]) - strlen(".deb"));
        packages->size += g_ascii_strtoull(words[2], nullptr, 10);
    }
    if (packages->size == 0)
        return fail(error, BERTH_ERROR_UNAVAILABLE, "apt knows neither %s nor %s; run 'sudo apt-get update'",
                    meta_packages[0], meta_packages[1]);
    return true;
}

void end_with_parent(gpointer unused)
{
    reset_signals();
    (void)prctl(PR_SET_PDEATHSIG, SIGTERM); /* It fails only for a wrong signal. */
}

/* apt checks each file against its signed index. */
bool packages_download(const Packages *packages, const char *folder, GError **error)
{
    g_autoptr(GPtrArray) argv = apt_command("apt-get", "download", packages->names);
    auto_fd complaints = -1;
    GPid pid;
    int status = 0;
    if (!g_spawn_async_with_pipes(folder, strings_get(argv), nullptr,
                                  G_SPAWN_DO_NOT_REAP_CHILD | G_SPAWN_STDOUT_TO_DEV_NULL, end_with_parent,
                                  nullptr, &pid, nullptr, nullptr, &complaints, error))
        return false;
    pid_t ended;
    while ((ended = waitpid(pid, &status, WNOHANG)) == 0) {
        say(BUILD_PROGRESS_PREFIX, "downloading: %u%%", (guint)(100 * tree_size(folder) / packages->size));
        g_usleep(PROGRESS_INTERVAL_US);
    }
    if (ended < 0)
        return fail_errno(error, "cannot wait for apt-get");
    char text[1024] = "";
    if (status == 0)
        return true;
    const char *cause = read(complaints, text, sizeof text - 1) > 0 ? strstr(text, "E: ") : nullptr;
    cause = cause ? cause : "apt-get failed";
    return fail(error, BERTH_ERROR_FAILED,
                "%.*s; check the network and run 'sudo apt-get update', or use --backend namespace",
                (int)strcspn(cause, "\n"), cause);
}
