#include "keeper/ingress.h"

#include "base/listener.h"
#include "base/tunnel.h"
#include "util/values.h"

static constexpr guint MAX_CONNECTIONS = 256;

typedef struct {
    Ingress *ingress;
    guint port; /* inside */
    int fd;     /* until the listener takes it */
    Listener *listener;
} Port;

struct Ingress {
    Agent *agent;
    GPtrArray *ports;
    GHashTable *dialling; /* connections that the agent has yet to make inside */
    guint connections;
    guint open_replies; /* connections on which the sandbox may have more to say */
};

/* Counted: by `dialling`, and then by each of its directions. */
typedef struct {
    Ingress *ingress;
    int fd;
} Connection;

static void connection_clear(gpointer data)
{
    Connection *connection = data;
    connection->ingress->connections--;
    close_fd(&connection->fd);
}

static void connection_unref(gpointer connection)
{
    g_rc_box_release_full(connection, connection_clear);
}

static void end_reply(gpointer data)
{
    Connection *connection = data;
    connection->ingress->open_replies--;
    connection_unref(connection);
}

static bool on_dialled(Message *message, gpointer data)
{
    Connection *connection = data;
    Ingress *ingress = connection->ingress;
    if (message->n_fds == 1 && socket_is_connection(message->fds[0])) {
        ingress->open_replies++;
        tunnel_start_one_way(connection->fd, message->fds[0], connection_unref, g_rc_box_acquire(connection));
        tunnel_start_one_way(message->fds[0], connection->fd, end_reply, g_rc_box_acquire(connection));
        close_fd(&connection->fd);
    }
    g_hash_table_remove(ingress->dialling, connection);
    return true;
}

static void on_accepted(int accepted, gpointer data)
{
    const Port *port = data;
    Ingress *ingress = port->ingress;
    auto_fd fd = accepted;
    /* Until the sandbox has ended its reply in order. */
    tcp_reset_on_close(fd);
    if (ingress->connections >= MAX_CONNECTIONS)
        return;
    Connection *connection = g_rc_box_new(Connection);
    *connection = (Connection){ingress, g_steal_fd(&fd)};
    ingress->connections++;
    g_hash_table_add(ingress->dialling, connection);
    agent_request(ingress->agent, MSG_DIAL, g_variant_new("(u^ayq)", 0, "", port->port), nullptr, 0,
                  on_dialled, connection);
}

static void port_free(gpointer data)
{
    Port *port = data;
    g_clear_pointer(&port->listener, listener_free);
    close_fd(&port->fd);
    g_free(port);
}

static bool publish(Ingress *ingress, const char *pair, GError **error)
{
    guint host_port, inner_port;
    if (!parse_port_pair(pair, &host_port, &inner_port, error))
        return false;
    int fd = tcp_listen("127.0.0.1", host_port);
    if (fd < 0)
        return fail(error, BERTH_ERROR_FAILED,
                    "cannot publish on 127.0.0.1:%u: %s; free that port, or choose another with -p",
                    host_port, strerrordesc_np(errno));
    Port *port = g_new(Port, 1);
    *port = (Port){.ingress = ingress, .port = inner_port, .fd = fd};
    g_ptr_array_add(ingress->ports, port);
    return true;
}

Ingress *ingress_new(const GPtrArray *published, GError **error)
{
    Ingress *ingress = g_new(Ingress, 1);
    *ingress = (Ingress){
        .ports = g_ptr_array_new_with_free_func(port_free),
        .dialling = g_hash_table_new_full(nullptr, nullptr, connection_unref, nullptr),
    };
    FOR_EACH (const char, pair, published) {
        if (!publish(ingress, pair, error)) {
            ingress_free(ingress);
            return nullptr;
        }
    }
    return ingress;
}

void ingress_free(Ingress *ingress)
{
    g_ptr_array_unref(ingress->ports);
    g_hash_table_unref(ingress->dialling);
    g_free(ingress);
}

void ingress_open(Ingress *ingress, Agent *agent)
{
    ingress->agent = agent;
    FOR_EACH (Port, port, ingress->ports)
        port->listener = listener_new(g_steal_fd(&port->fd), on_accepted, port);
}

bool ingress_is_drained(const Ingress *ingress)
{
    return ingress->open_replies == 0;
}
