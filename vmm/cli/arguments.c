/* With getopt_long(), because GOption converts values from the locale's encoding and these must stay bytes.
 */
#include "cli/cli.h"

#include <getopt.h>

#define FIRST_LONG_CODE 256
#define NO_FLAG 0

typedef struct {
    const char *name;
    char letter;
    const char *value; /* NULL for an option that takes none */
    OptionGroups group;
    const char *help;
    gsize flag; /* the member of Invocation that it sets; NO_FLAG for one that libberth reads */
} Option;

static const Option known_options[] = {
    {"backend", 0, "auto|vm|namespace", TAKES_BACKEND, "how to isolate; auto takes a VM where KVM works",
     NO_FLAG},
    {"accel", 0, "kvm|tcg", TAKES_BACKEND, "tcg emulates the VM, for CI", NO_FLAG},
    {"volume", 'v', "SRC[:DST][:MODE]", TAKES_WORKSPACE,
     "share a folder or file as rw, ro, nodelete or review", NO_FLAG},
    {"hide", 0, "PATH", TAKES_WORKSPACE, "make a path in a share unreadable", NO_FLAG},
    {"protect", 0, "PATH", TAKES_WORKSPACE, "make a path in a share read-only", NO_FLAG},
    {"unprotect", 0, "PATH", TAKES_WORKSPACE, "lift a default protection, such as .git", NO_FLAG},
    {"profile", 0, "NAME", TAKES_WORKSPACE, "workspace-write, or read-only for every share", NO_FLAG},
    {"preset", 0, "NAME", TAKES_WORKSPACE, "a group of options: python, node, rust, go or your own", NO_FLAG},
    {"allow-host", 0, "HOST[:PORT]", TAKES_WORKSPACE | TAKES_GRANTS,
     "allow connections to a name, *.name, an address or *", NO_FLAG},
    {"publish", 'p', "HOSTPORT:PORT", TAKES_WORKSPACE, "serve a port inside on the host's 127.0.0.1",
     NO_FLAG},
    {"memory", 0, "SIZE", TAKES_WORKSPACE, "limit memory, such as 2G", NO_FLAG},
    {"cpus", 0, "N", TAKES_WORKSPACE, "limit processors", NO_FLAG},
    {"pids", 0, "N", TAKES_WORKSPACE, "limit processes and threads", NO_FLAG},
    {"timings", 0, NULL, TAKES_WORKSPACE, "print the time of each stage of the start", NO_FLAG},
    {"env", 'e', "KEY[=VALUE]", TAKES_COMMAND, "set a variable, or pass on the caller's", NO_FLAG},
    {"env-file", 0, "FILE", TAKES_COMMAND, "set variables from a .env file", NO_FLAG},
    {"workdir", 'w', "DIR", TAKES_COMMAND, "the working directory inside", NO_FLAG},
    {"timeout", 0, "TIME", TAKES_COMMAND, "end a command after this long, such as 30s", NO_FLAG},
    {"tty", 't', NULL, TAKES_STDIO, "give the command a terminal", offsetof(Invocation, force_terminal)},
    {"no-tty", 'T', NULL, TAKES_STDIO, "give the command pipes, also on a terminal",
     offsetof(Invocation, forbid_terminal)},
    {"detach", 'd', NULL, TAKES_STDIO, "return once the command has started", offsetof(Invocation, detach)},
    {"allow-read", 0, "PATH", TAKES_GRANTS, "let this command alone read a path", NO_FLAG},
    {"allow-write", 0, "PATH", TAKES_GRANTS, "let this command alone write to a path", NO_FLAG},
    {"json", 0, NULL, TAKES_JSON, "print JSON", offsetof(Invocation, json)},
    {"stat", 0, NULL, TAKES_STAT, "print a line for each changed file", offsetof(Invocation, stat)},
    {"force", 'f', NULL, TAKES_FORCE, "go ahead, as described above", offsetof(Invocation, force)},
    {"boot", 0, NULL, TAKES_BOOT, "start each usable backend, and run a command in it",
     offsetof(Invocation, boot)},
};

void print_subcommand_help(const Subcommand *subcommand)
{
    printf("Usage: berth %s %s\n\n%s\n%s", subcommand->name, subcommand->usage, subcommand->summary,
           subcommand->groups ? "\n" : "");
    for (const Option *option = known_options; option < known_options + G_N_ELEMENTS(known_options);
         option++) {
        g_autofree char *form = g_strjoin(" ", option->name, option->value, NULL);
        if (option->group & subcommand->groups)
            printf(option->letter ? "  -%c, --%-26s %s\n" : "  %c   --%-26s %s\n",
                   option->letter ? option->letter : ' ', form, option->help);
    }
    printf("\nExample: berth %s %s\n", subcommand->name, subcommand->example);
}

static int code_of(const Option *option)
{
    return option->letter ? option->letter : FIRST_LONG_CODE + (int)(option - known_options);
}

static void describe_options(const Subcommand *subcommand, GString *letters, struct option *longs)
{
    *longs++ = (struct option){"help", no_argument, NULL, 'h'};
    for (const Option *option = known_options; option < known_options + G_N_ELEMENTS(known_options);
         option++) {
        if (!(option->group & subcommand->groups))
            continue;
        *longs++ = (struct option){option->name, option->value ? required_argument : no_argument, NULL,
                                   code_of(option)};
        if (option->letter)
            g_string_append_printf(letters, "%c%s", option->letter, option->value ? ":" : "");
    }
}

static gboolean take_option(const Subcommand *subcommand, int code, const char *typed, Invocation *call,
                            GError **error)
{
    for (const Option *option = known_options; option < known_options + G_N_ELEMENTS(known_options);
         option++) {
        if (code_of(option) != code)
            continue;
        if (option->flag == NO_FLAG)
            return berth_options_set(call->options, option->name, optarg, error);
        G_STRUCT_MEMBER(gboolean, call, option->flag) = TRUE;
        return TRUE;
    }
    /* Only the option's name: its value may be a secret. */
    g_autofree char *name = optopt && optopt < FIRST_LONG_CODE ? g_strdup_printf("-%c", optopt)
                                                               : g_strndup(typed, strcspn(typed, "="));
    return fail(error, BERTH_ERROR_INVALID, "%s %s; see 'berth %s --help'", name,
                code == ':' ? "needs a value" : "is not an option here", subcommand->name);
}

gboolean parse_arguments(const Subcommand *subcommand, int argc, char **argv, Invocation *call,
                         gboolean *help, GError **error)
{
    struct option longs[G_N_ELEMENTS(known_options) + 2] = {0};
    /* "-": words that are no options arrive in order, as code 1. */
    g_autoptr(GString) letters = g_string_new("-:h");
    describe_options(subcommand, letters, longs);
    guint names = subcommand->name_use != NAME_NONE;
    guint count = 0;
    for (int code; (code = getopt_long(argc, argv, letters->str, longs, NULL)) != -1;) {
        *help = code == 'h';
        if (*help)
            return TRUE;
        if (code != 1 && !take_option(subcommand, code, argv[optind - 1], call, error))
            return FALSE;
        if (code == 1)
            argv[count++] = optarg;
        if (subcommand->runs_command && count > names)
            break;
    }
    gboolean named = names && count > 0;
    while (optind < argc)
        argv[count++] = argv[optind++];
    argv[count] = NULL;
    if ((subcommand->name_use == NAME_REQUIRED && !named) || count - named < subcommand->min_arguments ||
        count - named > subcommand->max_arguments)
        return fail(error, BERTH_ERROR_INVALID, "usage: berth %s %s", subcommand->name, subcommand->usage);
    call->workspace = berth_workspace_new(named ? argv[0] : NULL);
    call->arguments = (const char *const *)argv + named;
    return TRUE;
}
