#include "keeper/audit-log.h"

#include "util/places.h"

struct AuditLog {
    const Store *store;
    const Verdict *verdict;
    char *path;
};

AuditLog *audit_log_new(const Store *store, bool is_temporary, const Verdict *verdict)
{
    AuditLog *log = g_new(AuditLog, 1);
    *log = (AuditLog){.store = store, .verdict = verdict};
    if (store && !is_temporary)
        log->path = store_file(store, STORE_AUDIT_LOG);
    else
        log->path = path_join(state_folder(), AUDIT_RUNS_FILE);
    return log;
}

void audit_log_free(AuditLog *log)
{
    g_free(log->path);
    g_free(log);
}

GString *audit_log_begin(const AuditLog *log, const char *event)
{
    GString *line = audit_begin(event);
    if (log->store)
        audit_text(line, "workspace", log->store->name);
    else
        audit_number(line, "run", getpid());
    if (log->verdict->backend)
        audit_text(line, "backend", backend_names[log->verdict->backend]);
    return line;
}

void audit_log_write(const AuditLog *log, GString *line, Client *client)
{
    g_autoptr(GError) error = nullptr;
    /* Writing would make a folder again that the user has removed. */
    if (log->store && !store_check_in_place(log->store, &error))
        g_string_free(line, true);
    else if (audit_write(line, log->path, &error))
        return;
    g_debug("a line of the audit log is lost: %s", error->message);
    client_notify(client, BERTH_NOTICE_WARNING, "%s", error->message);
}

void audit_log_event(const AuditLog *log, const char *event, const char *key, const char *value,
                     Client *client)
{
    GString *line = audit_log_begin(log, event);
    audit_text(line, key, value);
    audit_log_write(log, line, client);
}

void audit_log_share(const AuditLog *log, const char *event, const Share *share, Client *client)
{
    GString *line = audit_log_begin(log, event);
    audit_text(line, "source", share->source);
    audit_text(line, "target", share->target);
    audit_text(line, "mode", share_mode_names[share->mode]);
    audit_log_write(log, line, client);
}
