/*
 * The gate decides which backend a workspace gets, and why. It is given a list of backends, strongest first,
 * and knows of each only its BackendRules. It runs the host checks that every backend needs, and each backend
 * brings the checks that it alone needs. A check runs at most once. A launch and `berth doctor` ask the same
 * checks, so they cannot disagree.
 */
#pragma once

#include "model/settings.h"

typedef struct Gate Gate;

typedef enum : guint8 {
    STATUS_UNKNOWN, /* it has not run */
    STATUS_PASS,
    STATUS_WARN,
    STATUS_FAIL,
    STATUS_SKIP,
} CheckStatus;

/* The result of a check. */
typedef struct {
    CheckStatus status;
    char *detail, *remedy;
    /* The fault may be gone in a moment, or is the user's own mistake. It is no reason for less isolation. */
    bool is_transient;
    char *path;    /* of the program that it found */
    guint variant; /* which implementation that is, where a backend knows several */
} Check;

/* A check returns data: it prints nothing and changes nothing. */
typedef struct {
    const char *id; /* in the doctor's report */
    guint order;    /* its place there, lowest first */
    void (*run)(Gate *gate, Check *check);
} CheckType;

/* What is asked of a backend. */
typedef struct {
    bool is_automatic; /* nobody named this backend */
    Accel accel;
} BackendRequest;

/* The gate's decision. */
typedef struct {
    BackendKind backend;
    const struct BackendRules *rules;
    Accel accel;
    const char *transport; /* by which the agent is reached */
    bool fell_back;        /* a stronger backend was refused, and `reason` says why */
    bool may_fall_back;    /* should the start show that this one does not work after all */
    char *reason;
} Verdict;

void verdict_clear(Verdict *verdict);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Verdict, verdict_clear)
/* Whether a sandbox that was started for one of them would do for the other. */
[[nodiscard]] bool verdict_same_sandbox(const Verdict *one, const Verdict *other);

/* Why a backend cannot be used. */
typedef struct {
    GError *error;
    const char *cause; /* the error without its remedy, or NULL where it has none */
    bool is_final;     /* no weaker backend may take its place */
} Refusal;

/* The part of a backend that the gate sees. */
typedef struct BackendRules {
    BackendKind kind;
    const char *noun;               /* follows "no": "VM" */
    const char *name;               /* follows "using": "a VM" */
    const CheckType *const *checks; /* its own, ending with NULL */
    bool (*is_allowed)(const Policy *policy);
    /*
     * Fills in the verdict's accelerator and transport, or else the refusal. The first of the list also gives
     * the reason for an automatic choice. The gate's policy is readable, and its common checks have passed.
     */
    bool (*admit)(Gate *gate, const BackendRequest *request, Verdict *verdict, Refusal *refusal);
} BackendRules;

struct Gate {
    const BackendRules *const *backends; /* strongest first, ending with NULL */
    Settings *settings;
    Policy *policy; /* NULL when it cannot be read */
    GError *policy_fault;
    bool thorough;       /* checks also gather versions, which a launch can do without */
    GHashTable *results; /* a Check for each CheckType */
};

/* Reads the settings and the policy. `backends` must outlive the gate. */
Gate *gate_load(const BackendRules *const *backends, bool thorough, GError **error);
void gate_free(Gate *gate);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Gate, gate_free)

/* Runs the check unless it has run. */
const Check *gate_check(Gate *gate, const CheckType *type);
/* Its result as it stands, for a caller that has learnt better by starting a sandbox. */
Check *gate_result(Gate *gate, const CheckType *type);
/* Runs checks, of a list that ends with NULL, up to the first that fails. */
[[nodiscard]] bool gate_require(Gate *gate, const CheckType *const *types, Refusal *refusal);
/* Takes `remedy`, which may be NULL. The arguments may include the check's old detail. */
void check_set(Check *check, CheckStatus status, char *remedy, const char *format, ...) G_GNUC_PRINTF(4, 5);

/* Unset values are taken from the settings. `verdict` must be zeroed or hold an earlier one, and changes only
 * on success. */
[[nodiscard]] bool gate_decide(Gate *gate, BackendKind wanted, Accel accel, Verdict *verdict, GError **error);
/* Records a refusal of user namespaces in their check, and makes the error say the cause and remedy. */
void gate_explain_refusal(Gate *gate, GError **error);

/* What to tell the user about a fallback. NULL if there was none, or they were told since the host started.
 */
char *gate_fallback_notice(const Gate *gate, const Verdict *verdict);
void gate_remember_fallback_notice(void);

/* The path of bubblewrap, or NULL. */
const char *gate_bwrap(Gate *gate);

/* report.c */

/* Records how the start of a trial sandbox went. `error` is NULL if it worked. */
void gate_note_trial(Gate *gate, const GError *error);
/* Runs every check, and returns the doctor's report as a floating a{sv}. */
GVariant *gate_report(Gate *gate);
