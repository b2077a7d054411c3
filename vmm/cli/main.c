/* berth: finds the subcommand, has its arguments parsed, runs its action, and reports a failure. */
#include "cli/cli.h"

#include "config.h"

static bool asks_for_help(const char *word)
{
    return word && g_strv_contains((const char *[]){"--help", "-h", "help", nullptr}, word);
}

/* Such as fs, which is only the first word of several subcommands. */
static bool is_group(const char *word)
{
    g_autofree char *group = g_strconcat(word, " ", nullptr);
    for (const Subcommand *subcommand = subcommands; subcommand->name; subcommand++)
        if (g_str_has_prefix(subcommand->name, group))
            return true;
    return false;
}

static bool asks_for_group_help(char **words)
{
    return is_group(words[0]) && asks_for_help(words[1]) && !words[2];
}

/* `words` is the part of `argv` that starts at the subcommand. */
static int run_subcommand(char **argv, char **words, GError **error)
{
    guint used = 0;
    const Subcommand *subcommand = find_subcommand(words, &used, error);
    if (!subcommand)
        return EXIT_FAILURE;
    /* Before the options are read: a pipe that --env-file names can be read only once. */
    Action action = subcommand->action;
    if (!action)
        action = find_json_action(subcommand->name, argv, error);
    if (!action)
        return EXIT_FAILURE;

    g_auto(Invocation) call = {};
    if (!parse_arguments(subcommand, words + used - 1, &call, error))
        return EXIT_FAILURE;
    if (has_option(&call, "help")) {
        print_subcommand_help(subcommand);
        return EXIT_SUCCESS;
    }
    g_debug("berth " BERTH_VERSION ": %s", subcommand->name);
    g_signal_connect(call.workspace, "notice", G_CALLBACK(print_notice), nullptr);
    g_signal_connect(call.host, "notice", G_CALLBACK(print_notice), nullptr);
    return action(&call, error);
}

static int print_help_on(char **words, GError **error)
{
    guint used;
    const Subcommand *subcommand = find_subcommand(words, &used, error);
    if (subcommand)
        print_subcommand_help(subcommand);
    return !subcommand;
}

static int run(char **argv, GError **error)
{
    char **words = argv + 1;
    if (g_strcmp0(*words, "--debug") == 0) {
        g_log_set_debug_enabled(true);
        words++;
    }
    if (!*words) {
        print_help(stderr);
        return EXIT_BERTH_FAILED;
    }
    if (g_str_equal(*words, "help") && words[1] && (words[2] || !is_group(words[1])))
        return print_help_on(words + 1, error);
    if (asks_for_help(*words) || asks_for_group_help(words))
        print_help(stdout);
    else if (g_str_equal(*words, "--version"))
        puts("berth " BERTH_VERSION);
    else if (g_str_equal(*words, "--manual-page"))
        print_manual_page();
    else if (g_str_equal(*words, "--complete"))
        print_completions(words + 1);
    else
        return run_subcommand(argv, words, error);
    return EXIT_SUCCESS;
}

int main(int argc, char **argv)
{
    /* Or a pipe or socket of berth's would become a standard stream that the caller had closed. */
    for (int fd = 0; fd < 3; fd++)
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) < 0)
            return EXIT_BERTH_FAILED;
    log_to_stderr();
    g_autoptr(GError) error = nullptr;
    int status = run(argv, &error);
    if (!error && (fflush(stdout) != 0 || ferror(stdout)))
        set_errno_error(&error, "cannot write the output");
    return error ? report_failure(error) : status;
}
