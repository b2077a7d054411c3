#include "git/command-line.h"

static constexpr guint MAX_NESTING = 4;
static constexpr guint MAX_SCRIPTS = 8;
static constexpr int FATAL = 128;

typedef struct {
    const char *name;
    int status, other_status;
    /* Arguments with which it only reads, between spaces. If there are any, it also does with none. */
    const char *reading;
} Writer;

static const Writer writers[] = {
    {"add", FATAL},
    {"am", FATAL},
    {"branch", FATAL, 1, " -l --list -a --all -r -v -vv --contains --merged --no-merged --show-current "},
    {"checkout", FATAL},
    {"cherry-pick", FATAL},
    {"commit", FATAL},
    {"config", 255, 0, " -l --list list get --get --get-all --get-regexp --global --system -f --file "},
    {"fetch", 255, 1},
    {"gc", FATAL},
    {"merge", FATAL, 2},
    {"mv", FATAL},
    {"pull", 1, FATAL},
    {"rebase", FATAL, 1},
    {"remote", FATAL, 1, " -v show get-url "},
    {"reset", FATAL},
    {"restore", FATAL},
    {"revert", FATAL},
    {"rm", FATAL},
    {"stage", FATAL},
    {"stash", 1, FATAL, " list show "},
    {"submodule", FATAL, 1, " status summary foreach "},
    {"switch", FATAL},
    {"tag", FATAL, 1, " -l --list -n -v --verify --contains --points-at --merged "},
    {"update-index", FATAL},
    {"update-ref", FATAL},
    {"worktree", FATAL, 255, " list "},
};

typedef struct {
    int status;
    GitScriptReader read_script;
    gconstpointer data;
    guint scripts_read;
    bool made_repository;
    GPtrArray *folders;
} Walk;

/* `list` has a space on both sides of each word. */
static bool is_listed(const char *word, const char *list)
{
    g_autofree char *spaced = g_strconcat(" ", word, " ", nullptr);
    return strstr(list, spaced) != nullptr;
}

static void change_directory(char **directory, const char *to)
{
    g_autofree char *from = *directory;
    *directory = g_canonicalize_filename(to, from);
}

static bool fails_as(const Writer *writer, const char *const *arguments, int status)
{
    if (status != writer->status && status != writer->other_status)
        return false;
    if (!writer->reading)
        return true;
    if (!*arguments)
        return g_str_equal(writer->name, "stash");
    for (; *arguments; arguments++)
        if (is_listed(*arguments, writer->reading))
            return false;
    return true;
}

static void walk_git(Walk *walk, const char *const *word, const char *start)
{
    g_autofree char *directory = g_strdup(start);
    for (; *word && **word == '-' && word[1]; word++) {
        if (g_str_equal(*word, "-C"))
            change_directory(&directory, word[1]);
        if (is_listed(*word, " -C -c "))
            word++;
    }
    if (!*word || walk->made_repository)
        return;
    walk->made_repository = is_listed(*word, " init clone ");
    for (const Writer *writer = writers; writer < writers + G_N_ELEMENTS(writers); writer++)
        if (g_str_equal(*word, writer->name) && fails_as(writer, word + 1, walk->status))
            strings_add(walk->folders, directory, nullptr);
}

static void walk_command(Walk *walk, const char *const *word, char **directory, guint depth);

static void walk_shell_text(Walk *walk, const char *text, const char *start, guint depth)
{
    /* A run of comments, escapes, quotes and characters that are no operators. */
    static const char simple_command[] =
        "(?:(?<!\\S)#[^\\n]*|\\\\.|'[^']*+'|\"(?:\\\\.|[^\"\\\\])*+\"|[^;&|()`\\n])++";
    g_autofree char *directory = g_strdup(start);
    g_autoptr(GRegex) regex = g_regex_new(simple_command, G_REGEX_RAW | G_REGEX_DOTALL, 0, nullptr);
    g_autoptr(GMatchInfo) match = nullptr;
    for (g_regex_match(regex, text, 0, &match); g_match_info_matches(match);
         g_match_info_next(match, nullptr)) {
        g_autofree char *command = g_match_info_fetch(match, 0);
        g_auto(GStrv) words = nullptr;
        if (g_shell_parse_argv(command, nullptr, &words, nullptr))
            walk_command(walk, (const char *const *)words, &directory, depth + 1);
    }
}

static void walk_script(Walk *walk, const char *name, const char *directory, guint depth)
{
    g_autofree char *path = g_canonicalize_filename(name, directory);
    g_autofree char *text = walk->scripts_read < MAX_SCRIPTS ? walk->read_script(path, walk->data) : nullptr;
    if (!text)
        return;
    walk->scripts_read++;
    walk_shell_text(walk, text, directory, depth);
}

static void walk_shell(Walk *walk, const char *const *word, const char *directory, guint depth)
{
    bool has_text = false;
    for (; *word && **word == '-' && word[1]; word++) {
        bool is_short = (*word)[1] != '-';
        has_text |= is_short && strchr(*word, 'c');
        if (is_short && g_str_has_suffix(*word, "o"))
            word++;
    }
    if (*word && has_text)
        walk_shell_text(walk, *word, directory, depth);
    else if (*word)
        walk_script(walk, *word, directory, depth);
}

/* A keyword, an assignment, or a program that starts another with its options and numbers. */
static bool comes_before_program(const char *word)
{
    if (*word == '-' || g_ascii_isdigit(*word) || strchr(word, '='))
        return true;
    return is_listed(word, " { command do else exec then env nice nohup setsid time timeout xargs ");
}

static void walk_command(Walk *walk, const char *const *word, char **directory, guint depth)
{
    while (*word && comes_before_program(*word))
        word++;
    if (!*word || depth > MAX_NESTING)
        return;
    g_autofree char *program = g_path_get_basename(*word);
    if (g_str_equal(program, "git"))
        walk_git(walk, word + 1, *directory);
    else if (g_str_equal(program, "cd") && word[1])
        change_directory(directory, word[1]);
    else if (is_listed(program, " sh bash dash zsh ksh "))
        walk_shell(walk, word + 1, *directory, depth);
    else if (strchr(*word, '/'))
        walk_script(walk, *word, *directory, depth);
}

GPtrArray *git_folders_of_failed_writes(const char *const *argv, const char *directory, int status,
                                        GitScriptReader read_script, gconstpointer data)
{
    Walk walk = {status, read_script, data, .folders = strings_new()};
    g_autofree char *current = g_strdup(directory);
    if (status != 0)
        walk_command(&walk, argv, &current, 0);
    return walk.folders;
}
