/*
 * The format of the audit log: one JSON object per line. A log that has reached its limit is renamed, and
 * replaces the one before, so a workspace never keeps more than two files.
 */
#pragma once

#include "base/base.h"

constexpr off_t AUDIT_FILE_LIMIT = (off_t)4 * 1024 * 1024;
#define AUDIT_OLDER_SUFFIX ".1"
/* Under the state folder: the log of all throwaway workspaces. */
#define AUDIT_RUNS_FILE "runs.log"

/* Begins a line with the time and the event. */
GString *audit_begin(const char *event);
/* Long values are cut, and bytes that are not UTF-8 replaced. */
void audit_text(GString *line, const char *key, const char *value);
void audit_list(GString *line, const char *key, const GPtrArray *values);
void audit_number(GString *line, const char *key, gint64 value);
/* Appends the line to the log at `path`, and frees it. */
[[nodiscard]] bool audit_write(GString *line, const char *path, GError **error);
