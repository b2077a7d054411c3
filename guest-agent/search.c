/*
 * The file tools glob and grep. They run ripgrep inside the sandbox, so a search sees only what a command
 * would, and they put its output into one form: paths as the caller named them, and no more than the limits
 * allow.
 */
#include "guest-agent/worker.h"

#include <signal.h>
#include <sys/mman.h>
#include <sys/wait.h>

static constexpr gsize CHUNK_SIZE = (gsize)64 * 1024;

typedef struct {
    GPid pid;
    int output, errors;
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
    ripgrep->errors = memfd_create("errors", MFD_CLOEXEC);
    if (ripgrep->errors < 0)
        return fail_errno(error, "cannot run ripgrep");
    GSpawnFlags flags = G_SPAWN_DO_NOT_REAP_CHILD | G_SPAWN_STDIN_FROM_DEV_NULL |
                        G_SPAWN_LEAVE_DESCRIPTORS_OPEN | G_SPAWN_CLOEXEC_PIPES;
    if (!g_spawn_async_with_pipes_and_fds(folder, (const char *const *)strings_get(argv),
                                          (const char *const *)strings_get(command->env), flags, nullptr,
                                          nullptr, -1, -1, ripgrep->errors, nullptr, nullptr, 0,
                                          &ripgrep->pid, nullptr, &ripgrep->output, nullptr, &cause))
        return fail(error, BERTH_ERROR_FAILED, "cannot run ripgrep: %s", cause->message);
    return true;
}

static bool ripgrep_finish(Ripgrep *ripgrep, bool early, GError **error)
{
    char message[1024] = "";
    int status = 0;
    if (early)
        kill(ripgrep->pid, SIGKILL);
    if (TEMP_FAILURE_RETRY(waitpid(ripgrep->pid, &status, 0)) < 0)
        return fail_errno(error, "cannot wait for ripgrep");
    /* Status 1 says that nothing matched, and 2 without a message that some path could not be read. */
    if (early || (WIFEXITED(status) && WEXITSTATUS(status) < 2))
        return true;
    if (pread(ripgrep->errors, message, sizeof message - 1, 0) > 0)
        return fail(error, BERTH_ERROR_INVALID, "%s", g_strchomp(g_strdelimit(message, "\n", ' ')));
    return WIFEXITED(status) || fail(error, BERTH_ERROR_FAILED, "ripgrep was killed");
}

/* Globs are relative to ripgrep's own directory, so it runs in the folder, whose name then goes before each
 * line. */
static bool find_search_root(const Command *command, char **folder, const char **file, GError **error)
{
    if (command->argv->len <= 2)
        return true;
    const char *path = command->argv->pdata[2];
    struct stat status;
    if (stat(path, &status) < 0 || access(path, R_OK) < 0)
        return worker_fail(error, path);
    if (file && S_ISREG(status.st_mode)) {
        *file = path;
        return true;
    }
    if (!S_ISDIR(status.st_mode))
        return fail(error, BERTH_ERROR_INVALID, "%s is not a folder", path);
    if (!g_str_equal(path, "."))
        *folder = g_strconcat(path, g_str_has_suffix(path, "/") ? "" : "/", nullptr);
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

/* Takes `fd`. */
static bool read_paths(int fd, const char *prefix, GPtrArray *paths)
{
    FILE *lines = fdopen(fd, "r");
    if (!lines)
        return false;
    g_autofree char *line = nullptr;
    gsize size = 0;
    while (getline(&line, &size, lines) > 0)
        g_ptr_array_add(paths, g_strconcat(prefix, line, nullptr));
    bool complete = feof(lines);
    fclose(lines);
    return complete;
}

bool tool_glob(const Command *command, WorkerReport *report, GError **error)
{
    g_autofree char *folder = nullptr;
    if (!find_search_root(command, &folder, nullptr, error))
        return false;
    g_autoptr(GPtrArray) argv = begin_arguments(command);
    g_ptr_array_add(argv, glob_option(command->argv->pdata[1], folder));
    strings_add(argv, "--glob=!.git/", "--files", nullptr);
    Ripgrep ripgrep;
    if (!ripgrep_start(&ripgrep, argv, command, folder, error))
        return false;
    g_autoptr(GPtrArray) paths = strings_new();
    if (!read_paths(ripgrep.output, folder ? folder : "", paths))
        return fail_errno(error, "cannot read ripgrep's output");
    strings_sort(paths);
    g_autofree char *all = g_strjoinv("", strings_get(paths));
    /* There is no more to give, whether or not more is wanted. */
    (void)limited_output_write(&(LimitedOutput){command, report}, all, strlen(all));
    return ripgrep_finish(&ripgrep, false, error);
}

/* `*at_start` says whether the data starts a line, and afterwards whether the next does. */
static void append_with_prefix(GString *text, const char *prefix, const char *data, gsize size,
                               bool *at_start)
{
    for (const char *line = data, *end = data + size; line < end;) {
        const char *line_end = memchr(line, '\n', (gsize)(end - line));
        const char *next = line_end ? line_end + 1 : end;
        if (*at_start)
            g_string_append(text, prefix);
        g_string_append_len(text, line, next - line);
        *at_start = line_end != nullptr;
        line = next;
    }
}

static bool pass_lines(Ripgrep *ripgrep, const char *prefix, LimitedOutput *output, GError **error)
{
    g_autofree char *chunk = g_malloc(CHUNK_SIZE);
    g_autoptr(GString) text = g_string_new(nullptr);
    bool at_start = true;
    for (;;) {
        ssize_t count = read(ripgrep->output, chunk, CHUNK_SIZE);
        if (count < 0)
            return fail_errno(error, "cannot read ripgrep's output");
        if (count == 0)
            return ripgrep_finish(ripgrep, false, error);
        g_string_truncate(text, 0);
        append_with_prefix(text, prefix, chunk, (gsize)count, &at_start);
        if (!limited_output_write(output, text->str, text->len))
            return ripgrep_finish(ripgrep, true, error);
    }
}

bool tool_grep(const Command *command, WorkerReport *report, GError **error)
{
    g_autofree char *folder = nullptr;
    const char *file = nullptr;
    if (!find_search_root(command, &folder, &file, error))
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
    if (!ripgrep_start(&ripgrep, argv, command, folder, error))
        return false;
    return pass_lines(&ripgrep, folder ? folder : "", &(LimitedOutput){command, report}, error);
}
