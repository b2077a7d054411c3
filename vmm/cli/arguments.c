/* With getopt_long(), because GOption converts values from the locale's encoding and these must stay bytes.
 */
#include "cli/cli.h"

#include <getopt.h>

#define FIRST_LONG_CODE 256

const Option known_options[] = {
    {"backend", 0, "auto|vm|namespace", TAKES_BACKEND, "how to isolate; auto takes a VM where KVM works"},
    {"accel", 0, "kvm|tcg", TAKES_BACKEND, "tcg emulates the VM, for CI"},
    {"volume", 'v', "SRC[:DST][:MODE]", TAKES_WORKSPACE,
     "share a folder or file as rw, ro, nodelete or review"},
    {"image", 0, "NAME", TAKES_WORKSPACE, "an imported userland, in place of the host's"},
    {"hide", 0, "PATH", TAKES_WORKSPACE, "make a path in a share unreadable"},
    {"protect", 0, "PATH", TAKES_WORKSPACE, "make a path in a share read-only"},
    {"unprotect", 0, "PATH", TAKES_WORKSPACE, "lift a default protection, such as .git"},
    {"profile", 0, "NAME", TAKES_WORKSPACE, "workspace-write, or read-only for every share"},
    {"preset", 0, "NAME", TAKES_WORKSPACE, "a group of options: python, node, rust, go or your own"},
    {"allow-host", 0, "HOST[:PORT]", TAKES_WORKSPACE | TAKES_HOSTS,
     "allow connections to a name, *.name, an address or *"},
    {"publish", 'p', "HOSTPORT:PORT", TAKES_WORKSPACE, "serve a port inside on the host's 127.0.0.1"},
    {"memory", 0, "SIZE", TAKES_WORKSPACE, "limit memory, such as 2G"},
    {"cpus", 0, "N", TAKES_WORKSPACE, "limit processors"},
    {"pids", 0, "N", TAKES_WORKSPACE, "limit processes and threads"},
    {"timings", 0, nullptr, TAKES_WORKSPACE, "print the time of each stage of the start"},
    {"allow-escalation", 0, nullptr, TAKES_ESCALATION, "let commands ask to run outside the sandbox"},
    {"root", 0, nullptr, TAKES_COMMAND, "be uid 0 inside, as package managers expect"},
    {"env", 'e', "KEY[=VALUE]", TAKES_COMMAND, "set a variable, or pass on the caller's"},
    {"env-file", 0, "FILE", TAKES_COMMAND, "set variables from a .env file"},
    {"workdir", 'w', "DIR", TAKES_COMMAND | TAKES_FILES, "the working directory inside"},
    {"timeout", 0, "TIME", TAKES_COMMAND | TAKES_FILES, "end a command after this long, such as 30s"},
    {"tty", 't', nullptr, TAKES_STDIO, "give the command a terminal", offsetof(Invocation, force_terminal)},
    {"no-tty", 'T', nullptr, TAKES_STDIO, "give the command pipes, also on a terminal",
     offsetof(Invocation, forbid_terminal)},
    {"detach", 'd', nullptr, TAKES_STDIO, "return once the command has started",
     offsetof(Invocation, detach)},
    {"allow-read", 0, "PATH", TAKES_GRANTS, "let this command alone read a path"},
    {"allow-write", 0, "PATH", TAKES_GRANTS, "let this command alone write to a path"},
    {"ask", 0, "REASON", TAKES_GRANTS, "first wait for 'berth approve', and show this reason"},
    {"no-wait", 0, nullptr, TAKES_GRANTS, "with --ask: fail until it is approved, then repeat the call"},
    {"escalate", 0, nullptr, TAKES_ESCALATE, "with --ask: run outside the sandbox"},
    {"offset", 0, "LINE", TAKES_OFFSET, "the first line to print, counted from 1"},
    {"limit", 0, "N", TAKES_LIMIT, "the most lines to print", offsetof(Invocation, limit)},
    {"old", 0, "TEXT", TAKES_EDIT, "the text to replace"},
    {"new", 0, "TEXT", TAKES_EDIT, "what takes its place"},
    {"all", 0, nullptr, TAKES_EDIT, "replace every match"},
    {"include", 0, "GLOB", TAKES_SEARCH, "search only the files that match"},
    {"ignore-case", 'i', nullptr, TAKES_SEARCH, "ignore letter case"},
    {"socket", 0, "PATH", TAKES_SOCKET, "listen here, not at the app's own path",
     offsetof(Invocation, socket)},
    {"with-parent", 0, nullptr, TAKES_SOCKET, "end when the parent process does",
     offsetof(Invocation, with_parent)},
    {"kernel", 0, "PATH", TAKES_KERNEL, "a kernel of your own, or 'running' for the host's",
     offsetof(Invocation, kernel)},
    {"json", 0, nullptr, TAKES_JSON, "print JSON", offsetof(Invocation, json)},
    {"stat", 0, nullptr, TAKES_STAT, "print a line for each changed file", offsetof(Invocation, stat)},
    {"force", 'f', nullptr, TAKES_FORCE, "go ahead, as described above", offsetof(Invocation, force)},
    {"boot", 0, nullptr, TAKES_BOOT, "start each usable backend, and run a command in it",
     offsetof(Invocation, boot)},
    {0},
};

static int code_of(const Option *option)
{
    return option->letter ? option->letter : FIRST_LONG_CODE + (int)(option - known_options);
}

static void describe_options(const Subcommand *subcommand, GString *letters, struct option *longs)
{
    *longs++ = (struct option){"help", no_argument, nullptr, 'h'};
    for (const Option *option = known_options; option->name; option++) {
        if (!(option->group & subcommand->groups))
            continue;
        *longs++ = (struct option){option->name, option->value ? required_argument : no_argument, nullptr,
                                   code_of(option)};
        if (option->letter)
            g_string_append_printf(letters, "%c%s", option->letter, option->value ? ":" : "");
    }
}

static bool take_option(const Subcommand *subcommand, int code, const char *typed, Invocation *call,
                        GError **error)
{
    for (const Option *option = known_options; option->name; option++) {
        if (code_of(option) != code)
            continue;
        call->has_options |= !option->member;
        if (!option->member)
            return berth_options_set(call->options, option->name, optarg, error);
        if (option->value)
            G_STRUCT_MEMBER(const char *, call, option->member) = optarg;
        else
            G_STRUCT_MEMBER(bool, call, option->member) = true;
        return true;
    }
    /* Only the option's name: its value may be a secret. */
    g_autofree char *name = optopt && optopt < FIRST_LONG_CODE ? g_strdup_printf("-%c", optopt)
                                                               : g_strndup(typed, strcspn(typed, "="));
    g_autoptr(GPtrArray) names = strings_new();
    for (const Option *option = known_options; code != ':' && option->name; option++)
        if (option->group & subcommand->groups)
            g_ptr_array_add(names, g_strconcat("--", option->name, nullptr));
    g_autofree char *hint = suggestion(name, names, "");
    return fail(error, BERTH_ERROR_INVALID, "%s %s%s; see 'berth %s --help'", name,
                code == ':' ? "needs a value" : "is not an option here", hint, subcommand->name);
}

bool parse_arguments(const Subcommand *subcommand, int argc, char **argv, Invocation *call, bool *help,
                     GError **error)
{
    struct option longs[G_N_ELEMENTS(known_options) + 2] = {0};
    /* "-": words that are no options arrive in order, as code 1. */
    g_autoptr(GString) letters = g_string_new("-:h");
    describe_options(subcommand, letters, longs);
    guint names = subcommand->name_use != NAME_NONE;
    guint count = 0;
    for (int code; (code = getopt_long(argc, argv, letters->str, longs, nullptr)) != -1;) {
        *help = code == 'h';
        if (*help)
            return true;
        if (code != 1 && !take_option(subcommand, code, argv[optind - 1], call, error))
            return false;
        if (code == 1)
            argv[count++] = optarg;
        if (subcommand->runs_command && count > names)
            break;
    }
    bool named = names && count > 0;
    while (optind < argc)
        argv[count++] = argv[optind++];
    argv[count] = nullptr;
    if ((subcommand->name_use == NAME_REQUIRED && !named) || count - named < subcommand->min_arguments ||
        count - named > subcommand->max_arguments)
        return fail(error, BERTH_ERROR_INVALID, "usage: berth %s %s", subcommand->name, subcommand->usage);
    call->workspace = berth_workspace_new(named ? argv[0] : nullptr);
    call->arguments = (const char *const *)argv + named;
    return true;
}
