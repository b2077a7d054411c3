/*
 * Starts commands and file tools: in a workspace of their own (run), or in a lasting one (exec, fs), there
 * after a person's approval if one is asked for. A command takes along what it needs of the caller's
 * surroundings.
 */
#include "lib/private.h"

static const char *const terminal_variables[] = {"TERM", "COLORTERM", nullptr};

/* They say where the user is, in what language, and who to git. None is a place for a secret. */
static const char *const personal_variables[] = {
    "LANG",
    "LANGUAGE",
    "LC_ALL",
    "LC_ADDRESS",
    "LC_COLLATE",
    "LC_CTYPE",
    "LC_IDENTIFICATION",
    "LC_MEASUREMENT",
    "LC_MESSAGES",
    "LC_MONETARY",
    "LC_NAME",
    "LC_NUMERIC",
    "LC_PAPER",
    "LC_TELEPHONE",
    "LC_TIME",
    "TZ",
    "PAPERSIZE",
    "SHELL",
    "EMAIL",
    "GIT_AUTHOR_NAME",
    "GIT_AUTHOR_EMAIL",
    "GIT_AUTHOR_DATE",
    "GIT_COMMITTER_NAME",
    "GIT_COMMITTER_EMAIL",
    "GIT_COMMITTER_DATE",
    nullptr,
};

/* umask() can be read only by setting it, which other threads would see. A guess could make private files
 * public. */
static bool read_umask(guint *mask, GError **error)
{
    g_autofree char *status = nullptr;
    if (!g_file_get_contents("/proc/self/status", &status, nullptr, error))
        return false;
    const char *line = strstr(status, "\nUmask:");
    if (!line)
        return fail(error, BERTH_ERROR_UNAVAILABLE,
                    "/proc/self/status does not give the umask; berth needs a newer kernel");
    *mask = (guint)g_ascii_strtoull(line + strlen("\nUmask:"), nullptr, 8);
    return true;
}

static bool add_surroundings(Command *command, GError **error)
{
    if (command->flags & COMMAND_TERMINAL)
        for (const char *const *name = terminal_variables; *name; name++)
            if (g_getenv(*name))
                g_ptr_array_insert(command->env, 0, g_strconcat(*name, "=", g_getenv(*name), nullptr));
    for (char **variable = environ; *variable; variable++) {
        g_autofree char *name = g_strndup(*variable, strcspn(*variable, "="));
        if (command->flags & COMMAND_ESCALATE || g_strv_contains(personal_variables, name))
            strings_add(command->host_env, *variable, nullptr);
    }
    command->host_directory = getcwd(nullptr, 0);
    command->host_path = g_strdup(g_getenv("PATH"));
    return read_umask(&command->umask, error);
}

static bool check_command(const Command *command, GError **error)
{
    if (command->argv->len == 0)
        return fail(error, BERTH_ERROR_INVALID, "there is no command to run");
    g_autoptr(GVariant) packed = g_variant_ref_sink(record_pack(command));
    /* The keeper adds to it. */
    if (g_variant_get_size(packed) > FRAME_MAX_SIZE / 16 * 15)
        return fail(error, BERTH_ERROR_TOO_LARGE, TOO_LARGE_MESSAGE);
    return true;
}

static Command *build_command(const BerthOptions *options, const char *const *argv, CommandFlags flags,
                              GError **error)
{
    g_autoptr(Command) command = record_copy(options->command);
    for (; *argv; argv++)
        strings_add(command->argv, *argv, nullptr);
    command->flags |= flags;
    if (command->flags & COMMAND_DETACH)
        command->flags &= ~(COMMAND_TERMINAL | COMMAND_MERGE_STDERR);
    if (!add_surroundings(command, error) || !check_command(command, error))
        return nullptr;
    return g_steal_pointer(&command);
}

/* Why a run needs a folder under the state folder, and so a name; or NULL. */
static const char *reason_to_store(const Spec *spec, const Command *command)
{
    if (command->flags & COMMAND_DETACH)
        return "the command is detached";
    if (spec->image)
        return "it has an image";
    if (spec_has_mode(spec, SHARE_REVIEW) && !spec->read_only)
        return "it has a review share";
    return nullptr;
}

static bool check_name_is_free(BerthWorkspace *workspace, GError **error)
{
    if (!store_check_name(workspace->name, error))
        return false;
    if (berth_workspace_get_state(workspace) == BERTH_STATE_ABSENT)
        return true;
    return fail(error, BERTH_ERROR_EXISTS,
                "there is a workspace '%s' already; choose another name, or use 'berth exec %s'",
                workspace->name, workspace->name);
}

BerthProcess *berth_workspace_run(BerthWorkspace *workspace, BerthOptions *options, const char *const *argv,
                                  GCancellable *cancellable, GError **error)
{
    if (workspace->name && !check_name_is_free(workspace, error))
        return nullptr;
    g_autoptr(BerthOptions) held = options_or_empty(options);
    g_autoptr(Spec) spec = definition_build(workspace, held, error);
    if (!spec)
        return nullptr;
    g_autoptr(Command) command = build_command(held, argv, 0, error);
    if (!command)
        return nullptr;
    g_autoptr(Watchdog) watchdog = watchdog_new(command->timeout_ms, nullptr, error);
    if (!watchdog)
        return nullptr;
    const char *reason = reason_to_store(spec, command);
    if (reason && !workspace->name) {
        workspace->name = store_name_for_run();
        g_debug("the workspace is stored as %s, because %s", workspace->name, reason);
    }
    g_autoptr(OpenRequest) request =
        open_request_new(workspace->name ? OPEN_CREATE : OPEN_THROWAWAY, workspace->name, spec);
    request->one_command = true;
    request->timings = held->launch.timings;
    request->cold = held->launch.cold;
    Channel *channel = keeper_spawn(request, cancellable, error);
    if (!channel)
        return nullptr;
    return process_start(workspace, channel, g_steal_pointer(&watchdog), command, cancellable, error);
}

static BerthProcess *start_in(BerthWorkspace *workspace, BerthOptions *options, const char *const *argv,
                              CommandFlags flags, GCancellable *cancellable, GError **error)
{
    g_autoptr(BerthOptions) held = options_or_empty(options);
    g_autoptr(Command) command = build_command(held, argv, flags, error);
    if (!command)
        return nullptr;
    FOR_EACH (const char, rule, held->spec->hosts)
        strings_add(command->allow_hosts, rule, nullptr);
    g_autoptr(Watchdog) watchdog = watchdog_new(command->timeout_ms, workspace->name, error);
    if (!watchdog)
        return nullptr;
    g_autoptr(Channel) channel = keeper_connect_for_command(workspace, watchdog, cancellable, error);
    if (!channel)
        return nullptr;
    if (command->justification || command->flags & (COMMAND_ESCALATE | COMMAND_SHARE)) {
        channel_queue(channel, MSG_ASK, 0, record_pack(command), nullptr, 0);
        if (!keeper_await(workspace, channel, watchdog, cancellable, error))
            return nullptr;
    }
    return process_start(workspace, g_steal_pointer(&channel), g_steal_pointer(&watchdog), command,
                         cancellable, error);
}

BerthProcess *berth_workspace_exec(BerthWorkspace *workspace, BerthOptions *options, const char *const *argv,
                                   GCancellable *cancellable, GError **error)
{
    return start_in(workspace, options, argv, 0, cancellable, error);
}

static bool check_tool(const BerthOptions *options, const char *const *argv, GError **error)
{
    guint count = g_strv_length((char **)argv);
    bool on_file = count == 2 && g_strv_contains((const char *[]){"read", "write", "edit", nullptr}, argv[0]);
    bool search =
        (count == 2 || count == 3) && g_strv_contains((const char *[]){"glob", "grep", nullptr}, argv[0]);
    if (!on_file && !search)
        return fail(error, BERTH_ERROR_INVALID,
                    "a file tool is read, write or edit with a path, or glob or grep with a pattern and "
                    "perhaps a folder");
    if (options && options->command->flags & (COMMAND_TERMINAL | COMMAND_DETACH))
        return fail(error, BERTH_ERROR_INVALID, "a file tool has no terminal, and cannot be detached");
    bool has_texts = options && options->command->old_text && options->command->new_text;
    if (g_str_equal(argv[0], "edit") && !has_texts)
        return fail(error, BERTH_ERROR_INVALID, "edit needs --old and --new");
    return true;
}

BerthProcess *berth_workspace_fs(BerthWorkspace *workspace, BerthOptions *options, const char *const *argv,
                                 GCancellable *cancellable, GError **error)
{
    if (!check_tool(options, argv, error))
        return nullptr;
    return start_in(workspace, options, argv, COMMAND_FILE_TOOL, cancellable, error);
}

gboolean berth_workspace_request_folders(BerthWorkspace *workspace, BerthOptions *options,
                                         GCancellable *cancellable, GError **error)
{
    if (!options || options->command->allow_read->len + options->command->allow_write->len == 0)
        return fail(error, BERTH_ERROR_INVALID, "no folder is asked for");
    g_autoptr(BerthProcess) process =
        start_in(workspace, options, (const char *[]){"mount", nullptr}, COMMAND_SHARE, cancellable, error);
    if (!process)
        return false;
    return berth_process_wait(process, nullptr, cancellable, error);
}
