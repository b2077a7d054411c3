#include "model/option-table.h"

/* The subcommands that take an option. Only programs and presets can set one that has none. */
#define NEW_WORKSPACES "run,create,mcp,serve"
#define STARTS NEW_WORKSPACES ",start,doctor"
#define ATTACHED "run,exec,shell"
#define COMMANDS ATTACHED ",create,mcp"
#define FILE_TOOLS "fs read,fs write,fs edit,fs glob,fs grep"
#define GRANTS "exec,shell," FILE_TOOLS

/* Where its value goes. */
#define STORED(member, key) .target = TARGET_SPEC, .field = FIELD(Spec, member), .report_key = (key)
#define IN_COMMAND(member) .target = TARGET_COMMAND, .field = FIELD(Command, member)
#define COMMAND_FLAG(bit) IN_COMMAND(flags), .flag = (bit)
#define IN_LAUNCH(member) .target = TARGET_LAUNCH, .field = FIELD(LaunchOptions, member)
#define EXPANDS .target = TARGET_OTHER_OPTIONS
#define IN_FRONT_END .target = TARGET_FRONT_END

static const char *const profile_names[] = {"workspace-write", "read-only", nullptr};

/* Each row starts with: name, letter, the value's name in help, subcommands, help. Help keeps this order. */
/* clang-format off */
const Option option_table[] = {
    {{"backend", 0, "auto|vm|namespace", STARTS, "how to isolate; auto takes a VM where KVM works"},
     VALUE_CHOICE, STORED(backend, nullptr), .choices = backend_names},
    {{"accel", 0, "kvm|tcg", STARTS, "tcg emulates the VM, for CI"},
     VALUE_CHOICE, STORED(accel, "accel"), .choices = accel_names},
    {{"volume", 'v', "SRC[:DST][:MODE]", NEW_WORKSPACES, "share a folder or file as rw, ro, nodelete or review"},
     VALUE_SHARE, .target = TARGET_SPEC, .field = RECORDS(Spec, shares, &share_type)},
    {{"image", 0, "NAME", NEW_WORKSPACES, "an imported userland, in place of the host's"},
     VALUE_NAME, STORED(image, "image")},
    {{"hide", 0, "PATH", NEW_WORKSPACES, "keep a path's content from commands"},
     VALUE_PATH_IN_SHARE, STORED(hidden, "hidden")},
    {{"protect", 0, "PATH", NEW_WORKSPACES, "make a path in a share read-only"},
     VALUE_PATH_IN_SHARE, STORED(protected, "protected")},
    {{"unprotect", 0, "PATH", NEW_WORKSPACES, "lift a default protection, such as .git"},
     VALUE_PATH_IN_SHARE, STORED(unprotected, "unprotected")},
    {{"profile", 0, "NAME", NEW_WORKSPACES, "workspace-write, or read-only for every share"},
     VALUE_CHOICE, STORED(read_only, "profile"), .choices = profile_names},
    {{"preset", 0, "NAME", NEW_WORKSPACES, "a group of options: python, node, rust, go or your own"},
     VALUE_PRESET, EXPANDS},
    {{"allow-host", 0, "HOST[:PORT]", NEW_WORKSPACES ",exec,shell", "allow connections to a name, *.name, an address or *"},
     VALUE_HOST_RULE, STORED(hosts, "hosts")},
    {{"publish", 'p', "HOSTPORT:PORT", NEW_WORKSPACES, "serve a port inside on the host's 127.0.0.1"},
     VALUE_PORT_PAIR, STORED(published, "published")},
    {{"memory", 0, "SIZE", NEW_WORKSPACES, "limit memory, such as 2G"},
     VALUE_SIZE, STORED(memory, "memory")},
    {{"cpus", 0, "N", NEW_WORKSPACES, "limit processors"},
     VALUE_COUNT, STORED(cpus, "cpus")},
    {{"pids", 0, "N", NEW_WORKSPACES, "limit processes and threads"},
     VALUE_COUNT, STORED(pids, "pids")},
    {{"timings", 0, nullptr, NEW_WORKSPACES, "print the time of each stage of the start"},
     VALUE_NONE, IN_LAUNCH(timings)},
    {{"allow-escalation", 0, nullptr, "create,mcp", "let commands ask to run outside the sandbox"},
     VALUE_NONE, STORED(allow_escalation, "allow_escalation")},

    {{"root", 0, nullptr, COMMANDS, "be uid 0 inside, as package managers expect"},
     VALUE_NONE, COMMAND_FLAG(COMMAND_ROOT)},
    {{"env", 'e', "KEY[=VALUE]", COMMANDS, "set a variable, or pass on the caller's"},
     VALUE_VARIABLE, IN_COMMAND(env)},
    {{"env-file", 0, "FILE", COMMANDS, "set variables from a .env file"},
     VALUE_ENV_FILE, IN_COMMAND(env)},
    {{"workdir", 'w', "DIR", COMMANDS "," FILE_TOOLS, "the working directory inside"},
     VALUE_WORKDIR, IN_COMMAND(workdir)},
    {{"timeout", 0, "TIME", COMMANDS "," FILE_TOOLS, "end a command after this long, such as 30s"},
     VALUE_DURATION, IN_COMMAND(timeout_ms)},
    {{"tty", 't', nullptr, ATTACHED, "give the command a terminal"},
     VALUE_NONE, IN_FRONT_END},
    {{"no-tty", 'T', nullptr, ATTACHED, "give the command pipes, also on a terminal"},
     VALUE_NONE, IN_FRONT_END},
    {{"detach", 'd', nullptr, ATTACHED, "return once the command has started"},
     VALUE_NONE, COMMAND_FLAG(COMMAND_DETACH)},
    {{"interactive", 'i', nullptr, ATTACHED, "as in Docker; a command always gets stdin"},
     VALUE_NONE, IN_FRONT_END},
    {{"rm", 0, nullptr, "run", "as in Docker; a run's workspace is always removed"},
     VALUE_NONE, IN_FRONT_END},
    {{"name", 0, "NAME", "run", "name the workspace, for exec, ls and stop while the command runs"},
     VALUE_NAME, IN_FRONT_END},

    {{"allow-read", 0, "PATH", GRANTS, "let this command alone read a path"},
     VALUE_PATH_ON_HOST, IN_COMMAND(allow_read)},
    {{"allow-write", 0, "PATH", GRANTS, "let this command alone write to a path"},
     VALUE_PATH_ON_HOST, IN_COMMAND(allow_write)},
    {{"ask", 0, "REASON", GRANTS, "first wait for 'berth approve', and show this reason"},
     VALUE_TEXT, IN_COMMAND(justification)},
    {{"no-wait", 0, nullptr, GRANTS, "with --ask: fail until it is approved, then repeat the call"},
     VALUE_NONE, COMMAND_FLAG(COMMAND_NO_WAIT)},
    {{"escalate", 0, nullptr, "exec,shell", "with --ask: run outside the sandbox"},
     VALUE_NONE, COMMAND_FLAG(COMMAND_ESCALATE)},

    {{"offset", 0, "LINE", "fs read", "the first line to print, counted from 1"},
     VALUE_LINE_NUMBER, IN_COMMAND(first_line)},
    {{"limit", 0, "N", "fs read,fs glob,fs grep", "the most lines to print"},
     VALUE_COUNT, IN_COMMAND(max_lines)},
    {{"old", 0, "TEXT", "fs edit", "the text to replace"},
     VALUE_TEXT, IN_COMMAND(old_text)},
    {{"new", 0, "TEXT", "fs edit", "what takes its place"},
     VALUE_TEXT, IN_COMMAND(new_text)},
    {{"all", 0, nullptr, "fs edit", "replace every match"},
     VALUE_NONE, COMMAND_FLAG(COMMAND_REPLACE_ALL)},
    {{"include", 0, "GLOB", "fs grep", "search only the files that match"},
     VALUE_GLOB, IN_COMMAND(include)},
    {{"ignore-case", 'i', nullptr, "fs grep", "ignore letter case"},
     VALUE_NONE, COMMAND_FLAG(COMMAND_IGNORE_CASE)},

    {{"socket", 0, "PATH", "serve", "listen here, not at the app's own path"},
     VALUE_TEXT, IN_FRONT_END},
    {{"with-parent", 0, nullptr, "serve", "end when the parent process does"},
     VALUE_NONE, IN_FRONT_END},
    {{"kernel", 0, "PATH", "image build", "a kernel of your own, or 'running' for the host's"},
     VALUE_TEXT, IN_FRONT_END},
    {{"json", 0, nullptr, "ls,inspect,log,diff,grants,doctor,image ls", "print JSON"},
     VALUE_NONE, IN_FRONT_END},
    {{"quiet", 'q', nullptr, "ls", "print only the names"},
     VALUE_NONE, IN_FRONT_END},
    {{"stat", 0, nullptr, "diff", "print a line for each changed file"},
     VALUE_NONE, IN_FRONT_END},
    {{"force", 'f', nullptr, "rm,mount,umount,apply,discard", "go ahead, as described above"},
     VALUE_NONE, IN_FRONT_END},
    {{"boot", 0, nullptr, "doctor", "start each usable backend, and run a command in it"},
     VALUE_NONE, IN_FRONT_END},
    {{"debug", 0, nullptr, "*", "log on stderr what is launched, and why"},
     VALUE_NONE, IN_FRONT_END},

    {{"toolchain", 0, "PATH", "", "share a folder read-only, if it exists"},
     VALUE_TOOLCHAIN, EXPANDS},
    {{"cache", 0, "NAME:DST", "", "a lasting, writable folder at DST, one for each project"},
     VALUE_CACHE, EXPANDS},
    {{"home", 0, "DST", "", "where HOME is inside"},
     VALUE_HOME, STORED(home, nullptr)},
    {{"leased", 0, nullptr, "", "stop the workspace when its BerthWorkspace or the program goes"},
     VALUE_NONE, IN_LAUNCH(leased)},
    {{"temporary", 0, nullptr, "", "as leased, and remove it then unless it has a review share"},
     VALUE_NONE, IN_LAUNCH(temporary)},
    {{"no-default-share", 0, nullptr, "", "without a volume, share nothing"},
     VALUE_NONE, IN_LAUNCH(no_default_share)},
    {{"merge-stderr", 0, nullptr, "", "send stderr to stdout, in order"},
     VALUE_NONE, COMMAND_FLAG(COMMAND_MERGE_STDERR)},
    {{"job-control", 0, nullptr, "", "let Ctrl-Z on the command's terminal stop it"},
     VALUE_NONE, COMMAND_FLAG(COMMAND_JOB_CONTROL)},
    {{"secret-arguments", 0, nullptr, "", "keep the command's arguments out of the audit log"},
     VALUE_NONE, COMMAND_FLAG(COMMAND_SECRET_ARGUMENTS)},
    {{"without", 0, "DST", "", "run the command without this share"},
     VALUE_PATH_INSIDE, IN_COMMAND(scope_without)},
    {{"read-only-at", 0, "DST", "", "let the command only read this share"},
     VALUE_PATH_INSIDE, IN_COMMAND(scope_read_only)},
    {{"own-hosts", 0, nullptr, "", "allow only the command's own hosts, not the workspace's"},
     VALUE_NONE, COMMAND_FLAG(COMMAND_OWN_HOSTS)},
    {{"max-bytes", 0, "SIZE", "", "the most output of a file tool"},
     VALUE_SIZE, IN_COMMAND(max_bytes)},
    {},
};
/* clang-format on */

const Option *option_find(const char *name)
{
    for (const Option *option = option_table; option->info.name; option++)
        if (g_str_equal(option->info.name, name))
            return option;
    return nullptr;
}

bool option_applies_to(const BerthOptionInfo *info, const char *subcommand)
{
    if (g_str_equal(info->subcommands, "*"))
        return true;
    for (const char *next = info->subcommands; *next; next += *next == ',') {
        gsize length = strcspn(next, ",");
        if (strncmp(next, subcommand, length) == 0 && !subcommand[length])
            return true;
        next += length;
    }
    return false;
}

bool option_is_repeatable(const Option *option)
{
    return option->target == TARGET_OTHER_OPTIONS || option->field.kind == FIELD_STRINGS ||
           option->field.kind == FIELD_RECORDS;
}

static guint64 read_number(gconstpointer member, FieldKind kind)
{
    if (kind == FIELD_BOOL)
        return *(const bool *)member;
    if (kind == FIELD_UINT)
        return *(const guint *)member;
    return *(const guint64 *)member;
}

static void report_option(const Option *option, const Spec *spec, GVariantBuilder *object)
{
    gconstpointer member = (const char *)spec + option->field.offset;
    const char *key = option->report_key;
    FieldKind kind = option->field.kind;
    if (kind == FIELD_STRINGS) {
        put_list(object, key, *(GPtrArray *const *)member, "");
        return;
    }
    if (kind == FIELD_STRING) {
        put_text(object, key, *(char *const *)member);
        return;
    }
    guint64 number = read_number(member, kind);
    if (option->choices) {
        if (number < g_strv_length((char **)option->choices) && *option->choices[number])
            put_text(object, key, option->choices[number]);
    } else if (kind == FIELD_BOOL) {
        g_variant_builder_add(object, "{sv}", key, g_variant_new_boolean(number != 0));
    } else if (number) {
        g_variant_builder_add(object, "{sv}", key, g_variant_new_int64((gint64)number));
    }
}

void options_report(const Spec *spec, GVariantBuilder *object)
{
    for (const Option *option = option_table; option->info.name; option++)
        if (option->report_key)
            report_option(option, spec, object);
}
