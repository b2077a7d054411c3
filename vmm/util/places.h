/*
 * Where things are on the host: berth's folders after the XDG specification, its helper programs, and the
 * system's own folders, which every sandbox gets read-only.
 */
#pragma once

#include "base/base.h"

/* These strings live as long as the process. */
const char *state_folder(void);
const char *cache_folder(void);
const char *settings_folder(void);
/* Those three, which no command may see, resolved as far as they exist. */
GPtrArray *own_folders(void);

/* One of berth's own programs, such as "berth-keeper". */
char *helper_path(const char *name);

/* The top folders that hold the host's programs and libraries, where they exist. NULL-terminated. */
extern const char *const system_folders[];
/* The folders that are on everyone's PATH, in their usual order. NULL-terminated. */
extern const char *const system_bin_folders[];
[[nodiscard]] bool is_system_path(const char *path);

/* The bundle of CA certificates that the caller's own programs use, or NULL. */
const char *host_trust_store(void);
