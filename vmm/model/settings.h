/*
 * The user's settings (berth.conf) and the admin's policy (policy.conf), which nothing loosens: their keys,
 * their defaults, and the checks of a workspace against the policy. state/config-files.h reads the files.
 */
#pragma once

#include "model/config.h"
#include "model/spec.h"

#define POLICY_FILE "/etc/berth/policy.conf"
constexpr int MAX_SPARES = 8;

typedef struct {
    BackendKind backend;
    Accel accel;
    guint64 vm_memory, boot_timeout_ms, approval_timeout_ms, spare_timeout_ms;
    guint vm_cpus, spares;
    char *bwrap, *qemu, *virtiofsd;
} Settings;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Settings, record_free)

/* With the defaults. */
Settings *settings_new(void);
/* Applies the ConfigEntries of one file, over those of weaker files. */
[[nodiscard]] bool settings_apply(Settings *settings, const GPtrArray *entries, GError **error);
/* The NAME of an entry in a group [preset NAME], or NULL. */
const char *preset_name_of(const ConfigEntry *entry);

typedef struct {
    bool present;
    bool allow_vm, allow_namespace, allow_emulation, allow_vsock, allow_unsandboxed;
    guint64 max_memory;
    guint max_cpus;
    GPtrArray *forbidden_folders;
} Policy;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Policy, record_free)

/* Like realpath(): NULL for a path that does not exist. */
typedef char *(*PathResolver)(const char *path);

/* One that allows everything. */
Policy *policy_new(void);
[[nodiscard]] bool policy_apply(Policy *policy, const GPtrArray *entries, PathResolver resolve,
                                GError **error);
[[nodiscard]] bool policy_check_folder(const Policy *policy, const char *source, GError **error);
[[nodiscard]] bool policy_check_limits(const Policy *policy, const Spec *spec, GError **error);
/* Always false. */
[[nodiscard]] bool policy_refuse(GError **error, const char *key, const char *what);
