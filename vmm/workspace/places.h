/* Where berth's own files and the host's tools are. */
#pragma once

#include "base/base.h"

/* These strings live as long as the process. */
const char *state_folder(void);
const char *cache_folder(void);
const char *settings_folder(void);

/* One of berth's own programs, such as "berth-keeper". */
char *helper_path(const char *name);

/*
 * Looks in `extra` (full paths; may be NULL), then the system's folders, and on PATH last: a folder on PATH
 * can lie in a project that an earlier command wrote to. Appends each place to `tried` unless that is NULL.
 */
char *find_tool(const char *name, const char *const *extra, GString *tried);

/* The top folders that hold the host's programs and libraries, where they exist. NULL-terminated. */
extern const char *const system_folders[];
gboolean is_system_path(const char *path);

/* Runs a program to its end, within a few seconds. Its output, or NULL when it cannot be run. */
char *tool_output(const char *const *argv, gboolean with_stderr);

/* Removes a tree whatever its permissions, following no link. A missing one is no error. */
gboolean remove_tree(int dir, const char *name, GError **error);

/* What a tree takes on its disk. No link is followed. */
guint64 tree_size(const char *path);

/* The bundle of CA certificates that the caller's own programs use, or NULL. */
const char *host_trust_store(void);
/* Differs after each start of the host. */
char *host_boot_id(void);
guint64 host_memory(void);
