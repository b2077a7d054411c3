#pragma once

#include "console/print.h"
#include "util/values.h"

/* A parsed command line. */
typedef struct {
    char **argv; /* as it was typed */
    BerthHost *host;
    BerthWorkspace *workspace;
    BerthOptions *options;
    const char *const *arguments; /* after the name and the options */
    const char *name;             /* of the subcommand */
    const char *socket, *kernel, *limit;
    bool json, stat, force, boot, detach, with_parent;
    bool has_options; /* that libberth reads */
    bool force_terminal, forbid_terminal;
} Invocation;

/* Each returns the exit status, or sets the error. */
typedef int (*Action)(Invocation *call, GError **error);

typedef enum {
    TAKES_BACKEND = 1 << 0,
    TAKES_WORKSPACE = 1 << 1,
    TAKES_COMMAND = 1 << 2,
    TAKES_STDIO = 1 << 3,
    TAKES_GRANTS = 1 << 4,
    TAKES_JSON = 1 << 5,
    TAKES_STAT = 1 << 6,
    TAKES_FORCE = 1 << 7,
    TAKES_BOOT = 1 << 8,
    TAKES_HOSTS = 1 << 9,
    TAKES_ESCALATE = 1 << 10,
    TAKES_ESCALATION = 1 << 11,
    TAKES_FILES = 1 << 12,
    TAKES_OFFSET = 1 << 13,
    TAKES_LIMIT = 1 << 14,
    TAKES_EDIT = 1 << 15,
    TAKES_SEARCH = 1 << 16,
    TAKES_SOCKET = 1 << 17,
    TAKES_KERNEL = 1 << 18,
} OptionGroups;

typedef enum {
    NAME_NONE,
    NAME_OPTIONAL,
    NAME_REQUIRED,
} NameUse;

typedef struct {
    const char *name, *usage, *summary, *example;
    Action action;
    NameUse name_use;
    OptionGroups groups;
    guint min_arguments, max_arguments;
    bool runs_command; /* its arguments are a command line, whose options are not berth's */
} Subcommand;

/* Ends with one that has no name. */
extern const Subcommand subcommands[];

/* `used` gets the number of words that name it. */
const Subcommand *find_subcommand(char **words, guint *used, GError **error);

typedef struct {
    const char *name;
    char letter;
    const char *value; /* NULL for an option that takes none */
    OptionGroups group;
    const char *help;
    gsize member; /* of Invocation, which it sets; 0 for an option that libberth reads */
} Option;
/* Ends with one that has no name. */
extern const Option known_options[];

/* arguments.c */

/* `argv` starts at the subcommand, and is reordered. Sets `help` instead of failing when help is asked for.
 */
[[nodiscard]] bool parse_arguments(const Subcommand *subcommand, int argc, char **argv, Invocation *call,
                                   bool *help, GError **error);
/* help.c */

void print_help(FILE *stream);
void print_subcommand_help(const Subcommand *subcommand);
void print_manual_page(void);
/* " (did you mean ...?)" for the nearest of `names`, or "". */
char *suggestion(const char *typed, const GPtrArray *names, const char *prefix);

/* complete.c */

/* Prints what could take the place of the last word. Nothing means a file's name. */
void print_completions(char **words);

/* fs.c */

int do_fs(Invocation *call, GError **error);

/* attach.c */

int do_run(Invocation *call, GError **error);
int do_exec(Invocation *call, GError **error);
int do_shell(Invocation *call, GError **error);
/* Stops and removes a workspace that was made for one use, unless it holds changes to review. */
void remove_unless_changed(BerthWorkspace *workspace);

/* terminal.c */

/* Whether stdin and stdout are a terminal that this process has in the foreground. */
[[nodiscard]] bool terminal_is_ours(void);
void terminal_size(guint *rows, guint *columns);
void terminal_make_raw(void);
/* Whether it was raw. */
[[nodiscard]] bool terminal_restore(void);

/* reports.c and servers.c in berth-json, and forward.c in berth. */

int do_ls(Invocation *call, GError **error);
int do_inspect(Invocation *call, GError **error);
int do_log(Invocation *call, GError **error);
int do_doctor(Invocation *call, GError **error);
int do_grants(Invocation *call, GError **error);
int do_image_ls(Invocation *call, GError **error);
int do_mcp(Invocation *call, GError **error);
int do_serve(Invocation *call, GError **error);
