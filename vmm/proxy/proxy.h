/*
 * berth-proxy makes the connections that a sandbox may have. The keeper starts it with the first of them, and
 * hands it each client's socket. A thread takes a connection as far as its server; from there on the main
 * loop moves its bytes.
 *
 * It is a process of its own because it parses what hostile commands send. It runs under proxy_filter, with
 * no access to files or Unix sockets, and leaves name lookups to a child (resolver.h).
 */
#pragma once

#include "net/allowlist.h"
#include "wire/link.h"

#include <gio/gio.h>

constexpr guint MAX_CONNECTIONS = 512;
constexpr gsize MAX_HEAD_SIZE = (gsize)64 * 1024;
constexpr guint HANDSHAKE_DEADLINE_S = 30;

/* Counted with g_atomic_rc_box_acquire(). */
typedef struct {
    guint scope;
    GSocketConnection *client;
    GBufferedInputStream *input; /* from the client */
    GCancellable *cancellable;
    bool is_redirected;        /* the client speaks no proxy protocol */
    _Atomic bool wants_tunnel; /* the client has asked for one, by CONNECT or SOCKS */

    /* Written under the lock of connections.c. */
    char *host;
    guint port;
    bool admitted;
    char *address; /* that was checked, and is being connected to */
    GSocketConnection *server;
    guint senders; /* its thread and its upload, while they may have something for the server */
} Connection;

static inline int fd_of(GSocketConnection *stream)
{
    return g_socket_get_fd(g_socket_connection_get_socket(stream));
}

/* connections.c: the open connections, and the rules that they are held to. */

/* Serves the keeper on the socket `fd`, from the main loop. The process exits when the keeper has gone. */
void connections_serve(int fd);
/* Makes `host` the connection's destination. Refusals are BERTH_ERROR_POLICY, and are reported to the keeper.
 */
[[nodiscard]] bool connection_check_host(Connection *connection, const char *host, guint port,
                                         GError **error);
/* Whether a rule allows the host by its own name. */
[[nodiscard]] bool connection_rule_names(const Connection *connection, const char *host, guint port);
[[nodiscard]] bool connection_check_address(Connection *connection, const char *address);
[[nodiscard]] bool connection_refuse_as_private(Connection *connection, GError **error);
void connection_report_allowed(Connection *connection);
/* Takes `server`. */
[[nodiscard]] bool connection_set_server(Connection *connection, GSocketConnection *server, GError **error);

/* What the main loop can take over from a connection's thread. */
typedef enum {
    RELAY_DOWNLOAD,      /* all that the server sends */
    RELAY_UPLOAD,        /* all that the client sends from now on */
    RELAY_END_OF_UPLOAD, /* none of that: the server is only told that the client has ended, and how */
} Relay;
void connection_relay(Connection *connection, Relay relay);

/* dial.c */

/* How a plain HTTP request must be sent. */
typedef struct {
    bool to_proxy;     /* the server is the host's HTTP proxy */
    char *credentials; /* for that, in base64; or NULL */
} Upstream;

/* The names of the variables that choose the host's proxy, up to a NULL. */
extern const char *const upstream_variables[];

/* Judges, resolves and connects. `upstream` is NULL for a tunnel. */
[[nodiscard]] bool connection_dial(Connection *connection, const char *host, guint port, Upstream *upstream,
                                   GError **error);

/* inside.c */

void inside_set_keeper(Link *link);
/* From a connection's thread. NULL when nothing listens there. */
GSocketConnection *inside_connect(guint scope, const char *host, guint port);
void inside_take_answer(Message *message);

/* records.c */

void records_look_up(Link *keeper, const Message *request);

/* client.c: blocking I/O in a connection's thread. */

/* The next `count` bytes of the client, without taking them, or NULL. */
const guint8 *client_peek(Connection *connection, gsize count);
/* Takes bytes that were peeked at. */
void client_skip(Connection *connection, gsize count);
/* Takes the client's bytes up to and including `end`; NULL when that is not within MAX_HEAD_SIZE. */
char *client_read_until(Connection *connection, const char *end);
[[nodiscard]] bool send_all(Connection *connection, GSocketConnection *to, const void *data, gsize size);
/* Passes the next `count` bytes of the client on to the server. */
[[nodiscard]] bool forward_bytes(Connection *connection, guint64 count);
/* Sends the client `reply`, and leaves both directions to the main loop. */
void start_tunnel(Connection *connection, const void *reply, gsize size);
/* Sends the client `reply`, and ends the connection in order. */
void send_final_reply(Connection *connection, const void *reply, gsize size);

/* handshake.c */

/* `port` is 0 when the client speaks a proxy protocol. A connection that this leaves unanswered is reset. */
void connection_serve(Connection *connection, const char *host, guint port);

/* socks.c */

constexpr guint8 SOCKS_VERSION = 5;
void socks_serve(Connection *connection);

/* http.c */

void http_serve(Connection *connection);
void http_send_failure(Connection *connection, const GError *error);
