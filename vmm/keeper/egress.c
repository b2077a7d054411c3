#include "keeper/egress.h"

#include "base/socket-end.h"
#include "keeper/child.h"
#include "net/allowlist.h"
#include "net/listening.h"
#include "net/this-machine.h"
#include "util/places.h"
#include "view/layout.h"

#include <arpa/nameser.h>

static constexpr gsize MAX_AGENT_REQUEST_SIZE = 512;

struct Egress {
    Agent *agent;
    const AuditLog *audit;
    RefusalFunc refused;
    gpointer refused_data;

    Allowlist *allowlist;
    GHashTable *rules; /* each scope's as text, for a proxy that starts later */

    Child *proxy;
    GHashTable *unanswered; /* the ids of requests to the proxy */
    guint last_id;
    GHashTable *dials; /* each Dial that the agent has yet to answer */

    /* While egress_set_hosts() is under way. */
    guint awaited_id;
    Client *to_warn;
    Callback on_hosts_set;
};

/* A connection into the sandbox, which the proxy has asked for. */
typedef struct {
    Egress *egress;
    guint32 id;
    bool is_awaited; /* false once that proxy has ended */
} Dial;

static void record_verdict(const Egress *egress, guint scope, const char *host, guint port,
                           const char *wanted_rule)
{
    bool is_refused = *wanted_rule != '\0';
    GString *line = audit_log_begin(egress->audit, "network");
    audit_text(line, "host", host);
    if (port)
        audit_number(line, "port", port);
    if (scope)
        audit_number(line, "id", scope);
    audit_text(line, "verdict", is_refused ? "refused" : "allowed");
    audit_log_write(egress->audit, line, nullptr);
    if (is_refused && egress->refused) {
        g_autofree char *text = refusal_text(host, port, wanted_rule);
        egress->refused(scope, text, egress->refused_data);
    }
}

/* Without nftables the proxy still works, and nothing is reached that should not be. */
static void on_routes_set(const GError *error, gpointer data)
{
    Egress *egress = data;
    g_autoptr(Client) to_warn = g_steal_pointer(&egress->to_warn);
    bool lacks_nftables = g_error_matches(error, BERTH_ERROR, BERTH_ERROR_UNAVAILABLE);
    if (lacks_nftables)
        client_notify(to_warn, BERTH_NOTICE_WARNING, "%s", error->message);
    callback_run(callback_take(&egress->on_hosts_set), lacks_nftables ? nullptr : error);
}

static void send_routes_once_proxy_has_answered(Egress *egress)
{
    if (!egress->awaited_id ||
        g_hash_table_contains(egress->unanswered, GUINT_TO_POINTER(egress->awaited_id)))
        return;
    egress->awaited_id = 0;
    g_autoptr(Routes) routes = allowlist_routes(egress->allowlist, 0);
    agent_call(egress->agent, MSG_ROUTES, record_pack(routes), (Callback){on_routes_set, egress});
}

static bool on_dialled(Message *message, gpointer data)
{
    Dial *dial = data;
    Egress *egress = dial->egress;
    guint n_fds = dial->is_awaited && message->n_fds == 1 && socket_is_connection(message->fds[0]);
    int fd = n_fds ? g_steal_fd(&message->fds[0]) : -1;
    if (dial->is_awaited)
        link_send_fds(child_link(egress->proxy), MSG_DIALLED, dial->id, nullptr, &fd, n_fds);
    g_hash_table_remove(egress->dials, dial);
    return true;
}

static void dial_for_proxy(Egress *egress, const Message *message)
{
    Dial *dial = g_new(Dial, 1);
    *dial = (Dial){egress, message->id, true};
    g_hash_table_add(egress->dials, dial);
    agent_request(egress->agent, MSG_DIAL, message->body, nullptr, 0, on_dialled, dial);
}

static void stop_awaiting(gpointer dial, gpointer value, gpointer unused)
{
    ((Dial *)dial)->is_awaited = false;
}

static void on_proxy_message(Link *link, Message *message, gpointer data)
{
    Egress *egress = data;
    if (message->type == MSG_DIAL) {
        dial_for_proxy(egress, message);
        return;
    }
    if (message->type == MSG_RECORDS_FOUND) {
        agent_send(egress->agent, MSG_RECORDS_FOUND, message->id, message->body);
        return;
    }
    if (message->type != MSG_VERDICT) {
        g_hash_table_remove(egress->unanswered, GUINT_TO_POINTER(message->id));
        send_routes_once_proxy_has_answered(egress);
        return;
    }
    guint scope;
    guint16 port;
    const char *host, *wanted_rule;
    g_variant_get(message->body, "(u^&ayq^&ay)", &scope, &host, &port, &wanted_rule);
    record_verdict(egress, scope, host, port, wanted_rule);
}

/* Its connections end with it, so all that it was asked for has come true. */
void egress_close(Egress *egress)
{
    g_clear_pointer(&egress->proxy, child_free);
    g_hash_table_foreach(egress->dials, stop_awaiting, nullptr);
    g_hash_table_remove_all(egress->unanswered);
    send_routes_once_proxy_has_answered(egress);
}

/* The next connection starts another. */
static void on_proxy_closed(Link *link, const GError *reason, gpointer egress)
{
    g_debug("the proxy has ended: %s", reason->message);
    egress_close(egress);
}

/* Returns the request's id. Without a proxy it counts as answered. */
static guint ask_proxy(Egress *egress, MessageType type, GVariant *body)
{
    g_autoptr(GVariant) owned = g_variant_ref_sink(body);
    guint id = ++egress->last_id;
    if (egress->proxy) {
        g_hash_table_add(egress->unanswered, GUINT_TO_POINTER(id));
        link_send(child_link(egress->proxy), type, id, owned);
    }
    return id;
}

static guint send_rules(Egress *egress, guint scope, const char *const *rules)
{
    return ask_proxy(egress, MSG_HOST_RULES, g_variant_new("(u^aay)", scope, rules));
}

static void resend_rules(gpointer scope, gpointer rules, gpointer egress)
{
    send_rules(egress, GPOINTER_TO_UINT(scope), rules);
}

static guint set_rules(Egress *egress, guint scope, const char *const *rules)
{
    allowlist_set(egress->allowlist, scope, rules);
    if (*rules)
        g_hash_table_insert(egress->rules, GUINT_TO_POINTER(scope), g_strdupv((char **)rules));
    else
        g_hash_table_remove(egress->rules, GUINT_TO_POINTER(scope));
    return send_rules(egress, scope, rules);
}

static bool start_proxy(Egress *egress, GError **error)
{
    static const LinkHandlers handlers = {on_proxy_message, on_proxy_closed};
    egress->proxy = child_start("berth-proxy", nullptr, &handlers, egress, error);
    if (!egress->proxy)
        return false;
    g_hash_table_foreach(egress->rules, resend_rules, egress);
    return true;
}

static void pass_to_proxy(Egress *egress, Message *message)
{
    g_autoptr(GError) error = nullptr;
    if (egress->proxy || start_proxy(egress, &error)) {
        link_forward(child_link(egress->proxy), message->id, message);
        return;
    }
    /* The connection is closed with the message, and a command that then fails is told why. */
    guint scope;
    g_variant_get_child(message->body, 0, "u", &scope);
    g_autofree char *text = g_strdup_printf("no connection can be made: %s; reinstall berth", error->message);
    if (egress->refused)
        egress->refused(scope, text, egress->refused_data);
}

static void answer_lookup(Egress *egress, const Message *message)
{
    guint scope;
    const char *name;
    g_variant_get(message->body, "(u^&ay)", &scope, &name);
    g_autofree char *host = host_canonical(name);
    if (host && host_means_this_machine(host) && !allowlist_names_host(egress->allowlist, scope, host, 0)) {
        agent_send(egress->agent, MSG_LOCAL_NAME, message->id, nullptr);
        return;
    }
    bool is_allowed = host && allowlist_has_host(egress->allowlist, scope, host, 0);
    if (host && !is_allowed)
        record_verdict(egress, scope, host, 0, host);
    agent_send(egress->agent, is_allowed ? MSG_DONE : MSG_ERROR, message->id, nullptr);
}

/* The name that a query is judged by: "_mongodb._tcp.example.com" asks about a service of example.com. */
static char *subject_of_query(const char *name, guint type)
{
    if (type != ns_t_srv && type != ns_t_txt && type != ns_t_mx)
        return nullptr;
    if (type == ns_t_srv &&
        g_regex_match_simple("^_[a-z0-9-]{1,15}[.]_(tcp|udp)[.]", name, G_REGEX_CASELESS | G_REGEX_RAW, 0))
        name = strchr(strchr(name, '.') + 1, '.') + 1;
    return host_canonical(name);
}

static void answer_records(Egress *egress, Message *message)
{
    guint scope;
    const char *name;
    guint16 type;
    g_variant_get(message->body, "(u^&ayq)", &scope, &name, &type);
    g_autofree char *host = subject_of_query(name, type);
    if (host && allowlist_has_host(egress->allowlist, scope, host, 0)) {
        pass_to_proxy(egress, message);
        return;
    }
    if (host)
        record_verdict(egress, scope, host, 0, host);
    agent_send(egress->agent, MSG_ERROR, message->id, nullptr);
}

/* What is not allowed is left to the proxy, which refuses it and says why. */
static void answer_probe(Egress *egress, const Message *message)
{
    guint scope;
    const char *name;
    guint16 port;
    g_variant_get(message->body, "(u^&ayq)", &scope, &name, &port);
    g_autofree char *host = host_canonical(name);
    bool may_look = host && port && host_means_this_machine(host) &&
                    allowlist_names_host(egress->allowlist, scope, host, port);
    bool is_open = !may_look || host_port_is_open(host, port);
    agent_send(egress->agent, MSG_PROBED, message->id, g_variant_new_boolean(is_open));
}

static void serve_agent(Message *message, gpointer egress)
{
    /* What an honest agent never sends would pile up in front of the proxy. */
    if (message->size > MAX_AGENT_REQUEST_SIZE || message->n_fds != (message->type == MSG_CONNECT))
        return;
    /* The proxy can make no Unix socket, and must not be given one that it could connect. */
    if (message->type == MSG_CONNECT && !socket_is_connection(message->fds[0]))
        return;
    if (message->type == MSG_LOOK_UP)
        answer_lookup(egress, message);
    else if (message->type == MSG_RECORDS)
        answer_records(egress, message);
    else if (message->type == MSG_PROBE)
        answer_probe(egress, message);
    else
        pass_to_proxy(egress, message);
}

Egress *egress_new(Agent *agent, const AuditLog *audit)
{
    Egress *egress = g_new(Egress, 1);
    *egress = (Egress){
        .agent = agent,
        .audit = audit,
        .allowlist = allowlist_new(),
        .rules = g_hash_table_new_full(nullptr, nullptr, nullptr, (GDestroyNotify)g_strfreev),
        .unanswered = g_hash_table_new(nullptr, nullptr),
        .dials = g_hash_table_new_full(nullptr, nullptr, g_free, nullptr),
    };
    agent_set_server(agent, serve_agent, egress);
    return egress;
}

void egress_free(Egress *egress)
{
    egress_close(egress);
    allowlist_free(egress->allowlist);
    g_hash_table_unref(egress->rules);
    g_hash_table_unref(egress->unanswered);
    g_hash_table_unref(egress->dials);
    g_free(egress);
}

void egress_on_refusal(Egress *egress, RefusalFunc refused, gpointer data)
{
    egress->refused = refused;
    egress->refused_data = data;
}

void egress_set_hosts(Egress *egress, const GPtrArray *rules, Client *to_warn, Callback done)
{
    egress->to_warn = client_ref(to_warn);
    egress->on_hosts_set = done;
    egress->awaited_id = set_rules(egress, 0, (const char *const *)strings_get(rules));
    send_routes_once_proxy_has_answered(egress);
}

static void add_both_cases(GPtrArray *variables, const char *name, const char *value)
{
    g_autofree char *upper = g_ascii_strup(name, -1);
    g_ptr_array_add(variables, g_strconcat(name, "=", value, nullptr));
    g_ptr_array_add(variables, g_strconcat(upper, "=", value, nullptr));
}

static void add_proxy_variables(GPtrArray *variables)
{
    g_autofree char *http = g_strdup_printf("http://127.0.0.1:%d", SANDBOX_PROXY_PORT);
    add_both_cases(variables, "http_proxy", http);
    add_both_cases(variables, "https_proxy", http);
    /* Not SOCKS, the mere mention of which stops some Python libraries that lack an optional package. */
    add_both_cases(variables, "all_proxy", http);
    add_both_cases(variables, "no_proxy", "localhost,127.0.0.1,::1");
    g_ptr_array_add(variables, g_strdup_printf("SOCKS_PROXY=socks5h://127.0.0.1:%d", SANDBOX_PROXY_PORT));
}

void egress_admit(Egress *egress, Command *command, GPtrArray *variables)
{
    FOR_EACH (const char, rule, command->allow_hosts)
        audit_log_event(egress->audit, "grant", "host", rule, nullptr);
    if (command->flags & COMMAND_OWN_HOSTS)
        g_ptr_array_insert(command->allow_hosts, 0, g_strdup("!*"));
    if (command->scope) {
        set_rules(egress, command->scope, (const char *const *)strings_get(command->allow_hosts));
        g_ptr_array_set_size(command->scope_routes, 0);
        g_ptr_array_add(command->scope_routes, allowlist_routes(egress->allowlist, command->scope));
    }
    add_proxy_variables(variables);
    /* For programs that bring their own roots. Node reads the file at every start, so only when it is of use.
     */
    bool has_hosts =
        g_hash_table_contains(egress->rules, GUINT_TO_POINTER(0)) || command->allow_hosts->len > 0;
    if (has_hosts && host_trust_store())
        strings_add(variables, "SSL_CERT_FILE=" SANDBOX_TRUST_STORE, "CURL_CA_BUNDLE=" SANDBOX_TRUST_STORE,
                    "GIT_SSL_CAINFO=" SANDBOX_TRUST_STORE, "REQUESTS_CA_BUNDLE=" SANDBOX_TRUST_STORE,
                    "NODE_EXTRA_CA_CERTS=" SANDBOX_TRUST_STORE, nullptr);
}

void egress_end_scope(Egress *egress, guint scope)
{
    set_rules(egress, scope, (const char *[]){nullptr});
}

guint egress_drain(Egress *egress, guint scope, bool ended)
{
    return ask_proxy(egress, MSG_DRAIN, g_variant_new("(ub)", scope, (gboolean)ended));
}

bool egress_is_drained(const Egress *egress, guint ticket)
{
    return !g_hash_table_contains(egress->unanswered, GUINT_TO_POINTER(ticket));
}
