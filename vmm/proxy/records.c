/* Answers the keeper's MSG_RECORDS: the SRV, TXT or MX records of a name that it has found allowed. */
#include "proxy/proxy.h"

#include "proxy/resolver.h"

static constexpr int MAX_THREADS = 8;
static constexpr guint MAX_WAITING = 256;

typedef struct {
    Link *keeper;
    guint32 id;
    char *name;
    guint16 type;
    GBytes *packet;
} Query;

static gboolean send_answer(gpointer data)
{
    g_autofree Query *query = data;
    g_autoptr(GBytes) packet = query->packet ? query->packet : g_bytes_new("", 0);
    link_send(query->keeper, MSG_RECORDS_FOUND, query->id,
              g_variant_new_from_bytes(G_VARIANT_TYPE("ay"), packet, true));
    g_free(query->name);
    return G_SOURCE_REMOVE;
}

static void look_up(gpointer data, gpointer unused)
{
    Query *query = data;
    query->packet = resolver_query(query->name, query->type);
    g_idle_add(send_answer, query);
}

void records_look_up(Link *keeper, const Message *request)
{
    static GThreadPool *threads;
    if (!threads)
        threads = g_thread_pool_new(look_up, nullptr, MAX_THREADS, false, nullptr);
    Query *query = g_new(Query, 1);
    *query = (Query){keeper, request->id};
    g_variant_get(request->body, "(u^ayq)", nullptr, &query->name, &query->type);
    if (g_thread_pool_unprocessed(threads) >= MAX_WAITING)
        send_answer(query);
    else /* Without a new thread it stays queued for one of the others. */
        (void)g_thread_pool_push(threads, query, nullptr);
}
