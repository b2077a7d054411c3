/*
 * A kernel goes on sending what a program wrote before it exited. Here those bytes are still in the sandbox
 * or the proxy, so whatever would end them waits. So does an exit for the verdicts that came before it.
 */
#include "keeper/keeper.h"

#define STOP_PATIENCE_MS 2000

struct Delivery {
    Keeper *keeper;
    guint ticket;
    gboolean with_visitors;
    guint timer; /* 0 once patience has run out */
    DeliveryDone done;
    gpointer data;
};

static gboolean is_complete(const Delivery *delivery)
{
    const Keeper *keeper = delivery->keeper;
    return egress_has_settled(keeper->egress, delivery->ticket) &&
           (!delivery->with_visitors || ingress_has_replied(keeper->ingress));
}

static gboolean on_late(gpointer data)
{
    ((Delivery *)data)->timer = 0;
    return G_SOURCE_REMOVE;
}

static void limit_patience(Delivery *delivery, guint patience_ms)
{
    g_clear_handle_id(&delivery->timer, g_source_remove);
    delivery->timer = g_timeout_add(patience_ms, on_late, delivery);
}

Delivery *delivery_await(Keeper *keeper, guint scope, gboolean ended, guint patience_ms, DeliveryDone done,
                         gpointer data)
{
    Delivery wanted = {keeper, egress_settle(keeper->egress, scope, ended), ended && scope == 0, .done = done,
                       .data = data};
    if (is_complete(&wanted))
        return NULL;
    Delivery *delivery = g_memdup2(&wanted, sizeof wanted);
    limit_patience(delivery, patience_ms);
    g_queue_push_tail(&keeper->deliveries, delivery);
    return delivery;
}

void delivery_end(Delivery *delivery)
{
    g_queue_remove(&delivery->keeper->deliveries, delivery);
    g_clear_handle_id(&delivery->timer, g_source_remove);
    if (delivery->done)
        delivery->done(is_complete(delivery), delivery->data);
    g_free(delivery);
}

void deliveries_check(Keeper *keeper)
{
    for (GList *item = keeper->deliveries.head, *next; item; item = next) {
        Delivery *delivery = item->data;
        next = item->next;
        if (!delivery->timer || is_complete(delivery))
            delivery_end(delivery);
    }
}

void deliveries_await_all(Keeper *keeper)
{
    for (GList *item = keeper->deliveries.head; item; item = item->next)
        limit_patience(item->data, STOP_PATIENCE_MS);
    delivery_await(keeper, 0, TRUE, STOP_PATIENCE_MS, NULL, NULL);
    for (deliveries_check(keeper); keeper->deliveries.length > 0; deliveries_check(keeper))
        g_main_context_iteration(NULL, TRUE);
}

void deliveries_give_up(Keeper *keeper)
{
    while (keeper->deliveries.length > 0)
        delivery_end(g_queue_peek_head(&keeper->deliveries));
}
