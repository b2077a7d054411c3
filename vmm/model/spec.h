/*
 * A workspace's definition: its shares, limits and backend, as it is sent to a keeper and stored. Paths are
 * absolute, and those of the host have their links resolved. option-table.c says which option sets which
 * member.
 */
#pragma once

#include "util/values.h"
#include "wire/protocol.h"

/* The numbers of these enums are stored in definitions. */
typedef enum {
    BACKEND_UNSET,
    BACKEND_AUTO,
    BACKEND_VM,
    BACKEND_NAMESPACE,
} BackendKind;
constexpr guint N_BACKEND_KINDS = BACKEND_NAMESPACE + 1;

typedef enum {
    ACCEL_UNSET,
    ACCEL_KVM,
    ACCEL_TCG,
} Accel;
constexpr guint N_ACCELS = ACCEL_TCG + 1;

typedef enum {
    SHARE_RO,
    SHARE_RW,
    SHARE_NODELETE,
    SHARE_REVIEW,
} ShareMode;

static inline bool is_plainly_writable(ShareMode mode)
{
    return mode == SHARE_RW || mode == SHARE_NODELETE;
}

/* Indexed by the enums above, and NULL-terminated. An unset value is "". */
extern const char *const backend_names[], *const accel_names[];
/* The backend that naming an accelerator implies, or BACKEND_UNSET. */
BackendKind accel_backend(Accel accel);
/* Whether a workspace that asks for this backend may be given a spare. */
[[nodiscard]] bool backend_may_take_spare(BackendKind backend);

typedef struct {
    char *source, *target;
    ShareMode mode;
    bool own;      /* a folder of berth's, such as a lasting HOME or a cache */
    char *changes; /* of a review share: the name of the folder that holds them */
} Share;
extern const RecordType share_type;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Share, record_free)

Share *share_new(const char *source, const char *target, ShareMode mode);

constexpr guint SPEC_FORMAT = 1;
constexpr int MAX_SHARES = 256;

typedef struct {
    guint format;
    BackendKind backend;
    Accel accel;
    BackendKind last_backend; /* what it last ran on */
    bool read_only, allow_escalation, root;
    bool spare;
    char *image;
    char *home; /* inside, where it is not SANDBOX_HOME */
    GPtrArray *shares;
    GPtrArray *hidden, *protected, *unprotected;
    GPtrArray *hosts;     /* the allowlist, as net/allowlist.h writes rules */
    GPtrArray *published; /* HOSTPORT:PORT */
    GPtrArray *env;
    char *workdir;
    char *git_name, *git_email, *git_branch;
    char *git_project;  /* the share that chooses among the user's conditional git settings */
    guint64 timeout_ms; /* for each command that has none of its own */
    guint64 memory;
    guint cpus, pids;
} Spec;
extern const RecordType spec_type;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Spec, record_free)

Share *spec_find_share(const Spec *spec, const char *target);
/* The backend and accelerator that `asked` names, if any. */
void spec_take_backend(Spec *spec, const Spec *asked);
const char *spec_home(const Spec *spec);
[[nodiscard]] bool spec_has_mode(const Spec *spec, ShareMode mode);
/* Where a path of the host appears inside, or NULL. The nearest share decides. */
char *spec_path_inside(const Spec *spec, const char *host_path);
/* The share that shows it there. */
const Share *spec_share_of(const Spec *spec, const char *host_path);
/* The reverse of spec_path_inside(). */
char *spec_path_on_host(const Spec *spec, const char *inside_path);
/* The caller's directory if that is shared, else the first shared folder, else HOME. */
char *spec_default_directory(const Spec *spec, const char *host_directory);

typedef enum {
    OPEN_THROWAWAY,
    OPEN_CREATE,
    OPEN_START,
    OPEN_STOPPED, /* to change a workspace without starting it */
} OpenMode;

/* The first request to a new keeper. */
typedef struct {
    OpenMode mode;
    char *name;
    GPtrArray *spec;  /* one Spec; for OPEN_START only its backend and accel count */
    bool one_command; /* it follows at once, in place of an answer, and its end is the workspace's */
    bool timings;
    bool cold;      /* it neither takes a spare nor leaves one */
    bool leased;    /* the workspace stops when this client goes */
    bool temporary; /* and is then removed, unless it has a review share */
} OpenRequest;
extern const RecordType open_request_type;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(OpenRequest, record_free)
