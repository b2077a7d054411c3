/*
 * The syntax of berth.conf and policy.conf: groups, `key = value` lines, and values with ';' between items.
 *
 * These files say what to hide and what to forbid, so a line that is read another way than it was meant
 * leaves something open. Whatever has two readings is therefore an error that names the file and the line.
 * GKeyFile knows no line numbers and keeps only the last of two equal keys, which is why it is not used.
 */
#pragma once

#include "wire/record.h"

typedef struct {
    char *group;
    char *key; /* NULL for the line that opens the group */
    char *value;
    char *origin; /* "line N of FILE: [GROUP] KEY", to put before an error */
    guint line;
} ConfigEntry;

/* One item of a value. */
typedef struct {
    char *text;                /* without its quotes, and with "~" for a leading $HOME */
    guint quote;               /* the character that quoted it, or 0 */
    bool only_value_is_quoted; /* of KEY=VALUE */
    char *key, *origin;
} ConfigItem;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(ConfigItem, record_free)

/* The ConfigEntry of each line, in order. `text` has LF line ends, and `path` is only for errors. */
GPtrArray *config_parse(const char *text, const char *path, GError **error);

/* The ConfigItems of an entry: exactly one, unless it `is_list`. The caller adds the origin to an error. */
GPtrArray *config_items(const ConfigEntry *entry, bool is_list, GError **error);

/* `path` may start with "~". */
typedef bool (*PathExists)(const char *path, gconstpointer data);

/*
 * For a path that need not exist. One that does not must not look like a pattern, a variable, a list in
 * another syntax, or an existing path with something after it. `exists` is NULL for a path inside the
 * sandbox.
 */
[[nodiscard]] bool config_check_path(const ConfigItem *item, PathExists exists, gconstpointer data,
                                     GError **error);

/* For KEY or KEY=VALUE. The error never has the value, which may be a secret. */
[[nodiscard]] bool config_check_variable(const ConfigItem *item, GError **error);
