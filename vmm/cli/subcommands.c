/* The table of subcommands, and those of their actions that are one call of libberth. */
#include "cli/cli.h"

static constexpr guint ANY = G_MAXUINT;

static int do_create(Invocation *call, GError **error)
{
    return !berth_workspace_create(call->workspace, call->options, nullptr, error);
}

static int do_start(Invocation *call, GError **error)
{
    return !berth_workspace_start(call->workspace, call->options, nullptr, error);
}

static int do_mount(Invocation *call, GError **error)
{
    g_autofree char *source = nullptr;
    g_autofree char *target = nullptr;
    BerthMode mode;
    if (!berth_share_parse(call->arguments[0], &source, &target, &mode, error))
        return EXIT_FAILURE;
    return !berth_workspace_mount(call->workspace, source, target, mode, has_option(call, "force"), nullptr,
                                  error);
}

static int do_umount(Invocation *call, GError **error)
{
    return !berth_workspace_unmount(call->workspace, call->arguments[0], has_option(call, "force"), nullptr,
                                    error);
}

static int do_allow(Invocation *call, GError **error)
{
    return !berth_workspace_change_hosts(call->workspace, BERTH_HOSTS_ALLOW, call->arguments, nullptr, error);
}

static int do_deny(Invocation *call, GError **error)
{
    return !berth_workspace_change_hosts(call->workspace, BERTH_HOSTS_DENY, call->arguments, nullptr, error);
}

static int do_diff(Invocation *call, GError **error)
{
    BerthDiffFormat format = BERTH_DIFF_PATCH;
    if (has_option(call, "stat"))
        format = BERTH_DIFF_STAT;
    if (has_option(call, "json"))
        format = BERTH_DIFF_JSON;
    return !berth_workspace_write_diff(call->workspace, call->arguments, format, STDOUT_FILENO, error);
}

static int do_apply(Invocation *call, GError **error)
{
    start_progress("applying");
    bool applied =
        berth_workspace_apply(call->workspace, call->arguments, has_option(call, "force"), nullptr, error);
    end_progress();
    return !applied;
}

static int do_discard(Invocation *call, GError **error)
{
    start_progress("discarding");
    bool discarded =
        berth_workspace_discard(call->workspace, call->arguments, has_option(call, "force"), nullptr, error);
    end_progress();
    return !discarded;
}

static int do_decide(Invocation *call, GError **error)
{
    return !berth_host_decide(call->host, call->arguments[0], g_str_equal(call->name, "approve"), nullptr,
                              error);
}

static int do_image_build(Invocation *call, GError **error)
{
    g_autofree char *kernel =
        berth_host_build_guest(call->host, option_value(call, "kernel"), nullptr, error);
    clear_progress();
    if (kernel)
        printf("The guest is ready: %s\n", kernel);
    return !kernel;
}

static int do_image_import(Invocation *call, GError **error)
{
    bool imported =
        berth_host_import_image(call->host, call->arguments[0], call->arguments[1], nullptr, error);
    clear_progress();
    return !imported;
}

static int do_image_rm(Invocation *call, GError **error)
{
    return !berth_host_remove_image(call->host, call->arguments[0], nullptr, error);
}

const Subcommand subcommands[] = {
    {"run", "[OPTIONS] -- CMD...",
     "Run one command in a throwaway workspace.\nWithout -v, the current directory is shared.",
     "-v ~/src/app -v ~/data:/data:ro -- make test", do_run, NAME_NONE, 1, ANY, true},
    {"create", "NAME [OPTIONS]",
     "Make a lasting workspace, and start it.\nWithout -v, the current directory is shared.",
     "app -v .:review --preset node", do_create, NAME_REQUIRED, 0, 0, false},
    {"exec", "NAME [OPTIONS] -- CMD...", "Run a command in a workspace, and start that if need be.",
     "app -e CI=1 -- npm test", do_exec, NAME_REQUIRED, 1, ANY, true},
    {"shell", "NAME [OPTIONS]", "Open a shell in a workspace.", "app", do_shell, NAME_REQUIRED, 0, 0, false},
    {"ls", "[-q|--json]", "List the workspaces.", "--json", nullptr, NAME_NONE, 0, 0, false},
    {"inspect", "NAME [--json]", "Show a workspace's state and definition.", "app", nullptr, NAME_REQUIRED, 0,
     0, false},
    {"log", "[NAME] [--json]", "Show a workspace's audit log, or that of all runs.", "app", nullptr,
     NAME_OPTIONAL, 0, 0, false},
    {"stop", "NAME...", "End a workspace's processes, and keep its definition, HOME and changes.", "app",
     do_stop, NAME_REQUIRED, 0, ANY, false},
    {"start", "NAME [OPTIONS]", "Start a stopped or broken workspace.", "app --backend vm", do_start,
     NAME_REQUIRED, 0, 0, false},
    {"rm", "NAME... [--force]",
     "Stop and remove a workspace.\nOn a terminal it asks first if HOME holds files. With --force it does "
     "not, and unapplied changes go too.",
     "app", do_rm, NAME_REQUIRED, 0, ANY, false},
    {"mount", "NAME SRC[:DST][:MODE] [--force]",
     "Share a folder with a workspace, or change a share's mode.\nWith --force, processes that hold the old "
     "share are ended.",
     "app ~/data:/data:ro", do_mount, NAME_REQUIRED, 1, 1, false},
    {"umount", "NAME DST [--force]",
     "Take a share away from a workspace.\nWith --force, processes that hold it are ended.", "app /data",
     do_umount, NAME_REQUIRED, 1, 1, false},
    {"diff", "NAME [PATH...] [--stat|--json]", "Show the changes in review shares, as a git patch.",
     "app src", do_diff, NAME_REQUIRED, 0, ANY, false},
    {"apply", "NAME [PATH...] [--force]",
     "Write changes in review shares to the real folders.\nIt is all or nothing: with one conflict no file "
     "is written. "
     "Name paths to apply only those.\nA path that the sandbox changed after the last 'berth diff' is "
     "refused until "
     "diff has shown it again.\n--force overrides only conflicts with the host: what the host changed "
     "meanwhile is "
     "overwritten.",
     "app src/main.c", do_apply, NAME_REQUIRED, 0, ANY, false},
    {"discard", "NAME [PATH...] [--force]",
     "Drop changes in review shares.\nWith --force, processes that hold the share are ended.", "app build",
     do_discard, NAME_REQUIRED, 0, ANY, false},
    {"allow", "NAME HOST[:PORT]...",
     "Let a workspace connect to a host.\nWrite private:HOST for a name that has a private address.",
     "app '*.github.com:443'", do_allow, NAME_REQUIRED, 1, ANY, false},
    {"deny", "NAME HOST[:PORT]...", "Refuse a workspace a host, and close its connections to it.",
     "app gist.github.com", do_deny, NAME_REQUIRED, 1, ANY, false},
    {"fs read", "NAME PATH [OPTIONS]", "Print a file, as the workspace sees it.",
     "app src/main.c --offset 100 --limit 50", do_fs, NAME_REQUIRED, 1, 1, false},
    {"fs write", "NAME PATH [OPTIONS]", "Replace or create a file with what is on stdin.",
     "app notes.md <draft.md", do_fs, NAME_REQUIRED, 1, 1, false},
    {"fs edit", "NAME PATH --old TEXT --new TEXT [OPTIONS]", "Replace text that occurs once in a file.",
     "app Makefile --old O0 --new O2", do_fs, NAME_REQUIRED, 1, 1, false},
    {"fs glob", "NAME PATTERN [DIR] [OPTIONS]", "List the files whose paths match.", "app '*.c' src", do_fs,
     NAME_REQUIRED, 1, 2, false},
    {"fs grep", "NAME PATTERN [DIR] [OPTIONS]", "Print the lines that match a regular expression.",
     "app 'TODO|FIXME' --include '*.c'", do_fs, NAME_REQUIRED, 1, 2, false},
    {"grants", "[--json]", "List the requests that wait for you.", "--json", nullptr, NAME_NONE, 0, 0, false},
    {"approve", "ID", "Let a request go ahead, once.", "3fa9c210", do_decide, NAME_NONE, 1, 1, false},
    {"reject", "ID", "Refuse a request.", "3fa9c210", do_decide, NAME_NONE, 1, 1, false},
    {"mcp", "[NAME | OPTIONS]",
     "Serve an agent its tools, by the Model Context Protocol on stdio.\nWithout a name, the workspace lasts "
     "as long as the client.",
     "-v ~/src/app --preset node", nullptr, NAME_OPTIONAL, 0, 0, false},
    {"serve", "[--socket PATH] [OPTIONS]",
     "Serve Claude Desktop's Cowork sessions.\nThe options are those of each new session.", "--preset python",
     nullptr, NAME_NONE, 0, 0, false},
    {"doctor", "[--boot] [--json]", "Check this host, and say which backend it gets and why.",
     "--boot --backend vm --accel tcg", nullptr, NAME_NONE, 0, 0, false},
    {"image build", "[--kernel PATH]", "Build the guest, from the distribution's newest kernel or another.",
     "--kernel running", do_image_build, NAME_NONE, 0, 0, false},
    {"image import", "FILE NAME",
     "Import a userland for --image.\nFILE is an OCI layout or archive, what 'docker save' writes, a root "
     "file system in a tarball, or a registry's image.",
     "docker://debian:13 debian", do_image_import, NAME_NONE, 2, 2, false},
    {"image ls", "[--json]", "List the imported images.", "--json", nullptr, NAME_NONE, 0, 0, false},
    {"image rm", "NAME", "Remove an image that no workspace has.", "debian", do_image_rm, NAME_NONE, 1, 1,
     false},
    {},
};

const Subcommand *find_subcommand(char **words, guint *used, GError **error)
{
    g_autofree char *group = g_strconcat(words[0], " ", nullptr);
    g_autoptr(GPtrArray) first_words = strings_new();
    g_autoptr(GPtrArray) second_words = strings_new();
    for (const Subcommand *subcommand = subcommands; subcommand->name; subcommand++) {
        const char *second =
            g_str_has_prefix(subcommand->name, group) ? subcommand->name + strlen(group) : nullptr;
        *used = second ? 2 : 1;
        if (second ? g_strcmp0(second, words[1]) == 0 : g_strcmp0(subcommand->name, words[0]) == 0)
            return subcommand;
        g_ptr_array_add(first_words, g_strndup(subcommand->name, strcspn(subcommand->name, " ")));
        strings_add(second_words, second, nullptr);
    }
    g_autofree char *choices = g_strjoinv("|", strings_get(second_words));
    g_autofree char *hint = *choices ? suggestion(words[1] ? words[1] : "?", second_words, group)
                                     : suggestion(words[0], first_words, "");
    if (*choices)
        g_set_error(error, BERTH_ERROR, BERTH_ERROR_INVALID, "usage: berth %s%s ...%s", group, choices, hint);
    else
        g_set_error(error, BERTH_ERROR, BERTH_ERROR_INVALID,
                    "'%s' is not a command of berth%s; see 'berth --help'", words[0], hint);
    return nullptr;
}
