/*
 * The proxy's open connections, and its side of the talk with the keeper. The keeper sends rules and clients'
 * sockets, and hears each verdict. A change of the rules resets the connections that it forbids.
 */
#include "proxy/proxy.h"

#include "base/tunnel.h"

#include <sys/socket.h>

static Link *keeper;
/* Guards these three, and the members of a connection that say where it leads. */
static GMutex lock;
static Allowlist *allowlist;
static GHashTable *connections;
static GHashTable *drain_requests; /* the body of each unanswered MSG_DRAIN, by its id */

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

static void connection_release(gpointer connection)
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
    g_debug("%s port %u is %s for scope %u", connection->host, connection->port,
            *wanted_rule ? "refused" : "allowed", connection->scope);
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
    bool needs_prefix = !host_is_address(connection->host) && !host_is_localhost(connection->host);
    return refuse(connection, needs_prefix ? PRIVATE_PREFIX : "", error);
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
    if (!allowed)
        return refuse(connection, "", error);
    return true;
}

bool connection_rule_names(const Connection *connection, const char *host, guint port)
{
    [[maybe_unused]] g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&lock);
    return allowlist_names_host(allowlist, connection->scope, host, port);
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

static gboolean answer_if_drained(gpointer id, gpointer body, gpointer unused)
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
static gboolean answer_drained(gpointer unused)
{
    [[maybe_unused]] g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&lock);
    g_hash_table_foreach_remove(drain_requests, answer_if_drained, nullptr);
    return G_SOURCE_REMOVE;
}

static void release_sender(gpointer data)
{
    Connection *connection = data;
    g_mutex_lock(&lock);
    connection->senders--;
    if (g_hash_table_size(drain_requests) > 0)
        in_main_loop(answer_drained, nullptr);
    g_mutex_unlock(&lock);
    connection_release(connection);
}

static gboolean relay_download(gpointer data)
{
    Connection *connection = data;
    tunnel_start_one_way(fd_of(connection->server), fd_of(connection->client), connection_release,
                         connection);
    return G_SOURCE_REMOVE;
}

static gboolean relay_upload(gpointer data)
{
    Connection *connection = data;
    tunnel_start_one_way(fd_of(connection->client), fd_of(connection->server), release_sender, connection);
    return G_SOURCE_REMOVE;
}

static gboolean relay_end_of_upload(gpointer data)
{
    Connection *connection = data;
    if (socket_was_reset(fd_of(connection->client))) {
        tunnel_reset(fd_of(connection->server), release_sender, connection);
    } else {
        socket_finish(fd_of(connection->server));
        tunnel_discard(fd_of(connection->client), release_sender, connection);
    }
    return G_SOURCE_REMOVE;
}

void connection_relay(Connection *connection, Relay relay)
{
    static const GSourceFunc starters[] = {
        [RELAY_DOWNLOAD] = relay_download,
        [RELAY_UPLOAD] = relay_upload,
        [RELAY_END_OF_UPLOAD] = relay_end_of_upload,
    };
    [[maybe_unused]] g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&lock);
    if (relay != RELAY_DOWNLOAD)
        connection->senders++;
    in_main_loop(starters[relay], g_atomic_rc_box_acquire(connection));
}

/* What a thread is given. */
typedef struct {
    Connection *connection;
    char *host;
    guint16 port;
} Handshake;

static void run_handshake(gpointer data, gpointer unused)
{
    g_autofree Handshake *handshake = data;
    connection_serve(handshake->connection, handshake->host, handshake->port);
    release_sender(handshake->connection);
    g_free(handshake->host);
}

static Connection *connection_new(GSocket *socket)
{
    g_socket_set_timeout(socket, HANDSHAKE_DEADLINE_S);
    Connection *connection = g_atomic_rc_box_new0(Connection);
    connection->client = g_socket_connection_factory_create_connection(socket);
    GInputStream *input = g_io_stream_get_input_stream(G_IO_STREAM(connection->client));
    connection->input = G_BUFFERED_INPUT_STREAM(g_buffered_input_stream_new_sized(input, MAX_HEAD_SIZE));
    connection->cancellable = g_cancellable_new();
    connection->senders = 1;
    return connection;
}

/* The agent has made the socket reset when it is closed, so that is what a client gets if it is dropped here.
 */
static void take_connection(Message *message, GThreadPool *threads)
{
    [[maybe_unused]] g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&lock);
    if (message->n_fds != 1 || !socket_is_connection(message->fds[0]))
        return;
    if (g_hash_table_size(connections) >= MAX_CONNECTIONS) {
        g_debug("a connection is refused, because %u are open", MAX_CONNECTIONS);
        return;
    }
    g_autoptr(GSocket) socket = g_socket_new_from_fd(message->fds[0], nullptr);
    if (!socket)
        return;
    message->fds[0] = -1; /* The socket owns it now. */
    Handshake *handshake = g_new(Handshake, 1);
    handshake->connection = connection_new(socket);
    g_variant_get(message->body, "(u^ayq)", &handshake->connection->scope, &handshake->host,
                  &handshake->port);
    g_hash_table_add(connections, handshake->connection);
    /* Without a new thread it stays queued for one of the others. */
    (void)g_thread_pool_push(threads, handshake, nullptr);
}

static void reset_if_forbidden(gpointer key, gpointer value, gpointer unused)
{
    const Connection *connection = key;
    if (!connection->admitted || is_allowed(connection))
        return;
    g_debug("the connection to %s is reset, because no rule allows it any more", connection->host);
    socket_reset(fd_of(connection->client));
    /* An upload that has ended, as that of a command which has exited, may still be in the kernel's queue. */
    if (connection->server && connection->senders == 0)
        (void)shutdown(fd_of(connection->server), SHUT_RD); /* It fails only if the server has gone. */
    else if (connection->server)
        socket_reset(fd_of(connection->server));
    g_cancellable_cancel(connection->cancellable);
}

static void take_rules(const Message *message)
{
    [[maybe_unused]] g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&lock);
    guint scope;
    g_autofree const char **rules = nullptr;
    g_variant_get(message->body, "(u^a&ay)", &scope, &rules);
    allowlist_set(allowlist, scope, rules);
    g_hash_table_foreach(connections, reset_if_forbidden, nullptr);
    link_answer(keeper, message->id, nullptr);
}

static void take_drain_request(const Message *message)
{
    [[maybe_unused]] g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&lock);
    g_hash_table_insert(drain_requests, GUINT_TO_POINTER(message->id), g_variant_ref(message->body));
    in_main_loop(answer_drained, nullptr);
}

static void on_message(Link *link, Message *message, gpointer threads)
{
    if (message->type == MSG_CONNECT)
        take_connection(message, threads);
    else if (message->type == MSG_DRAIN)
        take_drain_request(message);
    else if (message->type == MSG_HOST_RULES)
        take_rules(message);
    else if (message->type == MSG_DIALLED)
        inside_take_answer(message);
    else if (message->type == MSG_RECORDS)
        records_look_up(keeper, message);
}

static void on_closed(Link *link, const GError *reason, gpointer unused)
{
    _exit(EXIT_SUCCESS);
}

void connections_serve(int fd)
{
    static const LinkHandlers handlers = {on_message, on_closed};
    allowlist = allowlist_new();
    connections = g_hash_table_new(nullptr, nullptr);
    drain_requests = g_hash_table_new_full(nullptr, nullptr, nullptr, (GDestroyNotify)g_variant_unref);
    /* A pool that is not exclusive starts no thread yet, and so cannot fail. */
    GThreadPool *threads = g_thread_pool_new(run_handshake, nullptr, -1, false, nullptr);
    keeper = link_new(channel_new(fd, true), &handlers, threads);
    inside_set_keeper(keeper);
}
