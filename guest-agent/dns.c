/*
 * The sandbox's name server, for programs that ignore the proxy variables. It gives each allowed name a
 * stand-in address, from which the name is known again when a connection to it arrives. The host looks up
 * SRV, TXT and MX records, and only those of allowed names, so no query can carry data out.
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

static void send_to_client(const Query *query, const guint8 *packet, gsize size)
{
    /* A client that gets no answer asks again. */
    (void)sendto(query->dns->fd, packet, size, MSG_DONTWAIT, (const struct sockaddr *)&query->client,
                 sizeof query->client);
}

static void answer(Query *query, ns_rcode code, guint32 address)
{
    gsize size = question_answer(&query->question, code, address);
    send_to_client(query, query->question.packet, size);
}

static void answer_with_records(Query *query, GVariant *found)
{
    gsize size = g_variant_get_size(found);
    g_autofree guint8 *packet = g_memdup2(g_variant_get_data(found), size);
    size = question_adopt_answer(&query->question, packet, size);
    if (size > 0)
        send_to_client(query, packet, size);
    else
        answer(query, ns_r_noerror, 0);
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

void dns_take_answer(const Message *message)
{
    Query *query = g_hash_table_lookup(open_queries, GUINT_TO_POINTER(message->id));
    if (!query)
        return;
    guint32 address = message->type == MSG_LOCAL_NAME ? INADDR_LOOPBACK : 0;
    if (message->type == MSG_DONE)
        address = stand_in_for(query->dns, query->question.name);
    if (message->type == MSG_RECORDS_FOUND)
        answer_with_records(query, message->body);
    else
        answer(query, address ? ns_r_noerror : ns_r_nxdomain, address);
    g_hash_table_remove(open_queries, GUINT_TO_POINTER(message->id));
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
    guint type = query->question.type;
    const char *name = query->question.name;
    if (type == ns_t_a) {
        link_send(dns->host, MSG_LOOK_UP, ++last_id, g_variant_new("(u^ay)", dns->scope, name));
    } else if (type == ns_t_srv || type == ns_t_txt || type == ns_t_mx) {
        link_send(dns->host, MSG_RECORDS, ++last_id, g_variant_new("(u^ayq)", dns->scope, name, type));
    } else {
        answer(query, ns_r_noerror, 0);
        return;
    }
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
