#pragma once

#include "cli/print.h"

/* A parsed command line. */
typedef struct {
    char **argv; /* as it was typed */
    BerthWorkspace *workspace;
    BerthOptions *options;
    const char *const *arguments; /* after the name and the options */
    gboolean json, stat, force, boot, detach;
    gboolean force_terminal, forbid_terminal;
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
    gboolean runs_command; /* its arguments are a command line, whose options are not berth's */
} Subcommand;

/* arguments.c */

/* `argv` starts at the subcommand, and is reordered. Sets `help` instead of failing when help is asked for.
 */
gboolean parse_arguments(const Subcommand *subcommand, int argc, char **argv, Invocation *call,
                         gboolean *help, GError **error);
void print_subcommand_help(const Subcommand *subcommand);

/* attach.c */

int do_run(Invocation *call, GError **error);
int do_exec(Invocation *call, GError **error);
int do_shell(Invocation *call, GError **error);

/* terminal.c */

/* Whether stdin and stdout are a terminal that this process has in the foreground. */
gboolean terminal_is_ours(void);
void terminal_size(guint *rows, guint *columns);
void terminal_make_raw(void);
/* Whether it was raw. */
gboolean terminal_restore(void);

/* reports.c in berth-json, and forward.c in berth. */

int do_ls(Invocation *call, GError **error);
int do_inspect(Invocation *call, GError **error);
int do_log(Invocation *call, GError **error);
int do_doctor(Invocation *call, GError **error);
