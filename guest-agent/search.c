/* The file tools that search, through ripgrep. */
#include "guest-agent/agent.h"

#include <signal.h>
#include <sys/mman.h>
#include <sys/wait.h>

#define CHUNK_SIZE ((gsize)64 * 1024)

typedef struct {
    GPid pid;
    int output, complaints;
} Ripgrep;

static GPtrArray *begin_arguments(const Command *command)
{
    GPtrArray *argv = strings_new();
    FOR_EACH (const char, word, command->ripgrep)
        strings_add(argv, word, nullptr);
    /* Without messages, a hidden path is passed over, and all that is said is about the pattern. */
    strings_add(argv, "--no-config", "--no-messages", "--hidden", "--color=never", nullptr);
    return argv;
}

static bool ripgrep_start(Ripgrep *ripgrep, GPtrArray *argv, const Command *command, const char *folder,
                          GError **error)
{
    g_autoptr(GError) cause = nullptr;
    ripgrep->complaints = memfd_create("complaints", MFD_CLOEXEC);
    return g_spawn_async_with_pipes_and_fds(folder, (const char *const *)strings_get(argv),
                                            (const char *const *)strings_get(command->env),
                                            G_SPAWN_DO_NOT_REAP_CHILD | G_SPAWN_STDIN_FROM_DEV_NULL |
                                                G_SPAWN_LEAVE_DESCRIPTORS_OPEN | G_SPAWN_CLOEXEC_PIPES,
                                            nullptr, nullptr, -1, -1, ripgrep->complaints, nullptr, nullptr,
                                            0, &ripgrep->pid, nullptr, &ripgrep->output, nullptr, &cause) ||
           fail(error, BERTH_ERROR_FAILED, "cannot run ripgrep: %s", cause->message);
}

static bool ripgrep_finish(Ripgrep *ripgrep, bool early, GError **error)
{
    char complaint[1024] = "";
    int status = 0;
    if (early)
        kill(ripgrep->pid, SIGKILL);
    waitpid(ripgrep->pid, &status, 0);
    if (early || (WIFEXITED(status) && WEXITSTATUS(status) < 2))
        return true;
    if (pread(ripgrep->complaints, complaint, sizeof complaint - 1, 0) > 0)
        return fail(error, BERTH_ERROR_INVALID, "%s", g_strchomp(g_strdelimit(complaint, "\n", ' ')));
    return WIFEXITED(status) || fail(error, BERTH_ERROR_FAILED, "ripgrep was killed");
}

/* Globs are relative to ripgrep's own directory, so it runs in the folder, whose name then goes before each
 * line. */
static bool find_place(const Command *command, char **folder, const char **file, GError **error)
{
    const char *place = command->argv->len > 2 ? command->argv->pdata[2] : nullptr;
    struct stat status;
    if (place && (stat(place, &status) < 0 || access(place, R_OK) < 0))
        return worker_fail(error, place);
    if (place && S_ISDIR(status.st_mode))
        *folder = g_str_equal(place, ".")
                      ? nullptr
                      : g_strconcat(place, g_str_has_suffix(place, "/") ? "" : "/", nullptr);
    else if (place && file && S_ISREG(status.st_mode))
        *file = place;
    else if (place)
        return fail(error, BERTH_ERROR_INVALID, "%s is not a folder", place);
    return true;
}

static char *glob_option(const char *pattern, const char *folder)
{
    g_autofree char *here = g_canonicalize_filename(folder ? folder : ".", nullptr);
    const char *below = *pattern == '/' ? path_below(pattern, here) : nullptr;
    if (below)
        return g_strconcat("--glob=/", below, nullptr);
    /* As in .gitignore, whose syntax this is, a leading slash ties it to the top. */
    return g_strconcat("--glob=", pattern + g_str_has_prefix(pattern, "./"), nullptr);
}

bool tool_glob(const Command *command, WorkerReport *report, GError **error)
{
    g_autofree char *folder = nullptr;
    if (!find_place(command, &folder, nullptr, error))
        return false;
    g_autoptr(GPtrArray) argv = begin_arguments(command);
    g_ptr_array_add(argv, glob_option(command->argv->pdata[1], folder));
    strings_add(argv, "--glob=!.git/", "--files", nullptr);
    Ripgrep ripgrep;
    if (!ripgrep_start(&ripgrep, argv, command, folder, error))
        return false;
    g_autoptr(GPtrArray) paths = strings_new();
    g_autofree char *line = nullptr;
    gsize size = 0;
    FILE *lines = fdopen(ripgrep.output, "r");
    while (getline(&line, &size, lines) > 0)
        g_ptr_array_add(paths, g_strconcat(folder ? folder : "", line, nullptr));
    fclose(lines);
    strings_sort(paths);
    g_autofree char *all = g_strjoinv("", strings_get(paths));
    outlet_write(&(Outlet){command, report}, all, strlen(all));
    return ripgrep_finish(&ripgrep, false, error);
}

/* False when no more is wanted. */
static bool pass_lines(int fd, const char *prefix, Outlet *outlet)
{
    g_autofree char *chunk = g_malloc(CHUNK_SIZE);
    g_autoptr(GString) text = g_string_new(nullptr);
    bool at_start = true;
    for (ssize_t count; (count = read(fd, chunk, CHUNK_SIZE)) > 0; g_string_truncate(text, 0)) {
        for (const char *line = chunk, *end = chunk + count, *next; line < end; line = next) {
            next = memchr(line, '\n', (gsize)(end - line));
            g_string_append(text, at_start ? prefix : "");
            at_start = next != nullptr;
            next = next ? next + 1 : end;
            g_string_append_len(text, line, next - line);
        }
        if (!outlet_write(outlet, text->str, text->len))
            return false;
    }
    return true;
}

bool tool_grep(const Command *command, WorkerReport *report, GError **error)
{
    g_autofree char *folder = nullptr;
    const char *file = nullptr;
    if (!find_place(command, &folder, &file, error))
        return false;
    g_autoptr(GPtrArray) argv = begin_arguments(command);
    FOR_EACH (const char, pattern, command->include)
        g_ptr_array_add(argv, glob_option(pattern, folder));
    g_ptr_array_add(argv, g_strconcat("--regexp=", command->argv->pdata[1], nullptr));
    strings_add(argv, "--glob=!.git/", "--line-number", "--with-filename", "--no-heading", "--crlf",
                "--max-columns=1000", "--max-columns-preview",
                command->flags & COMMAND_IGNORE_CASE ? "--ignore-case" : "--case-sensitive", "--", file,
                nullptr);
    Ripgrep ripgrep;
    return ripgrep_start(&ripgrep, argv, command, folder, error) &&
           ripgrep_finish(&ripgrep,
                          !pass_lines(ripgrep.output, folder ? folder : "", &(Outlet){command, report}),
                          error);
}
