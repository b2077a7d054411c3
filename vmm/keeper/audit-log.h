/*
 * Writes one workspace's lines to the audit log. It chooses the file, and begins each line with the workspace
 * and its backend. The caller adds the event's own fields with the functions of state/audit.h.
 */
#pragma once

#include "gate/gate.h"
#include "keeper/clients.h"
#include "state/audit.h"

typedef struct AuditLog AuditLog;

/*
 * `store` is NULL for a throwaway workspace. The lines of that, and of one that `is_temporary`, go to the log
 * that all runs share. `store` and `verdict` must outlive the log.
 */
AuditLog *audit_log_new(const Store *store, bool is_temporary, const Verdict *verdict);
void audit_log_free(AuditLog *log);

GString *audit_log_begin(const AuditLog *log, const char *event);
/* Frees `line`. A failure is only a warning to `client`: on a full disk, a command may be what frees it. */
void audit_log_write(const AuditLog *log, GString *line, Client *client);

/* Whole lines: an event with one field, and an event about a share. */
void audit_log_event(const AuditLog *log, const char *event, const char *key, const char *value,
                     Client *client);
void audit_log_share(const AuditLog *log, const char *event, const Share *share, Client *client);
