#include "cli/cli.h"

#include "config.h"

#define ANY G_MAXUINT

static int do_create(Invocation *call, GError **error)
{
    return !berth_workspace_create(call->workspace, call->options, NULL, error);
}

static int do_start(Invocation *call, GError **error)
{
    return !berth_workspace_start(call->workspace, call->options, NULL, error);
}

static int do_stop(Invocation *call, GError **error)
{
    return !berth_workspace_stop(call->workspace, error);
}

static int do_rm(Invocation *call, GError **error)
{
    if (berth_workspace_remove(call->workspace, call->force, error))
        return EXIT_SUCCESS;
    if ((*error)->code == BERTH_ERROR_CONFLICT)
        g_prefix_error(error, "not removed without --force: ");
    return EXIT_FAILURE;
}

static int do_mount(Invocation *call, GError **error)
{
    return !berth_workspace_mount(call->workspace, call->arguments[0], call->force, NULL, error);
}

static int do_umount(Invocation *call, GError **error)
{
    return !berth_workspace_unmount(call->workspace, call->arguments[0], call->force, NULL, error);
}

static int do_allow(Invocation *call, GError **error)
{
    return !berth_workspace_set_host_allowed(call->workspace, call->arguments[0], TRUE, NULL, error);
}

static int do_deny(Invocation *call, GError **error)
{
    return !berth_workspace_set_host_allowed(call->workspace, call->arguments[0], FALSE, NULL, error);
}

static int do_diff(Invocation *call, GError **error)
{
    BerthDiffFormat format = call->json ? BERTH_DIFF_JSON : call->stat ? BERTH_DIFF_STAT : BERTH_DIFF_PATCH;
    return !berth_workspace_diff(call->workspace, call->arguments, format, STDOUT_FILENO, error);
}

static int do_apply(Invocation *call, GError **error)
{
    return !berth_workspace_apply(call->workspace, call->arguments, call->force, error);
}

static int do_discard(Invocation *call, GError **error)
{
    return !berth_workspace_discard(call->workspace, call->arguments, call->force, error);
}

static int do_image(Invocation *call, GError **error)
{
    if (!g_str_equal(call->arguments[0], "build"))
        return !fail(error, BERTH_ERROR_INVALID, "usage: berth image build");
    g_autofree char *kernel = berth_build_guest(print_notice, NULL, error);
    clear_progress();
    if (kernel)
        printf("The guest is ready: %s\n", kernel);
    return !kernel;
}

static const Subcommand subcommands[] = {
    {"run", "[OPTIONS] -- CMD...",
     "Run one command in a throwaway workspace.\nWithout -v, the current directory is shared.",
     "-v ~/src/app -v ~/data:/data:ro -- make test", do_run, NAME_NONE,
     TAKES_BACKEND | TAKES_WORKSPACE | TAKES_COMMAND | TAKES_STDIO, 1, ANY, TRUE},
    {"create", "NAME [OPTIONS]",
     "Make a lasting workspace, and start it.\nWithout -v, the current directory is shared.",
     "app -v .:review --preset node", do_create, NAME_REQUIRED,
     TAKES_BACKEND | TAKES_WORKSPACE | TAKES_COMMAND, 0, 0, FALSE},
    {"exec", "NAME [OPTIONS] -- CMD...", "Run a command in a workspace, and start that if need be.",
     "app -e CI=1 -- npm test", do_exec, NAME_REQUIRED, TAKES_COMMAND | TAKES_STDIO | TAKES_GRANTS, 1, ANY,
     TRUE},
    {"shell", "NAME [OPTIONS]", "Open a shell in a workspace.", "app", do_shell, NAME_REQUIRED,
     TAKES_COMMAND | TAKES_STDIO | TAKES_GRANTS, 0, 0, FALSE},
    {"ls", "[--json]", "List the workspaces.", "--json", do_ls, NAME_NONE, TAKES_JSON, 0, 0, FALSE},
    {"inspect", "NAME [--json]", "Show a workspace's state and definition.", "app", do_inspect, NAME_REQUIRED,
     TAKES_JSON, 0, 0, FALSE},
    {"log", "[NAME] [--json]", "Show a workspace's audit log, or that of all runs.", "app", do_log,
     NAME_OPTIONAL, TAKES_JSON, 0, 0, FALSE},
    {"stop", "NAME", "End a workspace's processes, and keep its definition, HOME and changes.", "app",
     do_stop, NAME_REQUIRED, 0, 0, 0, FALSE},
    {"start", "NAME [OPTIONS]", "Start a stopped or broken workspace.", "app --backend vm", do_start,
     NAME_REQUIRED, TAKES_BACKEND, 0, 0, FALSE},
    {"rm", "NAME [--force]", "Stop and remove a workspace.\nWith --force, its unapplied changes go too.",
     "app", do_rm, NAME_REQUIRED, TAKES_FORCE, 0, 0, FALSE},
    {"mount", "NAME SRC[:DST][:MODE] [--force]",
     "Share a folder with a workspace, or change a share's mode.\nWith --force, processes that hold the old "
     "share are ended.",
     "app ~/data:/data:ro", do_mount, NAME_REQUIRED, TAKES_FORCE, 1, 1, FALSE},
    {"umount", "NAME DST [--force]",
     "Take a share away from a workspace.\nWith --force, processes that hold it are ended.", "app /data",
     do_umount, NAME_REQUIRED, TAKES_FORCE, 1, 1, FALSE},
    {"diff", "NAME [PATH...] [--stat|--json]", "Show the changes in review shares, as a git patch.",
     "app src", do_diff, NAME_REQUIRED, TAKES_JSON | TAKES_STAT, 0, ANY, FALSE},
    {"apply", "NAME [PATH...] [--force]",
     "Write changes in review shares to the real folders.\nWith --force, files that the host changed "
     "meanwhile are overwritten.",
     "app src/main.c", do_apply, NAME_REQUIRED, TAKES_FORCE, 0, ANY, FALSE},
    {"discard", "NAME [PATH...] [--force]",
     "Drop changes in review shares.\nWith --force, processes that hold the share are ended.", "app build",
     do_discard, NAME_REQUIRED, TAKES_FORCE, 0, ANY, FALSE},
    {"allow", "NAME HOST[:PORT]",
     "Let a workspace connect to a host.\nWrite private:HOST for a name that has a private address.",
     "app '*.github.com:443'", do_allow, NAME_REQUIRED, 0, 1, 1, FALSE},
    {"deny", "NAME HOST[:PORT]", "Refuse a workspace a host, and close its connections to it.",
     "app gist.github.com", do_deny, NAME_REQUIRED, 0, 1, 1, FALSE},
    {"doctor", "[--boot] [--json]", "Check this host, and say which backend it gets and why.",
     "--boot --backend vm --accel tcg", do_doctor, NAME_NONE, TAKES_JSON | TAKES_BOOT | TAKES_BACKEND, 0, 0,
     FALSE},
    {"image", "build", "Build the guest from the distribution's newest kernel.", "build", do_image, NAME_NONE,
     0, 1, 1, FALSE},
    {0},
};

static void print_help(FILE *stream)
{
    fputs("berth runs commands against the folders that you choose, and nothing else.\n\nUsage: berth "
          "COMMAND ...\n\n",
          stream);
    for (const Subcommand *subcommand = subcommands; subcommand->name; subcommand++)
        fprintf(stream, "  %-9s %.*s\n", subcommand->name, (int)strcspn(subcommand->summary, "\n"),
                subcommand->summary);
    fputs("\nExample: berth run -- make test\n'berth COMMAND --help' gives a command's options.\n", stream);
}

static const Subcommand *find_subcommand(const char *name, GError **error)
{
    for (const Subcommand *subcommand = subcommands; subcommand->name; subcommand++)
        if (g_str_equal(subcommand->name, name))
            return subcommand;
    g_set_error(error, BERTH_ERROR, BERTH_ERROR_INVALID, "'%s' is not a command of berth; see 'berth --help'",
                name);
    return NULL;
}

static int dispatch(int argc, char **argv, GError **error)
{
    g_autoptr(BerthOptions) options = berth_options_new();
    g_autofree char **words = g_memdup2(argv + 1, (gsize)argc * sizeof *argv);
    Invocation call = {.argv = argv, .options = options};
    gboolean help = FALSE;
    const Subcommand *subcommand = find_subcommand(words[0], error);
    if (!subcommand || !parse_arguments(subcommand, argc - 1, words, &call, &help, error))
        return EXIT_FAILURE;
    if (help) {
        print_subcommand_help(subcommand);
        return EXIT_SUCCESS;
    }
    g_autoptr(BerthWorkspace) workspace = call.workspace;
    berth_workspace_set_notice_func(workspace, print_notice, NULL);
    return subcommand->action(&call, error);
}

int main(int argc, char **argv)
{
    /* Or a pipe or socket of berth's would become a standard stream that the caller had closed. */
    for (int fd = 0; fd < 3; fd++)
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) < 0)
            return EXIT_BERTH_FAILED;
    if (argc < 2 || g_str_equal(argv[1], "--help") || g_str_equal(argv[1], "-h") ||
        g_str_equal(argv[1], "help")) {
        print_help(argc < 2 ? stderr : stdout);
        return argc < 2 ? EXIT_BERTH_FAILED : EXIT_SUCCESS;
    }
    if (g_str_equal(argv[1], "--version")) {
        puts("berth " BERTH_VERSION);
        return EXIT_SUCCESS;
    }
    g_autoptr(GError) error = NULL;
    int status = dispatch(argc, argv, &error);
    if (!error && (fflush(stdout) != 0 || ferror(stdout)))
        set_errno_error(&error, "cannot write the output");
    return error ? report_failure(error) : status;
}
