/*
 * A kernel goes on sending what a program wrote before it exited. Here those bytes are still in the sandbox
 * or the proxy, so whatever would end them waits. So does an exit for the verdicts that came before it.
 */
#include "keeper/keeper.h"

#define STOP_PATIENCE_S 2

struct Delivery {
    GSource source; /* ready when it is complete or late */
    Keeper *keeper;
    guint ticket;
    bool with_visitors;
    DeliveryDone done;
    gpointer data;
};

static bool is_complete(const Delivery *delivery)
{
    const Keeper *keeper = delivery->keeper;
    return egress_has_settled(keeper->egress, delivery->ticket) &&
           (!delivery->with_visitors || ingress_has_replied(keeper->ingress));
}

static gboolean prepare(GSource *source, gint *timeout)
{
    *timeout = -1;
    return is_complete((Delivery *)source);
}

static gboolean dispatch(GSource *source, GSourceFunc callback, gpointer unused)
{
    delivery_end((Delivery *)source);
    return G_SOURCE_REMOVE;
}

static void limit_patience(GSource *source, guint seconds)
{
    g_source_set_ready_time(source, g_get_monotonic_time() + (gint64)seconds * G_USEC_PER_SEC);
}

Delivery *delivery_await(Keeper *keeper, guint scope, bool ended, guint patience_s, DeliveryDone done,
                         gpointer data)
{
    static GSourceFuncs functions = {.prepare = prepare, .dispatch = dispatch};
    g_autoptr(GSource) source = g_source_new(&functions, sizeof(Delivery));
    Delivery *delivery = (Delivery *)source;
    delivery->keeper = keeper;
    delivery->ticket = egress_settle(keeper->egress, scope, ended);
    delivery->with_visitors = ended && scope == 0;
    delivery->done = done;
    delivery->data = data;
    if (is_complete(delivery))
        return nullptr;
    limit_patience(source, patience_s);
    g_source_attach(source, nullptr);
    g_queue_push_tail(&keeper->deliveries, delivery);
    return delivery;
}

void delivery_end(Delivery *delivery)
{
    g_queue_remove(&delivery->keeper->deliveries, delivery);
    if (delivery->done)
        delivery->done(is_complete(delivery), delivery->data);
    g_source_destroy(&delivery->source);
}

void deliveries_await_all(Keeper *keeper)
{
    for (GList *item = keeper->deliveries.head; item; item = item->next)
        limit_patience(item->data, STOP_PATIENCE_S);
    delivery_await(keeper, 0, true, STOP_PATIENCE_S, nullptr, nullptr);
    while (keeper->deliveries.length > 0)
        g_main_context_iteration(nullptr, true);
}

void deliveries_give_up(Keeper *keeper)
{
    while (keeper->deliveries.length > 0)
        delivery_end(g_queue_peek_head(&keeper->deliveries));
}
