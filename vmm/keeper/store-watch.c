#include "keeper/store-watch.h"

struct StoreWatch {
    const Store *store;
    Callback gone;
    guint timer;
};

static gboolean look(gpointer data)
{
    StoreWatch *watch = data;
    g_autoptr(GError) error = nullptr;
    if (store_check_in_place(watch->store, &error))
        return G_SOURCE_CONTINUE;
    watch->timer = 0;
    callback_run(watch->gone, error);
    return G_SOURCE_REMOVE;
}

StoreWatch *store_watch_new(const Store *store, Callback gone)
{
    StoreWatch *watch = g_new(StoreWatch, 1);
    *watch = (StoreWatch){store, gone, g_timeout_add_seconds(1, look, watch)};
    return watch;
}

void store_watch_free(StoreWatch *watch)
{
    g_clear_handle_id(&watch->timer, g_source_remove);
    g_free(watch);
}
