/* The app's conventions for credentials, domains and signals, translated for libberth. */
#include "desktop/params.h"

#include <signal.h>

#define API_HOST "api.anthropic.com"
#define TOKEN_VARIABLE "CLAUDE_CODE_OAUTH_TOKEN"

/* Any of these decides how the agent logs in. An empty one would break its login, and is left out. */
static const char *const credentials[] = {
    TOKEN_VARIABLE,
    "ANTHROPIC_API_KEY",
    "ANTHROPIC_AUTH_TOKEN",
    "CLAUDE_CODE_USE_BEDROCK",
    "CLAUDE_CODE_USE_VERTEX",
    "CLAUDE_CODE_USE_FOUNDRY",
    nullptr,
};

static void add_variable(GPtrArray *variables, const char *name, const char *value)
{
    g_ptr_array_add(variables, g_strconcat(name, "=", value, nullptr));
}

[[nodiscard]] static bool add_member(GPtrArray *variables, JsonObject *env, const char *key,
                                     bool *has_credential, GError **error)
{
    if (!member_node(env, key))
        return true;
    g_autofree char *name = member_name_text(key);
    if (!name || !*name || strchr(name, '='))
        return fail(error, BERTH_ERROR_INVALID, "a name in 'env' cannot be empty, or hold '=' or NUL");
    g_autofree char *value = member_text(env, key, error);
    if (!value)
        return false;
    bool is_credential = g_strv_contains(credentials, name);
    if (is_credential && !*value)
        return true;
    add_variable(variables, name, value);
    *has_credential |= is_credential;
    return true;
}

GPtrArray *params_environment(JsonObject *params, const char *home, GError **error)
{
    g_autoptr(GPtrArray) keys = member_names(params, "env", error);
    if (!keys)
        return nullptr;
    g_autofree char *token = member_text_or(params, "oauthToken", "", error);
    if (!token)
        return nullptr;
    g_autoptr(GPtrArray) variables = strings_new();
    g_autofree char *temporary = path_join(home, "tmp");
    add_variable(variables, "TMPDIR", temporary);
    bool has_credential = false;
    FOR_EACH (const char, key, keys)
        if (!add_member(variables, member_object(params, "env"), key, &has_credential, error))
            return nullptr;
    if (*token && !has_credential)
        add_variable(variables, TOKEN_VARIABLE, token);
    return g_steal_pointer(&variables);
}

char *params_url_rule(JsonObject *object, const char *key)
{
    g_autofree char *text = node_text(member_node(object, key));
    if (!text)
        return nullptr;
    /* The parser's message would quote the URL, which can hold a password. */
    g_autoptr(GUri) url = g_uri_parse(text, G_URI_FLAGS_SCHEME_NORMALIZE, nullptr);
    const char *host = url ? g_uri_get_host(url) : nullptr;
    if (!host || g_uri_get_port(url) < 0 || strchr(host, '*')) {
        g_debug("%s is no URL of one host and port, so it allows nothing", key);
        return nullptr;
    }
    if (strchr(host, ':'))
        return g_strdup_printf("[%s]:%d", host, g_uri_get_port(url));
    /* A company's own gateway usually has a private address. */
    return g_strdup_printf("private:%s:%d", host, g_uri_get_port(url));
}

GPtrArray *params_hosts(JsonObject *params, GError **error)
{
    GPtrArray *hosts = member_texts(params, "allowedDomains", error);
    if (!hosts)
        return nullptr;
    strings_add(hosts, API_HOST, nullptr);
    char *gateway = params_url_rule(member_object(params, "env"), "ANTHROPIC_BASE_URL");
    if (gateway)
        g_ptr_array_add(hosts, gateway);
    return hosts;
}

bool params_signal(JsonObject *params, int *number, GError **error)
{
    g_autofree char *given = member_text_or(params, "signal", "", error);
    if (!given)
        return false;
    const char *name = *given ? given : "TERM";
    if (g_ascii_strncasecmp(name, "SIG", 3) == 0)
        name += 3;
    for (*number = 1; *number <= SIGSYS; ++*number)
        if (g_ascii_strcasecmp(name, sigabbrev_np(*number)) == 0)
            return true;
    return fail(error, BERTH_ERROR_INVALID, "there is no signal '%.40s'", given);
}
