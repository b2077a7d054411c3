/* The keeper's side of the way out: it holds the rules, answers lookups, and passes connections to
 * berth-proxy. */
#include "keeper/keeper.h"

#include "base/socket-end.h"
#include "net/allowlist.h"
#include "state/audit.h"
#include "util/places.h"

#include <signal.h>

#define PROXY_PLACE "127.0.0.1:" G_STRINGIFY(SANDBOX_PROXY_PORT)
#define MAX_AGENT_REQUEST_SIZE 512

struct Egress {
    Keeper *keeper;
    Allowlist *allowlist;
    GHashTable *written; /* each scope's rules, for a proxy that starts later */
    Child *proxy;
    guint unanswered;     /* rules, which have the id 0 */
    GHashTable *settling; /* the ids of its other open requests */
    guint last_id;
};

static void record_verdict(Egress *egress, guint scope, const char *host, guint port, const char *wanted_rule)
{
    GString *line = keeper_audit(egress->keeper, "network");
    audit_text(line, "host", host);
    if (port)
        audit_number(line, "port", port);
    if (scope)
        audit_number(line, "id", scope);
    audit_text(line, "verdict", *wanted_rule ? "refused" : "allowed");
    keeper_write_audit(egress->keeper, line, nullptr);
    g_autofree char *text = *wanted_rule ? refusal_text(host, port, wanted_rule) : nullptr;
    if (text)
        commands_note_refusal(egress->keeper, scope, text);
}

static void on_proxy_message(Link *link, Message *message, gpointer data)
{
    Egress *egress = data;
    if (message->type != MSG_VERDICT) {
        egress->unanswered -= message->id == 0;
        g_hash_table_remove(egress->settling, GUINT_TO_POINTER(message->id));
        return;
    }
    guint scope;
    guint16 port;
    const char *host, *wanted_rule;
    g_variant_get(message->body, "(u^&ayq^&ay)", &scope, &host, &port, &wanted_rule);
    record_verdict(egress, scope, host, port, wanted_rule);
}

/* Its connections end with it, and the next one starts another. */
static void end_proxy(Link *link, const GError *reason, gpointer data)
{
    Egress *egress = data;
    kill(egress->proxy->pid, SIGKILL);
    g_clear_pointer(&egress->proxy, child_free);
    egress->unanswered = 0;
    g_hash_table_remove_all(egress->settling);
}

static void send_rules(gpointer scope, gpointer rules, gpointer data)
{
    Egress *egress = data;
    egress->unanswered++;
    link_send(egress->proxy->link, MSG_HOST_RULES, 0,
              g_variant_new("(u^aay)", GPOINTER_TO_UINT(scope), rules));
}

static bool start_proxy(Egress *egress)
{
    static const LinkHandlers handlers = {on_proxy_message, end_proxy};
    egress->proxy = child_start("berth-proxy", nullptr, &handlers, egress, nullptr);
    if (egress->proxy)
        g_hash_table_foreach(egress->written, send_rules, egress);
    return egress->proxy != nullptr;
}

static void set_rules(Egress *egress, guint scope, const char *const *rules)
{
    allowlist_set(egress->allowlist, scope, rules);
    if (*rules)
        g_hash_table_insert(egress->written, GUINT_TO_POINTER(scope), g_strdupv((char **)rules));
    else
        g_hash_table_remove(egress->written, GUINT_TO_POINTER(scope));
    if (egress->proxy)
        send_rules(GUINT_TO_POINTER(scope), (gpointer)rules, egress);
}

static void answer_lookup(Egress *egress, const Message *message)
{
    guint scope;
    const char *name;
    g_variant_get(message->body, "(u^&ay)", &scope, &name);
    g_autofree char *host = host_canonical(name);
    bool allowed = host && allowlist_has_host(egress->allowlist, scope, host, 0);
    if (host && !allowed)
        record_verdict(egress, scope, host, 0, host);
    sandbox_send(egress->keeper->sandbox, allowed ? MSG_DONE : MSG_ERROR, message->id, nullptr);
}

static void serve_agent(Message *message, gpointer data)
{
    Egress *egress = data;
    /* What an honest agent never sends would pile up in front of the proxy. */
    if (message->size > MAX_AGENT_REQUEST_SIZE || message->n_fds != (message->type == MSG_CONNECT))
        return;
    /* The proxy can make no Unix socket, and must not be given one that it could connect. */
    if (message->type == MSG_CONNECT && !socket_is_connection(message->fds[0]))
        return;
    if (message->type == MSG_LOOK_UP)
        answer_lookup(egress, message);
    else if (egress->proxy || start_proxy(egress))
        link_forward(egress->proxy->link, 0, message);
}

/* Without nftables the proxy still works, and nothing is reached that should not be. */
static bool send_routes(Egress *egress, Client *to_warn, GError **error)
{
    g_autoptr(GError) failure = nullptr;
    g_autoptr(Routes) routes = allowlist_routes(egress->allowlist, 0);
    if (sandbox_call(egress->keeper->sandbox, MSG_ROUTES, record_pack(routes), &failure))
        return true;
    if (failure->code == BERTH_ERROR_UNAVAILABLE) {
        client_notify(to_warn, BERTH_NOTICE_WARNING, "%s", failure->message);
        return true;
    }
    g_propagate_error(error, g_steal_pointer(&failure));
    return false;
}

Egress *egress_new(Keeper *keeper, GError **error)
{
    Egress *egress = g_new(Egress, 1);
    *egress =
        (Egress){keeper, allowlist_new(),
                 .written = g_hash_table_new_full(nullptr, nullptr, nullptr, (GDestroyNotify)g_strfreev),
                 .settling = g_hash_table_new(nullptr, nullptr)};
    sandbox_on_request(keeper->sandbox, serve_agent, egress);
    set_rules(egress, 0, (const char *const *)strings_get(keeper->definition->hosts));
    if (keeper->definition->hosts->len > 0 && !send_routes(egress, keeper->owner, error))
        g_clear_pointer(&egress, egress_free);
    return egress;
}

void egress_free(Egress *egress)
{
    sandbox_on_request(egress->keeper->sandbox, nullptr, nullptr);
    if (egress->proxy)
        end_proxy(nullptr, nullptr, egress);
    allowlist_free(egress->allowlist);
    g_hash_table_unref(egress->written);
    g_hash_table_unref(egress->settling);
    g_free(egress);
}

static bool enforce(Client *client, const Spec *definition, GError **error)
{
    Keeper *keeper = client->keeper;
    if (!keeper->egress)
        return true;
    set_rules(keeper->egress, 0, (const char *const *)strings_get(definition->hosts));
    while (keeper->egress->unanswered > 0 && !keeper->stopping)
        g_main_context_iteration(nullptr, true);
    return send_routes(keeper->egress, client, error);
}

static void audit_host(Keeper *keeper, const char *event, const char *rule)
{
    GString *line = keeper_audit(keeper, event);
    audit_text(line, "host", rule);
    keeper_write_audit(keeper, line, nullptr);
}

bool egress_change(Client *client, BerthHostChange change, const char *const *rules, GError **error)
{
    Keeper *keeper = client->keeper;
    g_autoptr(Spec) next = record_copy(keeper->definition);
    if (change == BERTH_HOSTS_REPLACE)
        g_ptr_array_set_size(next->hosts, 0);
    for (const char *const *rule = rules; *rule; rule++)
        if (!host_rules_change(next->hosts, *rule, change != BERTH_HOSTS_DENY, error))
            return false;
    if (!enforce(client, next, error) || !store_write_spec(keeper->store, next, error)) {
        enforce(client, keeper->definition, nullptr);
        return false;
    }
    record_free(keeper->definition);
    keeper->definition = g_steal_pointer(&next);
    if (change == BERTH_HOSTS_REPLACE)
        audit_host(keeper, "deny", "*");
    for (; *rules; rules++)
        audit_host(keeper, change == BERTH_HOSTS_DENY ? "deny" : "allow", *rules);
    return true;
}

static void add_both_cases(GPtrArray *variables, const char *name, const char *value)
{
    g_autofree char *upper = g_ascii_strup(name, -1);
    g_ptr_array_add(variables, g_strconcat(name, "=", value, nullptr));
    g_ptr_array_add(variables, g_strconcat(upper, "=", value, nullptr));
}

void egress_admit(Egress *egress, Command *command, GPtrArray *variables)
{
    FOR_EACH (const char, rule, command->allow_hosts)
        audit_host(egress->keeper, "grant", rule);
    if (command->flags & COMMAND_OWN_HOSTS)
        g_ptr_array_insert(command->allow_hosts, 0, g_strdup("!*"));
    if (command->scope) {
        set_rules(egress, command->scope, (const char *const *)strings_get(command->allow_hosts));
        g_ptr_array_set_size(command->scope_routes, 0);
        g_ptr_array_add(command->scope_routes, allowlist_routes(egress->allowlist, command->scope));
    }

    add_both_cases(variables, "http_proxy", "http://" PROXY_PLACE);
    add_both_cases(variables, "https_proxy", "http://" PROXY_PLACE);
    /* Not SOCKS, the mere mention of which stops some Python libraries that lack an optional package. */
    add_both_cases(variables, "all_proxy", "http://" PROXY_PLACE);
    add_both_cases(variables, "no_proxy", "localhost,127.0.0.1,::1");
    strings_add(variables, "SOCKS_PROXY=socks5h://" PROXY_PLACE, nullptr);
    /* For programs that bring their own roots. Node reads the file at every start, so only when it is of use.
     */
    if ((egress->keeper->definition->hosts->len > 0 || command->allow_hosts->len > 0) && host_trust_store())
        strings_add(variables, "SSL_CERT_FILE=" SANDBOX_TRUST_STORE, "CURL_CA_BUNDLE=" SANDBOX_TRUST_STORE,
                    "GIT_SSL_CAINFO=" SANDBOX_TRUST_STORE, "REQUESTS_CA_BUNDLE=" SANDBOX_TRUST_STORE,
                    "NODE_EXTRA_CA_CERTS=" SANDBOX_TRUST_STORE, nullptr);
}

void egress_end_scope(Egress *egress, guint scope)
{
    set_rules(egress, scope, (const char *[]){nullptr});
}

guint egress_settle(Egress *egress, guint scope, bool ended)
{
    if (!egress->proxy)
        return 0;
    g_hash_table_add(egress->settling, GUINT_TO_POINTER(++egress->last_id));
    link_send(egress->proxy->link, MSG_DRAIN, egress->last_id, g_variant_new("(ub)", scope, ended));
    return egress->last_id;
}

bool egress_has_settled(const Egress *egress, guint ticket)
{
    return !g_hash_table_contains(egress->settling, GUINT_TO_POINTER(ticket));
}
