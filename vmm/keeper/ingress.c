/* Ports of the sandbox, served on the host's loopback. */
#include "keeper/keeper.h"

#include "base/tunnel.h"
#include "util/values.h"

#include <sys/socket.h>

#define MAX_VISITORS 256

typedef struct {
    Ingress *ingress;
    int fd;
    guint port;
    Watch *watch;
} Published;

/* The main loop never runs again after one with visitors is freed. */
struct Ingress {
    Keeper *keeper;
    GPtrArray *ports;
    GHashTable *waiting; /* visitors whom the agent has yet to connect */
    guint visitors;
    guint replies; /* visitors to whom the sandbox may have more to say */
};

/* Counted: by `waiting`, and then by each direction of its connection. */
typedef struct {
    Ingress *ingress;
    int fd;
} Visitor;

static void visitor_clear(gpointer data)
{
    Visitor *visitor = data;
    visitor->ingress->visitors--;
    close_fd(&visitor->fd);
}

static void visitor_release(gpointer visitor)
{
    g_rc_box_release_full(visitor, visitor_clear);
}

static void end_reply(gpointer data)
{
    Visitor *visitor = data;
    visitor->ingress->replies--;
    visitor_release(visitor);
}

/* The agent makes the connection and hands it out. A socket of the host's network never goes in. */
static bool on_dialled(Message *message, gpointer data)
{
    Visitor *visitor = data;
    Ingress *ingress = visitor->ingress;
    if (message->n_fds == 1 && socket_is_connection(message->fds[0])) {
        ingress->replies++;
        tunnel_start_one_way(visitor->fd, message->fds[0], visitor_release, g_rc_box_acquire(visitor));
        tunnel_start_one_way(message->fds[0], visitor->fd, end_reply, g_rc_box_acquire(visitor));
        close_fd(&visitor->fd);
    }
    g_hash_table_remove(ingress->waiting, visitor);
    return true;
}

static void on_connection(gpointer data)
{
    const Published *published = data;
    Ingress *ingress = published->ingress;
    auto_fd fd = accept4(published->fd, nullptr, nullptr, SOCK_CLOEXEC);
    if (fd < 0)
        return;
    /* Until the sandbox has ended its reply in order. */
    tcp_reset_on_close(fd);
    if (ingress->visitors >= MAX_VISITORS)
        return;
    Visitor *visitor = g_rc_box_new(Visitor);
    *visitor = (Visitor){ingress, g_steal_fd(&fd)};
    ingress->visitors++;
    g_hash_table_add(ingress->waiting, visitor);
    sandbox_request(ingress->keeper->sandbox, MSG_DIAL, g_variant_new_uint16((guint16)published->port),
                    nullptr, 0, on_dialled, visitor);
}

static void published_free(gpointer data)
{
    Published *published = data;
    watch_clear(&published->watch);
    close_fd(&published->fd);
    g_free(published);
}

static bool publish(Ingress *ingress, const char *pair, GError **error)
{
    guint host_port, port;
    if (!parse_port_pair(pair, &host_port, &port, error))
        return false;
    int fd = tcp_listen("127.0.0.1", host_port);
    if (fd < 0)
        return fail(error, BERTH_ERROR_FAILED,
                    "cannot publish on 127.0.0.1:%u: %s; free that port, or choose another with -p",
                    host_port, strerrordesc_np(errno));
    Published *published = g_new(Published, 1);
    *published = (Published){ingress, fd, port, watch_new(fd, 0, on_connection, published)};
    g_ptr_array_add(ingress->ports, published);
    return true;
}

Ingress *ingress_new(Keeper *keeper, GError **error)
{
    Ingress *ingress = g_new(Ingress, 1);
    *ingress = (Ingress){keeper, g_ptr_array_new_with_free_func(published_free),
                         .waiting = g_hash_table_new_full(nullptr, nullptr, visitor_release, nullptr)};
    FOR_EACH (const char, pair, keeper->definition->published) {
        if (!publish(ingress, pair, error)) {
            ingress_free(ingress);
            return nullptr;
        }
    }
    return ingress;
}

void ingress_open(Ingress *ingress)
{
    FOR_EACH (const Published, published, ingress->ports)
        watch_set(published->watch, G_IO_IN);
}

bool ingress_has_replied(const Ingress *ingress)
{
    return ingress->replies == 0;
}

void ingress_free(Ingress *ingress)
{
    g_ptr_array_unref(ingress->ports);
    g_hash_table_unref(ingress->waiting);
    g_free(ingress);
}
