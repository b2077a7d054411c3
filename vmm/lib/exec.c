/* Starting commands and file tools, with a person's approval where one is asked for. */
#include "lib/private.h"

static const char *const terminal_variables[] = {"TERM", "COLORTERM", nullptr};

/* umask() can be read only by setting it, which other threads would see. */
static guint current_umask(void)
{
    g_autofree char *status = nullptr;
    const char *line = g_file_get_contents("/proc/self/status", &status, nullptr, nullptr)
                           ? strstr(status, "\nUmask:")
                           : nullptr;
    return line ? (guint)g_ascii_strtoull(line + strlen("\nUmask:"), nullptr, 8) : 022;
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
    for (const char *const *name = terminal_variables; command->flags & COMMAND_TERMINAL && *name; name++)
        if (g_getenv(*name))
            g_ptr_array_insert(command->env, 0, g_strconcat(*name, "=", g_getenv(*name), nullptr));
    for (char **variable = environ; command->flags & COMMAND_ESCALATE && *variable; variable++)
        strings_add(command->host_env, *variable, nullptr);
    command->umask = current_umask();
    command->host_directory = getcwd(nullptr, 0);
    command->host_path = g_strdup(g_getenv("PATH"));
    g_autoptr(GVariant) packed = g_variant_ref_sink(record_pack(command));
    if (command->argv->len == 0)
        g_set_error(error, BERTH_ERROR, BERTH_ERROR_INVALID, "there is no command to run");
    else if (g_variant_get_size(packed) > FRAME_MAX_SIZE / 16 * 15)
        g_set_error(error, BERTH_ERROR, BERTH_ERROR_TOO_LARGE, TOO_LARGE_MESSAGE);
    else
        return g_steal_pointer(&command);
    return nullptr;
}

BerthProcess *berth_workspace_run(BerthWorkspace *workspace, BerthOptions *options, const char *const *argv,
                                  GCancellable *cancellable, GError **error)
{
    g_return_val_if_fail(!workspace->name, nullptr);
    g_autoptr(BerthOptions) held = options_or_empty(options);
    g_autoptr(Spec) spec = g_cancellable_set_error_if_cancelled(cancellable, error)
                               ? nullptr
                               : definition_build(workspace, held, error);
    g_autoptr(Command) command = spec ? build_command(held, argv, 0, error) : nullptr;
    if (!command)
        return nullptr;
    if (command->flags & COMMAND_DETACH || spec->image ||
        (spec_has_mode(spec, SHARE_REVIEW) && !spec->read_only))
        workspace->name = g_strdup_printf("run-%06x", g_random_int() & 0xffffff);
    g_autoptr(OpenRequest) request =
        open_request_new(workspace->name ? OPEN_CREATE : OPEN_THROWAWAY, workspace->name, spec);
    request->one_command = true;
    request->timings = held->timings;
    request->cold = held->cold;
    Channel *channel = keeper_spawn(request, error);
    return channel ? process_start(workspace, channel, command, error) : nullptr;
}

static BerthProcess *start_in(BerthWorkspace *workspace, BerthOptions *options, const char *const *argv,
                              CommandFlags flags, GCancellable *cancellable, GError **error)
{
    g_autoptr(BerthOptions) held = options_or_empty(options);
    g_autoptr(Command) command = build_command(held, argv, flags, error);
    g_autoptr(Channel) channel =
        command ? keeper_connect(workspace, OPEN_START, nullptr, nullptr, cancellable, error) : nullptr;
    if (!channel)
        return nullptr;
    FOR_EACH (const char, rule, held->spec->hosts)
        strings_add(command->allow_hosts, rule, nullptr);
    if ((command->justification || command->flags & (COMMAND_ESCALATE | COMMAND_SHARE)) &&
        !keeper_call(workspace, channel, MSG_ASK, record_pack(command), cancellable, error))
        return nullptr;
    return process_start(workspace, g_steal_pointer(&channel), command, error);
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
    return !g_str_equal(argv[0], "edit") ||
           (options && options->command->old_text && options->command->new_text) ||
           fail(error, BERTH_ERROR_INVALID, "edit needs --old and --new");
}

BerthProcess *berth_workspace_fs(BerthWorkspace *workspace, BerthOptions *options, const char *const *argv,
                                 GCancellable *cancellable, GError **error)
{
    return check_tool(options, argv, error)
               ? start_in(workspace, options, argv, COMMAND_FILE_TOOL, cancellable, error)
               : nullptr;
}

gboolean berth_workspace_request_folders(BerthWorkspace *workspace, BerthOptions *options,
                                         GCancellable *cancellable, GError **error)
{
    if (!options || options->command->allow_read->len + options->command->allow_write->len == 0)
        return fail(error, BERTH_ERROR_INVALID, "no folder is asked for");
    g_autoptr(BerthProcess) process =
        start_in(workspace, options, (const char *[]){"mount", nullptr}, COMMAND_SHARE, cancellable, error);
    return process && berth_process_wait(process, nullptr, cancellable, error);
}
