/* The errors and enumerations of libberth. Programs include berth.h, which brings them. */
#pragma once

#include <glib.h>

G_BEGIN_DECLS

#define BERTH_ERROR (berth_error_quark())
GQuark berth_error_quark(void);

/* A cancelled call gives G_IO_ERROR_CANCELLED. */
typedef enum {
    BERTH_ERROR_FAILED,
    BERTH_ERROR_INVALID,   /* an option, a name or a file that the caller gave */
    BERTH_ERROR_NOT_FOUND, /* a workspace, share, request or path */
    BERTH_ERROR_EXISTS,
    BERTH_ERROR_BUSY,
    BERTH_ERROR_CONFLICT, /* going on would lose changes */
    BERTH_ERROR_POLICY,
    BERTH_ERROR_UNAVAILABLE,   /* the host lacks what is needed */
    BERTH_ERROR_NO_NAMESPACES, /* the host refuses user namespaces, which every backend needs */
    BERTH_ERROR_BROKEN,        /* the sandbox or its keeper has ended */
    BERTH_ERROR_PROTOCOL,
    BERTH_ERROR_STOPPED,
    BERTH_ERROR_COMMAND_NOT_FOUND,
    BERTH_ERROR_NOT_EXECUTABLE,
    BERTH_ERROR_DENIED,
    BERTH_ERROR_READ_ONLY,
    BERTH_ERROR_NOT_A_FILE,
    BERTH_ERROR_NO_MATCH,
    BERTH_ERROR_AMBIGUOUS,
    BERTH_ERROR_TOO_LARGE,
    BERTH_ERROR_NO_SPACE,
    BERTH_ERROR_PENDING, /* the request waits for a person, and the option "no-wait" is set */
    BERTH_ERROR_REJECTED,
    BERTH_ERROR_EXPIRED,
} BerthError;

/* An error's message is one line. Evidence, such as a console's last lines, follows it, each after this. */
#define BERTH_ERROR_DETAIL "\n  | "

/* Of the signal "notice" (BerthNotice kind, const char *text). The text is printable, and one line. */
typedef enum {
    BERTH_NOTICE_INFO,
    BERTH_NOTICE_WARNING,
    BERTH_NOTICE_PROGRESS,  /* replaces the previous one; "" ends it */
    BERTH_NOTICE_STAGE,     /* "STAGE: N ms", when the option "timings" is set */
    BERTH_NOTICE_STARTED,   /* a command with a terminal is now running; no text */
    BERTH_NOTICE_REFUSED,   /* after a command that failed: a host that was refused while it ran */
    BERTH_NOTICE_REQUESTED, /* the id of a request that now waits for a person */
    BERTH_NOTICE_SUSPENDED, /* with the option "job-control": the command has stopped, until it gets SIGCONT
                             */
} BerthNotice;

typedef enum {
    BERTH_STATE_ABSENT,
    BERTH_STATE_STOPPED,
    BERTH_STATE_RUNNING,
    BERTH_STATE_BROKEN,
} BerthState;

typedef enum {
    BERTH_MODE_RO,
    BERTH_MODE_RW,
    BERTH_MODE_NODELETE,
    BERTH_MODE_REVIEW,
} BerthMode;

typedef enum {
    BERTH_HOSTS_ALLOW,
    BERTH_HOSTS_DENY,
    BERTH_HOSTS_REPLACE,
} BerthHostChange;

typedef enum {
    BERTH_DIFF_PATCH,
    BERTH_DIFF_STAT,
    BERTH_DIFF_JSON,
} BerthDiffFormat;

/* What a front end needs to parse an option and to describe it. */
typedef struct {
    const char *name;        /* the long name, without dashes */
    char letter;             /* the short one, or 0 */
    const char *value;       /* what help calls its value; NULL if it takes none */
    const char *subcommands; /* of berth that take it, between commas; "*" for all */
    const char *help;
} BerthOptionInfo;

G_END_DECLS
