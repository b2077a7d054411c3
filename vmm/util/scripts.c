#include "util/scripts.h"

static constexpr gsize MAX_SCRIPT_SIZE = (gsize)64 * 1024;
static constexpr guint MAX_PROGRAMS = 16;
static constexpr guint MAX_NESTING = 4;

static const char *const shells[] = {"sh", "bash", "dash", "zsh", "ksh", nullptr};

/* Programs that run their first argument that is no option, number or assignment. */
static const char *const launchers[] = {"env",  "nice",    "nohup", "setsid",
                                        "time", "timeout", "xargs", nullptr};

/* Words of the shell after which a command starts. */
static const char *const keywords[] = {"!",    "{",  "command", "do",    "elif",  "else",
                                       "exec", "if", "then",    "until", "while", nullptr};

/* A shell handles these itself, even where PATH has a program of that name. */
static const char *const builtins[] = {".",     "done", "esac",   "fi",  "[",    "cd",   "echo",
                                       "false", "kill", "printf", "pwd", "test", "true", nullptr};

char *script_read(const char *path)
{
    auto_fd fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0)
        return nullptr;
    gsize size = (gsize)status.st_size;
    if (!S_ISREG(status.st_mode) || size > MAX_SCRIPT_SIZE)
        return nullptr;
    char start[2];
    if (read(fd, start, sizeof start) != sizeof start || memcmp(start, "#!", sizeof start) != 0)
        return nullptr;
    g_autofree char *text = g_malloc0(size + 1);
    return pread(fd, text, size, 0) > 0 ? g_steal_pointer(&text) : nullptr;
}

static GStrv split_words(const char *text)
{
    g_auto(GStrv) pieces = g_strsplit_set(text, " \t", -1);
    g_autoptr(GStrvBuilder) words = g_strv_builder_new();
    for (char **piece = pieces; *piece; piece++)
        if (**piece)
            g_strv_builder_add(words, *piece);
    return g_strv_builder_end(words);
}

GStrv script_interpreter(const char *text)
{
    g_autofree char *line = g_strndup(text + 2, strcspn(text + 2, "\n"));
    return split_words(line);
}

/* The lines of a script without their comments. The first line loses only its "#!". */
static GStrv code_lines(const char *text)
{
    GStrv lines = g_strsplit(text + 2, "\n", -1);
    for (char **line = lines; *line; line++)
        for (char *hash = *line; (hash = strchr(hash, '#')); hash++)
            if (hash == *line || g_ascii_isspace(hash[-1])) {
                *hash = '\0';
                break;
            }
    return lines;
}

/* Also after an option's letter, as in -L/opt/x/lib, and after the dash of ${NAME:-/opt/x}. */
static bool starts_path(const char *line, const char *slash)
{
    if (slash[1] == '/')
        return false;
    if (slash == line)
        return true;
    bool after_quote = strchr("\"'", slash[-1]) != nullptr;
    /* In "$HOME"/bin the quote ends a variable, and the path goes on. */
    if (after_quote)
        return slash - 1 == line || strchr(" \t=:(,[-", slash[-2]);
    if (strchr(" \t=:(`;|&,-", slash[-1]))
        return true;
    return slash - line >= 3 && slash[-2] == '-' && g_ascii_isspace(slash[-3]);
}

/* Returns the end of the path that starts at `start`. */
static const char *add_path(GPtrArray *paths, const char *start)
{
    char quote[] = {start[-1], '\0'};
    bool quoted = *quote == '"' || *quote == '\'';
    const char *end = start + strcspn(start, quoted ? "\"':$*`" : " \t\r\"':;,|&()<>`{}$*?");
    g_autofree char *path = g_strndup(start, (gsize)(end - start));
    if (*end && strchr("$*?{", *end))
        *strrchr(path, '/') = '\0';
    if (*path && !strings_contain(paths, path))
        strings_add(paths, path, nullptr);
    return end;
}

GPtrArray *script_paths(const char *text)
{
    GPtrArray *paths = strings_new();
    g_auto(GStrv) lines = code_lines(text);
    for (char **line = lines; *line; line++) {
        /* With a character before the first, which add_path() looks at. */
        g_autofree char *padded = g_strconcat(" ", *line, nullptr);
        for (const char *at = padded; (at = strchr(at, '/'));)
            at = starts_path(padded, at) ? add_path(paths, at) : at + 1;
    }
    return paths;
}

bool script_is_wrapper(const char *text)
{
    g_auto(GStrv) lines = code_lines(text);
    for (char **line = lines; *line; line++) {
        if (strstr(*line, "$@") || strstr(*line, "${@") || strstr(*line, "$*"))
            return true;
        g_auto(GStrv) words = split_words(*line);
        /* `exec >log` only redirects. */
        for (char **word = words; *word && word[1]; word++)
            if (g_str_equal(*word, "exec") && !strpbrk(word[1], "<>"))
                return true;
    }
    return false;
}

static void add_program(GPtrArray *names, const char *name)
{
    if (names->len < MAX_PROGRAMS && !strings_contain(names, name))
        strings_add(names, name, nullptr);
}

static bool is_called(const char *program, const char *const *names)
{
    const char *slash = strrchr(program, '/');
    return g_strv_contains(names, slash ? slash + 1 : program);
}

static void add_command(GPtrArray *names, const char *const *argv, guint depth);

/* Splits at the operators that start a command, where they are not quoted. */
static GStrv split_commands(const char *script)
{
    g_autofree char *text = g_strdup(script);
    char quote = '\0';
    for (char *at = text; *at; at++) {
        if (*at == '\\' && quote != '\'' && at[1])
            at++;
        else if (quote)
            quote = *at == quote ? '\0' : quote;
        else if (*at == '\'' || *at == '"')
            quote = *at;
        else if (strchr(";&|()`\n", *at))
            *at = '\1';
    }
    return g_strsplit(text, "\1", -1);
}

static void add_shell_commands(GPtrArray *names, const char *script, guint depth)
{
    /* What follows may run with another PATH than the caller's, and a here-document holds no commands. */
    g_autofree char *plain = g_strdup(script);
    static const char *const stops[] = {"PATH=", "<<", "source ", "/activate"};
    for (gsize i = 0; i < G_N_ELEMENTS(stops); i++) {
        char *stop = strstr(plain, stops[i]);
        if (stop)
            *stop = '\0';
    }
    g_auto(GStrv) commands = split_commands(plain);
    for (char **command = commands; *command; command++) {
        g_auto(GStrv) words = nullptr;
        /* An empty command, or one with an open quote, names no program. */
        if (!g_shell_parse_argv(*command, nullptr, &words, nullptr))
            continue;
        char **word = words;
        while (*word && (g_strv_contains(keywords, *word) || strchr(*word, '=')))
            word++;
        if (*word && !g_strv_contains(builtins, *word))
            add_command(names, (const char *const *)word, depth);
    }
}

static void add_launched(GPtrArray *names, const char *const *arguments, guint depth)
{
    for (; *arguments; arguments++) {
        const char *word = *arguments;
        if (g_str_has_prefix(word, "PATH=") || g_str_equal(word, "-i"))
            return;
        if (*word != '-' && !g_ascii_isdigit(*word) && !strchr(word, '=')) {
            add_command(names, arguments, depth);
            return;
        }
    }
}

static void add_command(GPtrArray *names, const char *const *argv, guint depth)
{
    if (names->len == 0 || !strchr(argv[0], '/'))
        add_program(names, argv[0]);
    if (depth == MAX_NESTING)
        return;
    if (is_called(argv[0], launchers)) {
        add_launched(names, argv + 1, depth + 1);
        return;
    }
    if (!is_called(argv[0], shells))
        return;
    for (const char *const *option = argv + 1; *option && **option == '-' && option[1]; option++)
        if ((*option)[1] != '-' && strchr(*option, 'c'))
            add_shell_commands(names, option[1], depth + 1);
}

GPtrArray *command_line_programs(const char *const *argv)
{
    GPtrArray *names = strings_new();
    add_command(names, argv, 0);
    return names;
}
