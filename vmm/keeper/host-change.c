#include "keeper/host-change.h"

#include "net/allowlist.h"

typedef struct {
    Definition *definition;
    Egress *egress;
    const AuditLog *audit;
    Client *client;
    BerthHostChange kind;
    GStrv rules;
    Callback done;
    Spec *next;
    bool is_enforced;
} HostChange;

static void plan(gpointer state, Callback next)
{
    HostChange *change = state;
    g_autoptr(GError) error = nullptr;
    if (!client_is_connected(change->client)) {
        callback_fail(next, BERTH_ERROR_FAILED, "the caller has gone");
        return;
    }
    change->next = record_copy(definition_spec(change->definition));
    if (change->kind == BERTH_HOSTS_REPLACE)
        g_ptr_array_set_size(change->next->hosts, 0);
    for (char **rule = change->rules; *rule; rule++)
        if (!host_rules_change(change->next->hosts, *rule, change->kind != BERTH_HOSTS_DENY, &error))
            break;
    callback_run(next, error);
}

static void enforce(gpointer state, Callback next)
{
    HostChange *change = state;
    change->is_enforced = change->egress != nullptr;
    if (change->is_enforced)
        egress_set_hosts(change->egress, change->next->hosts, change->client, next);
    else
        callback_run(next, nullptr);
}

static void save(gpointer state, Callback next)
{
    const HostChange *change = state;
    definition_save(change->definition, change->next, next);
}

static void write_audit(gpointer state, Callback next)
{
    const HostChange *change = state;
    const char *event = change->kind == BERTH_HOSTS_DENY ? "deny" : "allow";
    if (change->kind == BERTH_HOSTS_REPLACE)
        audit_log_event(change->audit, "deny", "host", "*", change->client);
    for (char **rule = change->rules; *rule; rule++)
        audit_log_event(change->audit, event, "host", *rule, change->client);
    callback_run(next, nullptr);
}

/* Only the agent's routes can fail to go back, and the host judges each connection whatever they are. */
static void undo(gpointer state, Callback next)
{
    const HostChange *change = state;
    if (change->is_enforced)
        egress_set_hosts(change->egress, definition_spec(change->definition)->hosts, nullptr, next);
    else
        callback_run(next, nullptr);
}

static void finish(const GError *error, gpointer data)
{
    g_autofree HostChange *change = data;
    g_clear_pointer(&change->next, record_free);
    g_strfreev(change->rules);
    client_unref(change->client);
    callback_run(change->done, error);
}

void host_change_start(Definition *definition, Egress *egress, const AuditLog *audit, Client *client,
                       BerthHostChange kind, const char *const *rules, Callback done)
{
    static const Step steps[] = {plan, enforce, save, write_audit, nullptr};
    HostChange *change = g_new(HostChange, 1);
    *change =
        (HostChange){definition, egress, audit, client_ref(client), kind, g_strdupv((char **)rules), done};
    definition_change(definition, steps, undo, change, (Callback){finish, change});
}
