/*
 * The sandbox's name server, for programs that ignore the proxy variables. It gives each allowed name a
 * stand-in address, from which the name is known again when a connection to it arrives. No query goes any
 * further than the keeper's allowlist, so none can carry data out.
 */
#include "guest-agent/network.h"

#include "base/watch.h"
#include "guest-agent/dns-packet.h"

#include <arpa/inet.h>

static constexpr guint MAX_OPEN_QUERIES = 1024;
static constexpr guint32 FIRST_STAND_IN = OWN_ADDRESS + 1;
static constexpr guint MAX_NAMES = 100000;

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
    Question question;
} Query;

/* By the id of their MSG_LOOK_UP, for all scopes. */
static GHashTable *open_queries;

static void answer(Query *query, ns_rcode code, guint32 address)
{
    gsize size = question_answer(&query->question, code, address);
    /* A client that gets no answer asks again. */
    (void)sendto(query->dns->fd, query->question.packet, size, MSG_DONTWAIT,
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
    return address - FIRST_STAND_IN < dns->names->len ? dns->names->pdata[address - FIRST_STAND_IN] : nullptr;
}

void dns_take_verdict(guint32 id, bool allowed)
{
    Query *query = g_hash_table_lookup(open_queries, GUINT_TO_POINTER(id));
    if (!query)
        return;
    guint32 address = allowed ? stand_in_for(query->dns, query->question.name) : 0;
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
    ssize_t size = recvfrom(dns->fd, query->question.packet, NS_PACKETSZ, MSG_DONTWAIT,
                            (struct sockaddr *)&query->client, &address_size);
    if (size < 0 || !question_read(&query->question, (gsize)size))
        return;
    if (g_hash_table_size(open_queries) >= MAX_OPEN_QUERIES)
        return;
    if (query->question.type != ns_t_a) {
        answer(query, ns_r_noerror, 0);
        return;
    }
    link_send(dns->host, MSG_LOOK_UP, ++last_id, g_variant_new("(u^ay)", dns->scope, query->question.name));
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
        return nullptr;
    }
    if (!open_queries)
        open_queries = g_hash_table_new_full(nullptr, nullptr, nullptr, g_free);
    Dns *dns = g_new(Dns, 1);
    *dns = (Dns){.host = host, .scope = scope, .fd = g_steal_fd(&fd), .names = strings_new()};
    dns->addresses = g_hash_table_new(g_str_hash, g_str_equal);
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
