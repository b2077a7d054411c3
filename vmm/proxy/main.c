#include "proxy/proxy.h"

#include "base/tunnel.h"
#include "wire/link.h"

#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>

static Link *keeper;
/* Guards these three, and the members of a connection that say where it leads. */
static GMutex lock;
static Allowlist *allowlist;
static GHashTable *connections;
static GHashTable *settling; /* the body of each unanswered MSG_SETTLE, by its id */

static int fd_of(GSocketConnection *stream)
{
    return g_socket_get_fd(g_socket_connection_get_socket(stream));
}

static void connection_clear(gpointer data)
{
    Connection *connection = data;
    g_mutex_lock(&lock);
    g_hash_table_remove(connections, connection);
    g_mutex_unlock(&lock);
    g_object_unref(connection->input);
    g_object_unref(connection->client);
    g_object_unref(connection->cancellable);
    g_clear_object(&connection->server);
    g_free(connection->host);
    g_free(connection->address);
}

void connection_release(gpointer connection)
{
    g_atomic_rc_box_release_full(connection, connection_clear);
}

static gboolean send_verdict(gpointer body)
{
    link_send(keeper, MSG_VERDICT, 0, body);
    return G_SOURCE_REMOVE;
}

static void in_main_loop(GSourceFunc func, gpointer data)
{
    g_idle_add_full(G_PRIORITY_HIGH, func, data, nullptr);
}

static void report(const Connection *connection, const char *wanted_rule)
{
    in_main_loop(send_verdict, g_variant_new("(u^ayq^ay)", connection->scope, connection->host,
                                             connection->port, wanted_rule));
}

void connection_report_allowed(Connection *connection)
{
    report(connection, "");
}

static bool refuse(const Connection *connection, const char *prefix, GError **error)
{
    g_autofree char *place = host_with_port(connection->host, connection->port);
    g_autofree char *rule = g_strconcat(prefix, place, nullptr);
    g_autofree char *text = refusal_text(connection->host, connection->port, rule);
    report(connection, rule);
    return fail(error, BERTH_ERROR_POLICY, "%s", text);
}

bool connection_refuse_as_private(Connection *connection, GError **error)
{
    return refuse(connection,
                  host_is_address(connection->host) || host_is_localhost(connection->host) ? ""
                                                                                           : PRIVATE_PREFIX,
                  error);
}

static bool is_allowed(const Connection *connection)
{
    return allowlist_has_host(allowlist, connection->scope, connection->host, connection->port) &&
           (!connection->address || allowlist_has_address(allowlist, connection->scope, connection->host,
                                                          connection->address, connection->port));
}

bool connection_check_host(Connection *connection, const char *host, guint port, GError **error)
{
    char *canonical = port ? host_canonical(host) : nullptr;
    if (!canonical)
        return fail(error, BERTH_ERROR_INVALID, "the request names no valid host and port");
    g_mutex_lock(&lock);
    connection->host = canonical;
    connection->port = port;
    bool allowed = connection->admitted = is_allowed(connection);
    g_mutex_unlock(&lock);
    return allowed || refuse(connection, "", error);
}

bool connection_check_address(Connection *connection, const char *address)
{
    [[maybe_unused]] g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&lock);
    g_free(connection->address);
    connection->address = g_strdup(address);
    if (is_allowed(connection))
        return true;
    g_clear_pointer(&connection->address, g_free);
    return false;
}

bool connection_set_server(Connection *connection, GSocketConnection *server, GError **error)
{
    [[maybe_unused]] g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&lock);
    connection->server = server;
    return !g_cancellable_set_error_if_cancelled(connection->cancellable, error);
}

/* A client that still waits for its tunnel knows that nothing has been sent. */
static gboolean has_bytes_under_way(gpointer key, gpointer value, gpointer scope)
{
    const Connection *connection = key;
    return connection->scope == GPOINTER_TO_UINT(scope) && connection->senders > 0 &&
           (connection->server || !connection->wants_tunnel);
}

static gboolean answer_if_settled(gpointer id, gpointer body, gpointer unused)
{
    guint scope;
    gboolean ended;
    g_variant_get(body, "(ub)", &scope, &ended);
    if (ended && g_hash_table_find(connections, has_bytes_under_way, GUINT_TO_POINTER(scope)))
        return false;
    link_answer(keeper, GPOINTER_TO_UINT(id), nullptr);
    return true;
}

/* Always through in_main_loop(), and so behind the verdicts that wait there. */
static gboolean answer_settled(gpointer unused)
{
    [[maybe_unused]] g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&lock);
    g_hash_table_foreach_remove(settling, answer_if_settled, nullptr);
    return G_SOURCE_REMOVE;
}

static void release_sender(gpointer data)
{
    Connection *connection = data;
    g_mutex_lock(&lock);
    connection->senders--;
    if (g_hash_table_size(settling) > 0)
        in_main_loop(answer_settled, nullptr);
    g_mutex_unlock(&lock);
    connection_release(connection);
}

static gboolean start_download(gpointer data)
{
    Connection *connection = data;
    tunnel_start_one_way(fd_of(connection->server), fd_of(connection->client), connection_release,
                         connection);
    return G_SOURCE_REMOVE;
}

static gboolean start_upload(gpointer data)
{
    Connection *connection = data;
    tunnel_start_one_way(fd_of(connection->client), fd_of(connection->server), release_sender, connection);
    return G_SOURCE_REMOVE;
}

void connection_start_pumps(Connection *connection, bool both_ways)
{
    [[maybe_unused]] g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&lock);
    connection->senders += both_ways;
    in_main_loop(start_download, g_atomic_rc_box_acquire(connection));
    if (both_ways)
        in_main_loop(start_upload, g_atomic_rc_box_acquire(connection));
}

typedef struct {
    Connection *connection;
    char *host;
    guint16 port;
} Arrival;

static void serve_arrival(gpointer data, gpointer unused)
{
    g_autofree Arrival *arrival = data;
    connection_serve(arrival->connection, arrival->host, arrival->port);
    release_sender(arrival->connection);
    g_free(arrival->host);
}

static void take_connection(Message *message, GThreadPool *workers)
{
    [[maybe_unused]] g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&lock);
    if (g_hash_table_size(connections) >= MAX_CONNECTIONS) {
        tcp_reset_on_close(message->fds[0]);
        return;
    }
    /* The agent chose the descriptor, and GSocket makes sure of what it is. */
    g_autoptr(GSocket) socket =
        message->n_fds == 1 ? g_socket_new_from_fd(message->fds[0], nullptr) : nullptr;
    if (!socket)
        return;
    message->n_fds = 0;
    g_socket_set_timeout(socket, HANDSHAKE_DEADLINE_S);
    Connection *connection = g_atomic_rc_box_new0(Connection);
    connection->client = g_socket_connection_factory_create_connection(socket);
    connection->input = G_BUFFERED_INPUT_STREAM(g_buffered_input_stream_new_sized(
        g_io_stream_get_input_stream(G_IO_STREAM(connection->client)), MAX_HEAD_SIZE));
    connection->cancellable = g_cancellable_new();
    connection->senders = 1;
    Arrival *arrival = g_new(Arrival, 1);
    arrival->connection = connection;
    g_variant_get(message->body, "(u^ayq)", &connection->scope, &arrival->host, &arrival->port);
    g_hash_table_add(connections, connection);
    g_thread_pool_push(workers, arrival, nullptr);
}

static void cut_if_forbidden(gpointer key, gpointer value, gpointer unused)
{
    const Connection *connection = key;
    if (!connection->admitted || is_allowed(connection))
        return;
    g_cancellable_cancel(connection->cancellable);
    tcp_reset_on_close(fd_of(connection->client));
    shutdown(fd_of(connection->client), SHUT_RDWR);
    if (connection->server)
        shutdown(fd_of(connection->server), SHUT_RDWR);
}

static void take_rules(const Message *message)
{
    [[maybe_unused]] g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&lock);
    guint scope;
    g_autofree const char **rules = nullptr;
    g_variant_get(message->body, "(u^a&ay)", &scope, &rules);
    allowlist_set(allowlist, scope, rules);
    g_hash_table_foreach(connections, cut_if_forbidden, nullptr);
    link_answer(keeper, message->id, nullptr);
}

static void take_settle(const Message *message)
{
    [[maybe_unused]] g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&lock);
    g_hash_table_insert(settling, GUINT_TO_POINTER(message->id), g_variant_ref(message->body));
    in_main_loop(answer_settled, nullptr);
}

static void on_message(Link *link, Message *message, gpointer workers)
{
    if (message->type == MSG_CONNECT)
        take_connection(message, workers);
    else if (message->type == MSG_SETTLE)
        take_settle(message);
    else
        take_rules(message);
}

static void on_closed(Link *link, const GError *reason, gpointer unused)
{
    _exit(EXIT_SUCCESS);
}

int main(void)
{
    static const LinkHandlers handlers = {on_message, on_closed};
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    reset_signals();
    signal(SIGPIPE, SIG_IGN);
    /* Or GSocketClient loads the desktop's proxy settings, and dconf and libproxy with them, to no use. */
    g_setenv("GIO_USE_PROXY_RESOLVER", "dummy", true);
    allowlist = allowlist_new();
    connections = g_hash_table_new(nullptr, nullptr);
    settling = g_hash_table_new_full(nullptr, nullptr, nullptr, (GDestroyNotify)g_variant_unref);
    keeper = link_new(channel_new(INHERITED_FD, true), &handlers,
                      g_thread_pool_new(serve_arrival, nullptr, -1, false, nullptr));
    for (;;)
        g_main_context_iteration(nullptr, true);
}
