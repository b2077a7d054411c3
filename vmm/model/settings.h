/* The user's settings, and the admin's policy, which nothing loosens. */
#pragma once

#include "model/spec.h"

#define POLICY_FILE "/etc/berth/policy.conf"
#define MAX_SPARES 8
#define PRESET_GROUP_PREFIX "preset "

typedef struct {
    BackendKind backend;
    Accel accel;
    guint64 vm_memory, boot_timeout_ms, approval_timeout_ms, spare_timeout_ms;
    guint vm_cpus, spares;
    char *bwrap, *qemu, *virtiofsd;
} Settings;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Settings, record_free)

/* The settings files that exist or not, weakest first. */
GPtrArray *settings_files(void);
Settings *settings_load(GError **error);

typedef struct {
    bool present;
    bool allow_vm, allow_namespace, allow_emulation, allow_vsock, allow_unsandboxed;
    guint64 max_memory;
    guint max_cpus;
    GPtrArray *forbidden_folders;
} Policy;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Policy, record_free)

/* A missing file allows everything. Any other fault is BERTH_ERROR_POLICY. */
Policy *policy_load(const char *path, GError **error);
[[nodiscard]] bool policy_check_folder(const Policy *policy, const char *source, GError **error);
[[nodiscard]] bool policy_check_limits(const Policy *policy, const Spec *spec, GError **error);
/* Always false. */
[[nodiscard]] bool policy_refuse(GError **error, const char *key, const char *what);

/* An empty key file where there is no file. */
GKeyFile *key_file_load(const char *path, GError **error);
/* The items between semicolons, trimmed. */
GPtrArray *split_list(const char *text);
