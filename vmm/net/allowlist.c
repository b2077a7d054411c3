#include "net/allowlist.h"

#include "util/values.h"

typedef struct {
    char *host;
    guint port; /* 0 for any */
    bool deny, may_be_private;
} HostRule;

struct Allowlist {
    GHashTable *by_scope; /* GArray of HostRule */
};

static void rule_clear(gpointer rule)
{
    g_free(((HostRule *)rule)->host);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(HostRule, rule_clear)

static bool is_wildcard(const char *host)
{
    return *host == '*';
}

/* A name that only a local network resolves, such as "staging". */
static bool is_dotless_name(const char *host)
{
    return !strchr(host, '.') && !is_wildcard(host) && !host_is_address(host) && !host_is_localhost(host);
}

static char *canonical_pattern(const char *text)
{
    if (!is_wildcard(text))
        return host_canonical(text);
    if (g_str_equal(text, "*"))
        return g_strdup(text);
    if (!g_str_has_prefix(text, "*."))
        return nullptr;
    g_autofree char *domain = host_canonical(text + strlen("*."));
    if (!domain || host_is_address(domain))
        return nullptr;
    return g_strconcat("*.", domain, nullptr);
}

/* A rule covers a whole host, so a URL that goes on to a path would allow more than it seems to. */
static bool parse_url(const char *text, HostRule *rule, GError **error)
{
    g_autoptr(GUri) url = g_uri_parse(text, G_URI_FLAGS_SCHEME_NORMALIZE, nullptr);
    if (url && g_uri_get_host(url))
        rule->host = canonical_pattern(g_uri_get_host(url));
    if (!rule->host)
        return fail(error, BERTH_ERROR_INVALID, "that URL names no host; write HOST[:PORT]");
    rule->port = (guint)MAX(g_uri_get_port(url), 0);
    if (rule->port && strlen(g_uri_get_path(url)) <= 1 && !g_uri_get_query(url))
        return true;
    g_autofree char *spelling = host_with_port(rule->host, rule->port);
    return fail(error, BERTH_ERROR_INVALID, "a rule allows a whole host, not a URL; write %s", spelling);
}

static bool parse_host_and_port(const char *text, HostRule *rule)
{
    g_autofree char *host = nullptr;
    if (!host_split_port(text, &host, &rule->port))
        return false;
    rule->host = canonical_pattern(host);
    return rule->host != nullptr;
}

/* In "private:80" the word is a host's name. */
static bool has_private_prefix(const char *text)
{
    if (!g_str_has_prefix(text, PRIVATE_PREFIX))
        return false;
    const char *rest = text + strlen(PRIVATE_PREFIX);
    return rest[strspn(rest, G_CSET_DIGITS)] != '\0';
}

static bool parse_rule(const char *text, HostRule *rule, GError **error)
{
    g_autofree char *trimmed = g_strstrip(g_strdup(text));
    rule->may_be_private = has_private_prefix(trimmed);
    const char *rest = trimmed + (rule->may_be_private ? strlen(PRIVATE_PREFIX) : 0);
    if (strstr(rest, "://")) {
        if (!parse_url(rest, rule, error))
            return false;
    } else if (!parse_host_and_port(rest, rule)) {
        return fail(
            error, BERTH_ERROR_INVALID,
            "'%.300s' is not one HOST[:PORT]; write example.com, '*.example.com:443', an address or '*'",
            text);
    }
    if (rule->may_be_private && is_wildcard(rule->host))
        return fail(error, BERTH_ERROR_INVALID,
                    "a wildcard never reaches private addresses; name each host after " PRIVATE_PREFIX);
    return true;
}

static bool parse_written(const char *text, HostRule *rule)
{
    rule->deny = *text == '!';
    return parse_rule(text + rule->deny, rule, nullptr);
}

/* `host` may be a pattern itself, which is covered when all that it matches is. */
static bool covers_host(const HostRule *rule, const char *host)
{
    if (is_wildcard(rule->host))
        return g_str_has_suffix(host, rule->host + 1);
    return g_str_equal(rule->host, host) || (g_str_equal(rule->host, "localhost") && host_is_localhost(host));
}

static bool covers(const HostRule *rule, const char *host, guint port)
{
    return covers_host(rule, host) && (!rule->port || rule->port == port);
}

/* A wildcard that allows gives no access to private addresses, so it cannot stand in for a rule that does. */
static bool supersedes(const HostRule *rule, const HostRule *older)
{
    bool reaches_further = !older->deny && (older->may_be_private || host_is_address(older->host) ||
                                            host_is_localhost(older->host));
    bool adds_nothing = reaches_further && !rule->deny &&
                        (is_wildcard(rule->host) || older->may_be_private > rule->may_be_private);
    /* Nor does it lift a denial, which may be all that keeps an older rule from reaching them. */
    return covers(rule, older->host, older->port) && !adds_nothing && !(older->deny && !rule->deny);
}

bool host_rules_change(GPtrArray *rules, const char *typed, bool allow, GError **error)
{
    g_auto(HostRule) rule = {.deny = !allow};
    if (!parse_rule(typed, &rule, error))
        return false;
    g_autofree char *place = host_with_port(rule.host, rule.port);
    /* Such a word is more often a slip, or the start of a comment, than a host. Stored rules may still have
     * one. */
    if (allow && !rule.may_be_private && is_dotless_name(rule.host))
        return fail(error, BERTH_ERROR_INVALID,
                    "'%s' has no dot, so it is no public host; write the full name, or " PRIVATE_PREFIX
                    "%s for a host of your own network",
                    rule.host, place);
    if (rules->len >= MAX_HOST_RULES && allow)
        return fail(error, BERTH_ERROR_INVALID, "a workspace can have at most %u hosts; use wildcards",
                    MAX_HOST_RULES);
    bool any_allows = allow;
    for (guint i = rules->len; i-- > 0;) {
        const char *text = rules->pdata[i];
        g_auto(HostRule) older = {};
        /* Parsing each would make a long list quadratic in something slow. */
        bool related = strstr(text, rule.host + is_wildcard(rule.host)) || host_is_localhost(rule.host);
        if (related && parse_written(text, &older) && supersedes(&rule, &older))
            g_ptr_array_remove_index(rules, i);
        else
            any_allows |= *text != '!';
    }
    if (!any_allows)
        g_ptr_array_set_size(rules, 0);
    else if (!allow)
        g_ptr_array_add(rules, g_strconcat("!", place, nullptr));
    else
        g_ptr_array_add(rules, g_strconcat(rule.may_be_private ? PRIVATE_PREFIX : "", place, nullptr));
    return true;
}

Allowlist *allowlist_new(void)
{
    Allowlist *list = g_new(Allowlist, 1);
    list->by_scope = g_hash_table_new_full(nullptr, nullptr, nullptr, (GDestroyNotify)g_array_unref);
    return list;
}

void allowlist_free(Allowlist *list)
{
    g_hash_table_unref(list->by_scope);
    g_free(list);
}

void allowlist_set(Allowlist *list, guint scope, const char *const *rules)
{
    g_autoptr(GArray) parsed = g_array_new(false, false, sizeof(HostRule));
    g_array_set_clear_func(parsed, rule_clear);
    for (; *rules; rules++) {
        HostRule rule = {};
        /* A stored rule that cannot be read might have denied anything. */
        if (!parse_written(*rules, &rule)) {
            rule_clear(&rule);
            rule = (HostRule){.host = g_strdup("*"), .deny = true};
        }
        g_array_append_val(parsed, rule);
    }
    if (parsed->len > 0)
        g_hash_table_insert(list->by_scope, GUINT_TO_POINTER(scope), g_steal_pointer(&parsed));
    else
        g_hash_table_remove(list->by_scope, GUINT_TO_POINTER(scope));
}

/* The rule at `index`, counting from the one that decides first, or NULL. */
static const HostRule *nth_rule(const Allowlist *list, guint scope, guint index)
{
    const GArray *own = scope ? g_hash_table_lookup(list->by_scope, GUINT_TO_POINTER(scope)) : nullptr;
    if (own && index < own->len)
        return &g_array_index(own, HostRule, own->len - 1 - index);
    const GArray *shared = g_hash_table_lookup(list->by_scope, nullptr);
    index -= own ? own->len : 0;
    return shared && index < shared->len ? &g_array_index(shared, HostRule, shared->len - 1 - index)
                                         : nullptr;
}

bool allowlist_has_host(const Allowlist *list, guint scope, const char *host, guint port)
{
    const HostRule *rule;
    for (guint i = 0; (rule = nth_rule(list, scope, i)); i++)
        if (covers(rule, host, port) || (!port && !rule->deny && covers_host(rule, host)))
            return !rule->deny;
    return false;
}

bool allowlist_names_host(const Allowlist *list, guint scope, const char *host, guint port)
{
    const HostRule *rule;
    for (guint i = 0; (rule = nth_rule(list, scope, i)); i++)
        if (!rule->deny && !is_wildcard(rule->host) &&
            (port ? covers(rule, host, port) : covers_host(rule, host)))
            return allowlist_has_host(list, scope, host, port);
    return false;
}

/* Some VPNs answer every name from 198.18.0.0/15, and know the name again from the address. */
static bool is_private_for(const char *host, const char *address)
{
    bool is_stand_in = g_str_has_prefix(address, "198.18.") || g_str_has_prefix(address, "198.19.");
    return address_is_private(address) && !(is_stand_in && !host_is_address(host));
}

bool allowlist_has_address(const Allowlist *list, guint scope, const char *host, const char *address,
                           guint port)
{
    const HostRule *rule;
    for (guint i = 0; (rule = nth_rule(list, scope, i)); i++) {
        if (!is_wildcard(rule->host) && covers(rule, address, port))
            return !rule->deny;
        if (covers(rule, host, port) && (rule->deny || rule->may_be_private))
            return !rule->deny || !address_is_private(address);
    }
    return !is_private_for(host, address);
}

static void add_loopback_route(Routes *routes, const HostRule *rule)
{
    if (!rule->port) {
        routes->any_loopback = true;
        return;
    }
    g_autofree char *route = g_strdup_printf("%u %s", rule->port, rule->host);
    g_autofree char *by_name = g_strdup_printf("%u localhost", rule->port);
    if (host_is_localhost(rule->host) && strings_contain(routes->loopback, by_name))
        return;
    if (!strings_contain(routes->loopback, route))
        strings_add(routes->loopback, route, nullptr);
}

static void add_route(Routes *routes, const HostRule *rule)
{
    bool is_address = host_is_address(rule->host);
    if (host_is_localhost(rule->host) || (is_address && g_str_has_prefix(rule->host, "127."))) {
        add_loopback_route(routes, rule);
    } else if (!is_address) {
        routes->names = true;
        routes->any_address |= g_str_equal(rule->host, "*");
    } else if (!strchr(rule->host, ':')) {
        strings_add(routes->addresses, rule->host, nullptr);
    }
}

Routes *allowlist_routes(const Allowlist *list, guint scope)
{
    Routes *routes = record_new(&routes_type);
    const HostRule *rule;
    /* "localhost" first, because its listeners serve the rules for its addresses too. */
    for (int by_name = true; by_name >= false; by_name--)
        for (guint i = 0; (rule = nth_rule(list, scope, i)); i++)
            if (!rule->deny && g_str_equal(rule->host, "localhost") == by_name)
                add_route(routes, rule);
    return routes;
}

char *refusal_text(const char *host, guint port, const char *rule)
{
    g_autofree char *place = host_with_port(host, port);
    bool is_private = has_private_prefix(rule);
    bool lacks_prefix = !is_private && is_dotless_name(host);
    g_autofree char *accepted = g_strconcat(lacks_prefix ? PRIVATE_PREFIX : "", rule, nullptr);
    g_autofree char *word = shell_word(accepted);
    return g_strdup_printf("blocked-by-allowlist: %s %s; allow it with --allow-host %s", place,
                           is_private ? "has a private address" : "is not allowed", word);
}
