/*
 * Lists the requests that wait for a person's approval, and passes a decision on. A running keeper has a file
 * for each of its requests, named by the id. Files that a dead keeper left behind do not count.
 */
#include "lib/private.h"

/* NULL for a workspace that has gone meanwhile, or has no keeper. */
static Store *open_running(const char *name)
{
    g_autoptr(Store) store = store_open(name, nullptr);
    if (!store || !store_is_locked(store))
        return nullptr;
    return g_steal_pointer(&store);
}

static bool is_id(const char *name)
{
    return *name && !name[strspn(name, "0123456789abcdef")];
}

static void add_requests(const Store *store, GVariantBuilder *list)
{
    g_autofree char *folder = store_file(store, STORE_REQUESTS);
    g_autoptr(GPtrArray) ids = names_in_folder(folder);
    FOR_EACH (const char, id, ids) {
        if (!is_id(id))
            continue;
        g_autofree char *path = path_join(folder, id);
        /* It is empty if it was decided since the folder was read. */
        g_autoptr(GVariant) request = variant_load(path, "a{sv}");
        if (g_variant_n_children(request) > 0)
            g_variant_builder_add_value(list, request);
    }
}

GVariant *berth_host_list_requests(BerthHost *host, GCancellable *cancellable, GError **error)
{
    GVariantBuilder list = G_VARIANT_BUILDER_INIT(G_VARIANT_TYPE("aa{sv}"));
    g_autoptr(GPtrArray) names = store_list();
    FOR_EACH (const char, name, names) {
        g_autoptr(Store) store = open_running(name);
        if (store)
            add_requests(store, &list);
    }
    return g_variant_ref_sink(g_variant_builder_end(&list));
}

static Store *find_request(const char *id)
{
    if (!is_id(id))
        return nullptr;
    g_autofree char *file = path_join(STORE_REQUESTS, id);
    g_autoptr(GPtrArray) names = store_list();
    FOR_EACH (const char, name, names) {
        g_autoptr(Store) store = open_running(name);
        if (store && faccessat(store->dir, file, F_OK, 0) == 0)
            return g_steal_pointer(&store);
    }
    return nullptr;
}

gboolean berth_host_decide(BerthHost *host, const char *id, gboolean approve, GCancellable *cancellable,
                           GError **error)
{
    if (g_cancellable_set_error_if_cancelled(cancellable, error))
        return false;
    g_autoptr(Store) store = find_request(id);
    if (!store)
        return fail(error, BERTH_ERROR_NOT_FOUND, NO_SUCH_REQUEST_MESSAGE, id);
    int fd = store_connect(store);
    if (fd < 0)
        return fail_errno(error, "cannot reach the keeper of workspace '%s'", store->name);
    g_autoptr(BerthWorkspace) workspace = berth_workspace_new(store->name);
    g_autoptr(Channel) channel = keeper_greet(fd);
    return keeper_call(workspace, channel, MSG_DECIDE, g_variant_new("(^ayb)", id, approve), cancellable,
                       error);
}
