/* Which backend a workspace gets, and why. The launcher and the doctor ask the same checks. */
#pragma once

#include "model/settings.h"

typedef enum {
    CHECK_POLICY,
    CHECK_CPU,
    CHECK_KVM,
    CHECK_VSOCK,
    CHECK_QEMU,
    CHECK_LIBVIRT,
    CHECK_VIRTIOFSD,
    CHECK_IMAGE,
    CHECK_USER_NAMESPACES,
    CHECK_BUBBLEWRAP,
    CHECK_SECCOMP,
    CHECK_CGROUPS,
    CHECK_BOOT,
    N_CHECKS
} CheckId;

typedef enum {
    STATUS_UNKNOWN,
    STATUS_PASS,
    STATUS_WARN,
    STATUS_FAIL,
    STATUS_SKIP,
} CheckStatus;

extern const char *const check_names[N_CHECKS], *const status_names[];

typedef struct {
    CheckStatus status;
    char *detail, *remedy;
    bool passing; /* a fault that may be gone in a moment, which is no reason for less isolation */
} Check;

typedef struct {
    Settings *settings;
    Policy *policy; /* NULL when it cannot be read */
    GError *policy_fault;
    bool thorough; /* also gathers versions and remedies, which a launch can do without */
    Check checks[N_CHECKS];

    /* What the checks have found. */
    char *bwrap, *qemu, *virtiofsd;
    bool rust_virtiofsd;
} Gate;

Gate *gate_new(bool thorough, GError **error);
void gate_free(Gate *gate);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Gate, gate_free)

/* checks.c */

/* Runs the check unless it has run. */
const Check *gate_check(Gate *gate, CheckId id);
/* Takes `remedy`, which may be NULL. */
void check_set(Check *check, CheckStatus status, char *remedy, const char *format, ...) G_GNUC_PRINTF(4, 5);

/* devices.c */

void check_cpu(Gate *gate, Check *check);
void check_kvm(Gate *gate, Check *check);
void check_vsock(Gate *gate, Check *check);

/* gate.c */

typedef struct {
    BackendKind backend;
    Accel accel; /* of a VM */
    bool vsock;
    bool fell_back;
    bool may_fall_back; /* should the boot show that KVM does not work after all */
    char *reason;
} Verdict;

/* Unset values are taken from the settings. */
[[nodiscard]] bool gate_decide(Gate *gate, BackendKind wanted, Accel accel, Verdict *verdict, GError **error);
/* Sets the check of user namespaces from a refusal of them, and makes the error say the cause and remedy. */
void gate_explain_refusal(Gate *gate, GError **error);

/* memory.c: what is remembered between launches. */

[[nodiscard]] bool kvm_has_booted(void);
void remember_kvm_booted(void);
/* Holds until the host restarts or a tool changes. */
void remember_kvm_failure(Gate *gate, const char *cause);
char *recall_kvm_failure(Gate *gate);
/* Since the host last started. */
[[nodiscard]] bool fallback_was_announced(void);
void remember_fallback_announced(void);
