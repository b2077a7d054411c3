#include "net/this-machine.h"

#include "net/address.h"
#include "wire/protocol.h"

static GHashTable *names;

static bool is_loopback_address(const char *host)
{
    return host_is_address(host) && (g_str_has_prefix(host, "127.") || g_str_equal(host, "::1"));
}

static void add_name(const char *text)
{
    char *name = host_canonical(text);
    if (name)
        g_hash_table_add(names, name);
}

static void add_line_of_hosts(char *line)
{
    char *rest;
    line[strcspn(line, "#")] = '\0';
    const char *address = strtok_r(line, " \t\r", &rest);
    if (!address || !is_loopback_address(address))
        return;
    for (const char *name; (name = strtok_r(nullptr, " \t\r", &rest));)
        add_name(name);
}

void this_machine_load(void)
{
    if (names)
        return;
    names = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, nullptr);
    add_name("localhost");
    add_name(SANDBOX_HOSTNAME);
    add_name(g_get_host_name());
    g_autofree char *text = nullptr;
    if (!g_file_get_contents("/etc/hosts", &text, nullptr, nullptr))
        return;
    char *rest;
    for (char *line = strtok_r(text, "\n", &rest); line; line = strtok_r(nullptr, "\n", &rest))
        add_line_of_hosts(line);
}

bool host_means_this_machine(const char *host)
{
    this_machine_load();
    if (is_loopback_address(host) || g_str_equal(host, "0.0.0.0") || g_str_equal(host, "::"))
        return true;
    return g_str_has_suffix(host, ".localhost") || g_hash_table_contains(names, host);
}
