/* Gives each allowed name a stand-in address. No query goes any further than the keeper's allowlist. */
#include "network.h"

#include "base/watch.h"

#include <arpa/inet.h>
#include <arpa/nameser.h>

#define MAX_OPEN_QUERIES 1024
#define FIRST_STAND_IN (OWN_ADDRESS + 1)
#define MAX_NAMES 100000
#define ANSWER_SIZE 16

struct Dns {
    Link *host;
    guint scope;
    int fd;
    Watch *watch;
    GPtrArray *names;      /* by address */
    GHashTable *addresses; /* by name */
};

typedef struct {
    Dns *dns;
    struct sockaddr_in client;
    guint8 packet[NS_PACKETSZ + ANSWER_SIZE];
    gsize size; /* up to the end of the question */
    char name[NS_MAXCDNAME + 1];
    guint type;
} Query;

/* By the id of their MSG_LOOK_UP, for all scopes. */
static GHashTable *open_queries;

/* A name with a dot or a NUL inside a label could be read as another, so it is none. */
static gboolean read_question(Query *query, gsize size)
{
    const guint8 *packet = query->packet;
    gsize at = NS_HFIXEDSZ, length = 0;
    if (size <= at || packet[2] & 0xf8 || packet[4] != 0 || packet[5] != 1)
        return FALSE;
    for (gsize label; (label = packet[at++]) > 0; at += label) {
        if (label > NS_MAXLABEL || at + label >= size || length + label >= NS_MAXCDNAME ||
            memchr(packet + at, '.', label) || memchr(packet + at, 0, label))
            return FALSE;
        length += (gsize)g_snprintf(query->name + length, sizeof query->name - length, "%s%.*s",
                                    length ? "." : "", (int)label, packet + at);
    }
    query->type = (guint)packet[at] << 8 | packet[at + 1];
    query->size = at + NS_QFIXEDSZ;
    return query->size <= size;
}

/* With `address` unless that is 0. */
static void answer(Query *query, ns_rcode code, guint32 address)
{
    /* The question's name, by a pointer; type A, class IN; to be kept for a minute; four bytes. */
    static const guint8 record[] = {0xc0, NS_HFIXEDSZ, 0, ns_t_a, 0, ns_c_in, 0, 0, 0, 60, 0, 4};
    guint8 *packet = query->packet;
    guint32 wire_address = htonl(address);
    packet[2] = 0x84 | (packet[2] & 1); /* an authoritative response */
    packet[3] = (guint8)(0x80 | code);  /* recursion is available */
    memset(packet + 6, 0, NS_HFIXEDSZ - 6);
    packet[7] = address != 0;
    memcpy(packet + query->size, record, sizeof record);
    memcpy(packet + query->size + sizeof record, &wire_address, sizeof wire_address);
    sendto(query->dns->fd, packet, query->size + (address ? ANSWER_SIZE : 0), MSG_DONTWAIT,
           (struct sockaddr *)&query->client, sizeof query->client);
}

static guint32 stand_in_for(Dns *dns, const char *name)
{
    g_autofree char *lowered = g_ascii_strdown(name, -1);
    guint32 address = GPOINTER_TO_UINT(g_hash_table_lookup(dns->addresses, lowered));
    if (address || dns->names->len >= MAX_NAMES)
        return address;
    address = FIRST_STAND_IN + dns->names->len;
    g_hash_table_insert(dns->addresses, lowered, GUINT_TO_POINTER(address));
    g_ptr_array_add(dns->names, g_steal_pointer(&lowered));
    return address;
}

const char *dns_name_of(const Dns *dns, guint32 address)
{
    return address - FIRST_STAND_IN < dns->names->len ? dns->names->pdata[address - FIRST_STAND_IN] : NULL;
}

void dns_take_verdict(guint32 id, gboolean allowed)
{
    Query *query = g_hash_table_lookup(open_queries, GUINT_TO_POINTER(id));
    if (!query)
        return;
    guint32 address = allowed ? stand_in_for(query->dns, query->name) : 0;
    answer(query, address ? ns_r_noerror : ns_r_nxdomain, address);
    g_hash_table_remove(open_queries, GUINT_TO_POINTER(id));
}

static void on_query(gpointer data)
{
    static guint32 last_id;
    Dns *dns = data;
    g_autofree Query *query = g_new0(Query, 1);
    socklen_t address_size = sizeof query->client;
    query->dns = dns;
    ssize_t size = recvfrom(dns->fd, query->packet, NS_PACKETSZ, MSG_DONTWAIT,
                            (struct sockaddr *)&query->client, &address_size);
    if (size < 0 || !read_question(query, (gsize)size) || g_hash_table_size(open_queries) >= MAX_OPEN_QUERIES)
        return;
    if (query->type != ns_t_a) {
        answer(query, ns_r_noerror, 0);
        return;
    }
    link_send(dns->host, MSG_LOOK_UP, ++last_id, g_variant_new("(u^ay)", dns->scope, query->name));
    g_hash_table_insert(open_queries, GUINT_TO_POINTER(last_id), g_steal_pointer(&query));
}

Dns *dns_new(Link *host, guint scope, GError **error)
{
    struct sockaddr_in address = {.sin_family = AF_INET,
                                  .sin_port = htons(NS_DEFAULTPORT),
                                  .sin_addr = {inet_addr(SANDBOX_DNS_ADDRESS)}};
    auto_fd fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (fd < 0 || bind(fd, (struct sockaddr *)&address, sizeof address) < 0) {
        set_errno_error(error, "cannot serve DNS inside");
        return NULL;
    }
    if (!open_queries)
        open_queries = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    Dns *dns = g_new(Dns, 1);
    *dns =
        (Dns){host, scope, g_steal_fd(&fd), NULL, strings_new(), g_hash_table_new(g_str_hash, g_str_equal)};
    dns->watch = watch_new(dns->fd, G_IO_IN, on_query, dns);
    return dns;
}

static gboolean belongs_to(gpointer id, gpointer query, gpointer dns)
{
    return ((Query *)query)->dns == dns;
}

void dns_free(Dns *dns)
{
    g_hash_table_foreach_remove(open_queries, belongs_to, dns);
    watch_clear(&dns->watch);
    close_fd(&dns->fd);
    g_hash_table_unref(dns->addresses);
    g_ptr_array_unref(dns->names);
    g_free(dns);
}
