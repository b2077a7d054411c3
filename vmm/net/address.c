#include "net/address.h"

#include <arpa/inet.h>

#define MAX_NAME_LENGTH 253

static char *format_address(int family, const void *address)
{
    char text[INET6_ADDRSTRLEN];
    return g_strdup(inet_ntop(family, address, text, sizeof text));
}

char *host_canonical(const char *text)
{
    gsize length = strnlen(text, (gsize)4 * MAX_NAME_LENGTH);
    bool bracketed = length > 2 && text[0] == '[' && text[length - 1] == ']';
    g_autofree char *bare = g_strndup(text + bracketed, length - (gsize)2 * bracketed);
    struct in6_addr v6;
    if (inet_pton(AF_INET6, bare, &v6) == 1)
        return IN6_IS_ADDR_V4MAPPED(&v6) ? format_address(AF_INET, &v6.s6_addr[12])
                                         : format_address(AF_INET6, &v6);

    g_autofree char *ascii = !bracketed && !text[length] && g_utf8_validate(text, -1, nullptr)
                                 ? g_hostname_to_ascii(text)
                                 : nullptr;
    g_autofree char *name = g_ascii_strdown(ascii ? ascii : "", -1);
    if (g_str_has_suffix(name, "."))
        name[strlen(name) - 1] = '\0';
    if (!*name || *name == '.' || g_str_has_suffix(name, ".") || strstr(name, "..") ||
        strlen(name) > MAX_NAME_LENGTH || name[strspn(name, G_CSET_a_2_z G_CSET_DIGITS ".-_")])
        return nullptr;
    /* As a resolver would read it: 127.1, 0x7f000001 and 2130706433 are all addresses. */
    struct in_addr v4;
    return inet_aton(name, &v4) ? format_address(AF_INET, &v4) : g_steal_pointer(&name);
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
    for (gsize i = 0; i < G_N_ELEMENTS(ranges); i++)
        if ((start ^ (guint32)(ranges[i].first << 16 | ranges[i].second << 8 | ranges[i].third)) >>
                (24 - ranges[i].bits) ==
            0)
            return true;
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
