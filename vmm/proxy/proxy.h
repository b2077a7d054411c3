/*
 * berth-proxy: the keeper's helper for connections, started with the first of them. It is a process of its
 * own so that keepers do without GIO and libsoup. A thread takes each connection as far as its server; from
 * there on the main loop moves its bytes.
 */
#pragma once

#include "net/allowlist.h"

#include <gio/gio.h>

#define MAX_CONNECTIONS 512
#define MAX_HEAD_SIZE ((gsize)64 * 1024)
#define HANDSHAKE_DEADLINE_S 30

/* Counted with g_atomic_rc_box_acquire() and connection_release(). */
typedef struct {
    guint scope;
    GSocketConnection *client;
    GBufferedInputStream *input; /* from the client */
    GCancellable *cancellable;
    _Atomic bool wants_tunnel; /* the client has asked for one, by CONNECT or SOCKS */

    /* Written under the proxy's lock. */
    char *host;
    guint port;
    bool admitted;
    char *address; /* that was checked, and is being connected to */
    GSocketConnection *server;
    guint senders; /* its thread and its upload, while they may have something for the server */
} Connection;

/* proxy-main.c */

void connection_release(gpointer connection);
/* Makes `host` the connection's destination. Refusals are BERTH_ERROR_POLICY, and are reported to the keeper.
 */
[[nodiscard]] bool connection_check_host(Connection *connection, const char *host, guint port,
                                         GError **error);
[[nodiscard]] bool connection_check_address(Connection *connection, const char *address);
[[nodiscard]] bool connection_refuse_as_private(Connection *connection, GError **error);
void connection_report_allowed(Connection *connection);
/* Takes `server`. */
[[nodiscard]] bool connection_set_server(Connection *connection, GSocketConnection *server, GError **error);
/* Has the main loop copy what the server sends, and with `both_ways` what the client sends too. */
void connection_start_pumps(Connection *connection, bool both_ways);

/* dial.c */

/* How a plain HTTP request must be sent. */
typedef struct {
    bool to_proxy;     /* the server is the host's HTTP proxy */
    char *credentials; /* for that, in base64; or NULL */
} Upstream;

/* Judges, resolves and connects. `upstream` is NULL for a tunnel. */
[[nodiscard]] bool connection_dial(Connection *connection, const char *host, guint port, Upstream *upstream,
                                   GError **error);

/* handshake.c */

/* `port` is 0 when the client speaks a proxy protocol. */
void connection_serve(Connection *connection, const char *host, guint port);
/* The next `count` bytes of the client, without taking them, or NULL. */
const guint8 *client_peek(Connection *connection, gsize count);
/* Takes the client's bytes up to and including `end`; NULL when that is not within MAX_HEAD_SIZE. */
char *client_read_until(Connection *connection, const char *end);
[[nodiscard]] bool send_all(Connection *connection, GSocketConnection *to, const void *data, gsize size);
/* Passes the next `count` bytes of the client on to the server. */
[[nodiscard]] bool forward_bytes(Connection *connection, guint64 count);
/* Closing a socket with unread bytes in it resets the connection, and the client may then miss the answer. */
void client_drain(Connection *connection);
void start_tunnel(Connection *connection);
void send_last_words(Connection *connection, const void *data, gsize size);

/* http.c */

void http_serve(Connection *connection);
void http_send_failure(Connection *connection, const GError *error);
