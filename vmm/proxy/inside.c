/*
 * Connections back into the sandbox. Programs send 0.0.0.0 or the machine's name to the proxy, because
 * no_proxy cannot list every way to name this machine.
 */
#include "proxy/proxy.h"

#include "base/socket-end.h"

typedef struct {
    GVariant *body;
    GAsyncQueue *answer; /* gets the socket's number plus 2, since a queue holds no NULL */
} Request;

/* Both belong to the main loop. */
static Link *keeper;
static GHashTable *open_requests; /* the queue of each, by its id */

void inside_set_keeper(Link *link)
{
    keeper = link;
    open_requests = g_hash_table_new_full(nullptr, nullptr, nullptr, (GDestroyNotify)g_async_queue_unref);
}

static gboolean send_request(gpointer data)
{
    static guint32 last_id;
    g_autofree Request *request = data;
    g_hash_table_insert(open_requests, GUINT_TO_POINTER(++last_id), request->answer);
    link_send(keeper, MSG_DIAL, last_id, request->body);
    return G_SOURCE_REMOVE;
}

void inside_take_answer(Message *message)
{
    GAsyncQueue *answer = g_hash_table_lookup(open_requests, GUINT_TO_POINTER(message->id));
    if (!answer)
        return;
    int fd = message->n_fds == 1 ? g_steal_fd(&message->fds[0]) : -1;
    g_async_queue_push(answer, GINT_TO_POINTER(fd + 2));
    g_hash_table_remove(open_requests, GUINT_TO_POINTER(message->id));
}

GSocketConnection *inside_connect(guint scope, const char *host, guint port)
{
    g_autoptr(GAsyncQueue) answer = g_async_queue_new();
    bool is_one_of_several = host_is_address(host) && g_str_has_prefix(host, "127.");
    Request *request = g_new(Request, 1);
    *request = (Request){g_variant_new("(u^ayq)", scope, is_one_of_several ? host : "", port),
                         g_async_queue_ref(answer)};
    g_idle_add_full(G_PRIORITY_HIGH, send_request, request, nullptr);
    /* The keeper answers each, or ends this process. */
    auto_fd fd = GPOINTER_TO_INT(g_async_queue_pop(answer)) - 2;
    g_autoptr(GSocket) socket = fd < 0 ? nullptr : g_socket_new_from_fd(fd, nullptr);
    if (!socket)
        return nullptr;
    g_steal_fd(&fd);
    return g_socket_connection_factory_create_connection(socket);
}
