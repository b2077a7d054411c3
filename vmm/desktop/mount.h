/* One mount as the app describes it, and tables of them by their target inside the sandbox. */
#pragma once

#include "berth.h"
#include "json/message.h"

typedef struct {
    char *source;
    BerthMode mode;
    guint64 inode; /* tells a folder from one that has replaced it; 0 when the source cannot be reached */
} Mount;

Mount *mount_new(const char *source, BerthMode mode);
void mount_free(gpointer data);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Mount, mount_free)
/* `one` may be nullptr. */
[[nodiscard]] bool mount_has_same_source(const Mount *one, const Mount *other);

/* `subpath` is a host's path without its first slash. A writable mount's folder is made if it is missing. */
[[nodiscard]] Mount *mount_parse(const char *subpath, const char *mode, GError **error);
/* The same from an object with "mode", "hide" and the path in `path_key`. */
[[nodiscard]] Mount *mount_read(JsonObject *description, const char *path_key, GError **error);
/* Where the mount `name` goes in the session whose HOME is `home`. */
[[nodiscard]] char *mount_target(const char *home, const char *name, GError **error);

GHashTable *mount_table_new(void);
/* Outer ones first. */
GPtrArray *mount_table_targets(GHashTable *table);
/*
 * What a process that was given `wanted` must do without, in a session that has `mounted`. It adds targets to
 * `left_out` and `read_only`, and drops from `wanted` what lies inside a target that is left out.
 */
void mount_table_restrict(GHashTable *mounted, GHashTable *wanted, GPtrArray *left_out, GPtrArray *read_only);
