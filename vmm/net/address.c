#include "net/address.h"

#include <arpa/inet.h>

static constexpr gsize MAX_NAME_LENGTH = 253;

static char *format_address(int family, const void *address)
{
    char text[INET6_ADDRSTRLEN];
    return g_strdup(inet_ntop(family, address, text, sizeof text));
}

static bool is_valid_name(const char *name)
{
    bool has_empty_label = !*name || *name == '.' || g_str_has_suffix(name, ".") || strstr(name, "..");
    bool has_other_characters = name[strspn(name, G_CSET_a_2_z G_CSET_DIGITS ".-_")] != '\0';
    return !has_empty_label && !has_other_characters && strlen(name) <= MAX_NAME_LENGTH;
}

static char *canonical_ipv6(const char *text)
{
    gsize length = strlen(text);
    bool bracketed = length > 2 && text[0] == '[' && text[length - 1] == ']';
    g_autofree char *bare = bracketed ? g_strndup(text + 1, length - 2) : g_strdup(text);
    struct in6_addr address;
    if (inet_pton(AF_INET6, bare, &address) != 1)
        return nullptr;
    if (IN6_IS_ADDR_V4MAPPED(&address))
        return format_address(AF_INET, &address.s6_addr[12]);
    return format_address(AF_INET6, &address);
}

char *host_canonical(const char *text)
{
    /* A character takes up to four bytes. */
    if (strlen(text) > 4 * MAX_NAME_LENGTH || !g_utf8_validate(text, -1, nullptr))
        return nullptr;
    char *ipv6 = canonical_ipv6(text);
    if (ipv6)
        return ipv6;
    g_autofree char *ascii = g_hostname_to_ascii(text);
    if (!ascii)
        return nullptr;
    g_autofree char *name = g_ascii_strdown(ascii, -1);
    if (g_str_has_suffix(name, "."))
        name[strlen(name) - 1] = '\0';
    if (!is_valid_name(name))
        return nullptr;
    /* As a resolver would read it: 127.1, 0x7f000001 and 2130706433 are all addresses. */
    struct in_addr ipv4;
    if (inet_aton(name, &ipv4))
        return format_address(AF_INET, &ipv4);
    return g_steal_pointer(&name);
}

bool host_is_address(const char *host)
{
    struct in_addr v4;
    return strchr(host, ':') || inet_pton(AF_INET, host, &v4) == 1;
}

static bool is_private_v4(const guint8 *bytes)
{
    static const struct {
        guint8 first, second, third, bits;
    } ranges[] = {
        {0, 0, 0, 8},     {10, 0, 0, 8},   {100, 64, 0, 10},  {127, 0, 0, 8},   {169, 254, 0, 16},
        {172, 16, 0, 12}, {192, 0, 0, 24}, {192, 168, 0, 16}, {198, 18, 0, 15}, {224, 0, 0, 3},
    };
    guint32 start = (guint32)(bytes[0] << 16 | bytes[1] << 8 | bytes[2]);
    for (gsize i = 0; i < G_N_ELEMENTS(ranges); i++) {
        guint32 range = (guint32)(ranges[i].first << 16 | ranges[i].second << 8 | ranges[i].third);
        guint host_bits = 24 - ranges[i].bits;
        if (start >> host_bits == range >> host_bits)
            return true;
    }
    return false;
}

bool address_is_private(const char *address)
{
    static const guint8 nat64[12] = {0, 0x64, 0xff, 0x9b}, six_to_four[] = {0x20, 2},
                        teredo[] = {0x20, 1, 0, 0};
    guint8 bytes[sizeof(struct in6_addr)];
    if (inet_pton(AF_INET, address, bytes) == 1)
        return is_private_v4(bytes);
    if (inet_pton(AF_INET6, address, bytes) != 1)
        return true;
    /* These lead to the IPv4 address inside them. Otherwise only 2000::/3 is public. */
    if (memcmp(bytes, nat64, sizeof nat64) == 0)
        return is_private_v4(bytes + sizeof nat64);
    if (memcmp(bytes, six_to_four, sizeof six_to_four) == 0)
        return is_private_v4(bytes + sizeof six_to_four);
    return (bytes[0] & 0xe0) != 0x20 || memcmp(bytes, teredo, sizeof teredo) == 0;
}

bool host_is_localhost(const char *host)
{
    return g_str_equal(host, "localhost") || g_str_equal(host, "127.0.0.1") || g_str_equal(host, "::1");
}

char *host_with_port(const char *host, guint port)
{
    return port ? g_strdup_printf(strchr(host, ':') ? "[%s]:%u" : "%s:%u", host, port) : g_strdup(host);
}

bool host_split_port(const char *text, char **host, guint *port)
{
    const char *colon = strrchr(text, ':');
    bool has_port = colon && (strchr(text, ':') == colon || (colon > text && colon[-1] == ']'));
    guint64 number = 0;
    if (has_port && !g_ascii_string_to_unsigned(colon + 1, 10, 1, G_MAXUINT16, &number, nullptr))
        return false;
    *host = has_port ? g_strndup(text, (gsize)(colon - text)) : g_strdup(text);
    *port = (guint)number;
    return true;
}
