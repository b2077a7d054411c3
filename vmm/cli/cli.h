/*
 * The command line. subcommands.c lists what berth can do, and libberth describes the options, so the parser,
 * the help, the man page and the completions all read the same two tables.
 */
#pragma once

#include "console/print.h"
#include "util/values.h"

/* A parsed command line. */
typedef struct {
    const char *name; /* of the subcommand */
    BerthHost *host;
    BerthWorkspace *workspace;
    BerthOptions *options;
    GHashTable *given;            /* the last value of each option on the line, by its long name */
    bool has_options;             /* that libberth reads */
    const char *const *arguments; /* after the name and the options */
    GPtrArray *words;             /* holds those */
} Invocation;

/* Each returns the exit status, or sets the error. */
typedef int (*Action)(Invocation *call, GError **error);

typedef enum : guint8 {
    NAME_NONE,
    NAME_OPTIONAL,
    NAME_REQUIRED,
} NameUse;

typedef struct {
    const char *name, *usage, *summary, *example;
    Action action; /* NULL for one that needs json-glib; see find_json_action() */
    NameUse name_use;
    guint min_arguments, max_arguments;
    bool runs_command; /* its arguments are a command line, whose options are not berth's */
} Subcommand;

/* subcommands.c */

/* Ends with one that has no name. */
extern const Subcommand subcommands[];

/* `used` gets the number of words that name it. */
const Subcommand *find_subcommand(char **words, guint *used, GError **error);

/* arguments.c */

/* `argv` starts at the subcommand's last word. After "--help" it reads no further, and succeeds. */
[[nodiscard]] bool parse_arguments(const Subcommand *subcommand, char **argv, Invocation *call,
                                   GError **error);
void invocation_clear(Invocation *call);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Invocation, invocation_clear)
[[nodiscard]] bool has_option(const Invocation *call, const char *name);
/* NULL if it was not given. */
const char *option_value(const Invocation *call, const char *name);
/* The BerthOptionInfo of each option that it takes, or for NULL that any subcommand takes. */
GPtrArray *options_of(const Subcommand *subcommand);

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

/* remove.c */

int do_stop(Invocation *call, GError **error);
int do_rm(Invocation *call, GError **error);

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
[[nodiscard]] bool terminal_is_raw(void);
void terminal_restore(void);

/*
 * Loading json-glib would slow every command, so what needs it is in berth-json, which is berth with that
 * library. There (reports/actions.c) this returns the action. In berth (forward.c) it becomes berth-json, or
 * fails.
 */
Action find_json_action(const char *name, char **argv, GError **error);
