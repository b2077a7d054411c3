#include "keeper/network.h"

#include "keeper/ingress.h"

static constexpr guint STOP_PATIENCE_S = 2;

struct Network {
    const AuditLog *audit;
    Agent *agent;
    Egress *egress;
    Ingress *ingress;
    GQueue drains;
    Callback on_all_drained;
};

typedef struct {
    GSource source; /* ready when it is complete or late */
    Network *network;
    guint ticket;
    bool includes_ports;
    Callback done;
} Drain;

Network *network_new(const Spec *definition, const AuditLog *audit, GError **error)
{
    Ingress *ingress = ingress_new(definition->published, error);
    if (!ingress)
        return nullptr;
    Network *network = g_new(Network, 1);
    *network = (Network){.audit = audit, .ingress = ingress};
    return network;
}

void network_free(Network *network)
{
    g_clear_pointer(&network->egress, egress_free);
    ingress_free(network->ingress);
    g_free(network);
}

void network_start(Network *network, Agent *agent, const GPtrArray *hosts, Client *to_warn, Callback done)
{
    network->agent = agent;
    network->egress = egress_new(agent, network->audit);
    if (hosts->len > 0)
        egress_set_hosts(network->egress, hosts, to_warn, done);
    else
        callback_run(done, nullptr);
}

void network_open_ports(Network *network)
{
    ingress_open(network->ingress, network->agent);
}

Egress *network_egress(const Network *network)
{
    return network->egress;
}

static bool is_drained(const Network *network, guint ticket, bool includes_ports)
{
    if (includes_ports && !ingress_is_drained(network->ingress))
        return false;
    return egress_is_drained(network->egress, ticket);
}

static void end_drain(Drain *drain)
{
    Network *network = drain->network;
    Callback done = drain->done;
    bool is_complete = is_drained(network, drain->ticket, drain->includes_ports);
    g_queue_remove(&network->drains, drain);
    g_source_destroy(&drain->source);
    g_source_unref(&drain->source);
    if (is_complete)
        callback_run(done, nullptr);
    else
        callback_fail(done, BERTH_ERROR_FAILED,
                      "the last of what the command sent over the network may be lost, as the other side had "
                      "not taken it yet; let the command wait for an answer before it exits");
    if (network->drains.length == 0)
        callback_run(callback_take(&network->on_all_drained), nullptr);
}

static gboolean prepare_drain(GSource *source, gint *timeout)
{
    const Drain *drain = (Drain *)source;
    *timeout = -1;
    return is_drained(drain->network, drain->ticket, drain->includes_ports);
}

static gboolean dispatch_drain(GSource *source, GSourceFunc callback, gpointer unused)
{
    end_drain((Drain *)source);
    return G_SOURCE_REMOVE;
}

static void set_patience(Drain *drain, guint seconds)
{
    g_source_set_ready_time(&drain->source, g_get_monotonic_time() + (gint64)seconds * G_USEC_PER_SEC);
}

void network_drain(Network *network, guint scope, bool ended, guint patience_s, Callback done)
{
    static GSourceFuncs functions = {.prepare = prepare_drain, .dispatch = dispatch_drain};
    guint ticket = egress_drain(network->egress, scope, ended);
    bool includes_ports = ended && scope == 0;
    if (is_drained(network, ticket, includes_ports)) {
        callback_run(done, nullptr);
        return;
    }
    Drain *drain = (Drain *)g_source_new(&functions, sizeof(Drain));
    drain->network = network;
    drain->ticket = ticket;
    drain->includes_ports = includes_ports;
    drain->done = done;
    set_patience(drain, patience_s);
    g_source_attach(&drain->source, nullptr);
    g_queue_push_tail(&network->drains, drain);
}

void network_give_up_drain(Network *network, gconstpointer data)
{
    for (const GList *item = network->drains.head; item; item = item->next) {
        Drain *drain = item->data;
        if (drain->done.data == data) {
            end_drain(drain);
            return;
        }
    }
}

void network_drain_all(Network *network, Callback done)
{
    for (const GList *item = network->drains.head; item; item = item->next)
        set_patience(item->data, STOP_PATIENCE_S);
    network_drain(network, 0, true, STOP_PATIENCE_S, (Callback){});
    if (network->drains.length == 0)
        callback_run(done, nullptr);
    else
        network->on_all_drained = done;
}

void network_close(Network *network)
{
    while (network->drains.length > 0)
        end_drain(g_queue_peek_head(&network->drains));
    if (network->egress)
        egress_close(network->egress);
}
