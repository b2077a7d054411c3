/* Every message between berth's processes. A request is answered under its own id. */
#pragma once

#include "wire/record.h"

typedef enum {
    /*
     * These keep their numbers and bodies in every release, so that a client can always learn that a keeper
     * was started by another version.
     */
    MSG_STREAM_OPEN,
    MSG_STREAM_DATA,
    MSG_STREAM_CREDIT,
    MSG_STREAM_END,
    MSG_STREAM_STOP,
    MSG_HELLO, /* client: its PROTOCOL_VERSION; answered only when it is refused */
    MSG_ERROR,
    MSG_DONE, /* from a client: a request for nothing but an answer */

    /* Commands: from client to keeper to agent to runner, and back. */
    MSG_SPAWN,       /* a Command, with stdin, stdout and, unless merged, stderr; none when detached */
    MSG_STARTED,     /* only for a command that is detached or has a terminal */
    MSG_INPUT_ENDED, /* a file is ready to be written, once the client answers with SIGNAL_GO_AHEAD */
    MSG_SIGNAL,
    MSG_RESIZE,
    MSG_EXITED, /* exit status as a shell gives it, and ExitFlags */
    MSG_FORGET, /* the client has gone: end the command if it still runs, and its scope */
    MSG_IDLE,   /* the last of the processes that outlived a command has ended */

    /* Between client and keeper. */
    MSG_OPEN,   /* an OpenRequest: the first request to a new keeper */
    MSG_CLAIM,  /* to a spare, in place of that: an OpenRequest and the caller's surroundings. Answered at
                   once. */
    MSG_NOTICE, /* BerthNotice and text */
    MSG_RESULT,
    MSG_DIAGNOSE,
    MSG_ASK,    /* a Command; answered when a person has decided. The command itself follows. */
    MSG_DECIDE, /* a request's id, and whether it is approved */
    MSG_SHARE,
    MSG_UNSHARE,
    MSG_HOLD_REVIEW, /* unmounts a share until the next message, so that its changes can be edited */

    MSG_CHANGE_HOSTS, /* a BerthHostChange, and rules */
    MSG_PING,         /* the keeper sends it back at once, whatever else it is doing */
    MSG_DEBUG, /* with a socket, which becomes the keeper's stderr and takes its debug log; no answer */

    /* The network: from agent to keeper, and on to the proxy. */
    MSG_LOOK_UP,    /* a scope and a name: may it have a stand-in address? */
    MSG_CONNECT,    /* a scope, a host and a port, with the socket; port 0 when it speaks a proxy protocol */
    MSG_HOST_RULES, /* to the proxy: a scope and its rules; answered when what they forbid is closed */
    MSG_VERDICT,    /* from the proxy: scope, host, port, and the rule that would allow it, or "" if it was
                       allowed */
    MSG_DRAIN,      /* to the proxy: a scope, and whether it has ended. Answered behind all verdicts so far,
                       and for an ended scope once all that it sent has left. */

    /* From keeper to agent. */
    MSG_SETUP,   /* a Setup */
    MSG_MOUNT,   /* paths of the view's shares to show inside */
    MSG_RELEASE, /* a path, and whether to end its holders: afterwards nothing inside uses it */
    MSG_ROUTES,  /* the Routes of the workspace's own scope */
    MSG_DIAL,    /* a scope, a loopback address or "", and a port inside; the answer carries the socket */
    MSG_SET_CLOCK,
    MSG_SHUTDOWN,

    /* From keeper to view helper. */
    MSG_VIEW_POPULATE,
    MSG_VIEW_LAUNCH,
    MSG_VIEW_ATTACH,
    MSG_VIEW_DETACH,
    MSG_VIEW_REFRESH,
    MSG_VIEW_OPEN,

    MSG_STREAM_RESET, /* in place of MSG_STREAM_END, for a connection that did not end in order */

    /* From the image builder's confined child to its parent. */
    MSG_IMAGE_OPEN,  /* a path in the image's layout; the answer carries the file */
    MSG_IMAGE_LAYER, /* the entries that follow are a new layer */
    MSG_IMAGE_ENTRY, /* a path, a link's target, whether it is a hard link, a mode, a size and a time */
    MSG_IMAGE_DATA,  /* an offset, and the bytes there */
    MSG_IMAGE_ENV,

    /* More of the network. Each request has a scope, a host, and a port or a type of record. */
    MSG_LOCAL_NAME,    /* answers MSG_LOOK_UP: the name means the sandbox itself */
    MSG_RECORDS,       /* from agent to keeper, and on to the proxy */
    MSG_RECORDS_FOUND, /* a DNS answer, or nothing */
    MSG_PROBE,         /* from the agent: is that service of the host's up? */
    MSG_PROBED,
    MSG_DIALLED, /* passes the answer to a MSG_DIAL on to the proxy that asked */

    MSG_SUSPENDED, /* a command with COMMAND_JOB_CONTROL has stopped, until the client sends SIGCONT */

    N_MESSAGE_TYPES
} MessageType;

#define PROTOCOL_VERSION 2

/* NULL for a message whose payload is raw bytes or nothing. */
const char *message_body_type(MessageType type);

GVariant *error_to_body(const GError *error);
GError *error_from_body(GVariant *body);

/* Where the agent finds the view, on every backend. */
#define VIEW_PATH "/view"
#define VIEW_SYSTEM "system"
#define VIEW_IMAGE VIEW_SYSTEM "/image"
/* In the system's part of the view, which a guest caches. */
#define SYSTEM_SOFTWARE "software"
/* Holds folders of /var, each named by its path, with the separator in place of each slash. */
#define SYSTEM_VAR "var"
#define SYSTEM_VAR_SEPARATOR ':'
/* This folder of sysfs, from the kernel that commands run on. */
#define VIEW_PROCESSORS "processors"
#define SYSFS_PROCESSORS "/sys/devices/system"
#define VIEW_DEVICES "dev"
#define VIEW_EXPORT "export"
#define EXPORT_SHARES "/shares"
/* With a scope, and an index into its mounts. */
#define EXPORT_GRANT_FORMAT "/grant-%u-%u"
#define EXPORT_SECRET "secret"

#define SANDBOX_HOME "/home/berth"
/* Programs that come first on the PATH under --root. */
#define SANDBOX_ROOT_BIN "/run/berth"
#define SANDBOX_HOSTNAME "berth"

/* The descriptor of its channel that a program is started with. */
#define INHERITED_FD 3

/* Set for a program whose calls the keeper's guard hears. */
#define GUARDED_VARIABLE "BERTH_GUARDED"

/* Makes the agent the runner of one escalated command, on the host. */
#define AGENT_OUTSIDE_OPTION "--outside"

#define SIGNAL_GO_AHEAD SIGUSR1
/* The most that a file tool writes or edits. */
#define MAX_FILE_SIZE ((gsize)256 * 1024 * 1024)

/* A guest says the first half of the per-boot secret, and the host answers with the second. */
#define SECRET_HALF_SIZE 32
/* Reads the peer's half. False when it is wrong, or not there within the deadline. */
[[nodiscard]] bool secret_expect(int fd, const guint8 *half, int timeout_ms);
/* Console lines by which a guest says how far it has come. */
#define GUEST_STAGE_PREFIX "berth-agent: stage: "
/* A console line of its watchdog, followed by the part of the view whose virtiofsd does not answer. */
#define GUEST_NO_ANSWER_PREFIX "berth-agent: no answer from: "
/* Why it gives up a boot that is worth another try. */
#define GUEST_BAD_TIMER "the kernel has misjudged its timer, because the host held it up"

/* On the sandbox's loopback, above the ports that the kernel hands out. */
#define SANDBOX_PROXY_PORT 61080
#define SANDBOX_DNS_ADDRESS "127.0.0.53"
constexpr gsize MAX_DNS_ANSWER_SIZE = 4096;

/* Which connections of programs that ignore the proxy are carried to the host, where each is judged. */
typedef struct {
    bool names;           /* those to stand-in addresses */
    bool any_address;     /* those to any IPv4 address outside loopback */
    GPtrArray *addresses; /* or only to these */
    bool any_loopback;    /* those to 127.0.0.1 that nothing inside answers */
    GPtrArray *loopback;  /* "PORT HOST": those to this port, whatever is inside */
} Routes;
extern const RecordType routes_type;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Routes, record_free)

typedef struct {
    guint uid, gid;
    bool has_image, root;
    guint64
        scratch_size; /* of /tmp, /var/tmp, /dev/shm and a throwaway HOME together; 0 for half the memory */
    GPtrArray *mounts;
    /* The rest is for a guest. */
    guint max_processes;
    guint max_cached_inodes; /* each costs virtiofsd a descriptor */
} Setup;
extern const RecordType setup_type;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Setup, record_free)

/* A folder of the host's /opt, or a link there that leads to one. It has the same path inside. */
typedef struct {
    char *path;
    char *link; /* NULL for a folder */
    guint64 device, inode;
} Software;
extern const RecordType software_type;
/* Where a folder is below VIEW_SYSTEM. A replaced one gets a new name, because a guest remembers the old. */
char *software_path_in_view(const Software *software);

typedef enum {
    COMMAND_TERMINAL = 1 << 0,
    COMMAND_MERGE_STDERR = 1 << 1,
    COMMAND_DETACH = 1 << 2,
    COMMAND_LAST = 1 << 3, /* everything else in its scope is dead before its exit is reported */
    COMMAND_WATCH_MEMORY = 1 << 4,
    COMMAND_MAKE_WORKDIR = 1 << 5, /* as an empty folder, if there is none */
    COMMAND_FILE_TOOL = 1 << 6,    /* argv names one */
    COMMAND_REPLACE_ALL = 1 << 7,
    COMMAND_IGNORE_CASE = 1 << 8,
    COMMAND_ROOT = 1 << 9,
    COMMAND_JOB_CONTROL = 1 << 10, /* Ctrl-Z on its terminal stops it */

    /* From a client, for the keeper alone. */
    COMMAND_FOR_KEEPER = 0xff << 16,
    COMMAND_ESCALATE = 1 << 16,
    COMMAND_SHARE = 1 << 17, /* runs nothing: its one grant becomes a share */
    COMMAND_NO_WAIT = 1 << 18,
    COMMAND_KEEP_DIRECTORY = 1 << 19, /* a grant was named relative to the caller's directory */
    COMMAND_SECRET_ARGUMENTS = 1 << 21,
    COMMAND_OWN_HOSTS = 1 << 20, /* the workspace's allowlist does not count */
} CommandFlags;

typedef enum {
    EXIT_OUT_OF_MEMORY = 1 << 0,
    EXIT_TIMED_OUT = 1 << 1,
    EXIT_SIGNALLED = 1 << 3,
    EXIT_NOT_ALONE = 1 << 4, /* other processes live in its scope, until MSG_IDLE */
    EXIT_CUT = 1 << 2,       /* a file tool had more to give than its limits allowed */
} ExitFlags;

typedef struct {
    GPtrArray *argv, *env;
    char *workdir;
    CommandFlags flags;
    guint rows, columns, umask;
    GPtrArray *software; /* that the agent mounts first */

    /* Of a file tool. A limit of 0 is none. */
    guint first_line, max_lines;
    guint64 max_bytes;
    char *old_text, *new_text;
    GPtrArray *include; /* globs of the files that grep searches */
    GPtrArray *ripgrep; /* the start of its command line */

    /* From a client, for the keeper alone. */
    guint64 timeout_ms;
    char *host_directory, *host_path;
    GPtrArray *allow_read, *allow_write, *allow_hosts;
    char *justification;
    GPtrArray *host_env; /* the caller's harmless variables; all of them for an escalation */

    /*
     * The scope. Scope 0 is the workspace's own. Any other has private mount, PID and network namespaces,
     * and also shows its grants at `scope_mounts`.
     */
    guint scope;
    GPtrArray *scope_mounts;
    GPtrArray *scope_without, *scope_read_only; /* paths inside, where it has less than the workspace */
    GPtrArray *scope_routes;                    /* one Routes */
} Command;
extern const RecordType command_type;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Command, record_free)

/* How many descriptors come with it. */
static inline guint command_stream_count(const Command *command)
{
    if (command->flags & COMMAND_DETACH)
        return 0;
    return command->flags & COMMAND_MERGE_STDERR ? 2 : 3;
}
