/* The side of whoever decides requests. */
#include "lib/private.h"

static char *requests_folder(const Store *store)
{
    return store && store_is_locked(store) ? store_file(store, STORE_REQUESTS) : nullptr;
}

static bool is_id(const char *name)
{
    return *name && !name[strspn(name, "0123456789abcdef")];
}

GVariant *berth_host_list_requests(BerthHost *host, GCancellable *cancellable, GError **error)
{
    GVariantBuilder list = G_VARIANT_BUILDER_INIT(G_VARIANT_TYPE("aa{sv}"));
    g_autoptr(GPtrArray) names = store_list();
    FOR_EACH (const char, name, names) {
        g_autoptr(Store) store = store_open(name, nullptr);
        g_autofree char *folder = requests_folder(store);
        g_autoptr(GDir) entries = folder ? g_dir_open(folder, 0, nullptr) : nullptr;
        for (const char *id; entries && (id = g_dir_read_name(entries));) {
            g_autofree char *path = path_join(folder, id);
            g_autoptr(GVariant) request = variant_load(path, "a{sv}");
            if (is_id(id) && g_variant_n_children(request) > 0)
                g_variant_builder_add_value(&list, request);
        }
    }
    return g_variant_ref_sink(g_variant_builder_end(&list));
}

gboolean berth_host_decide(BerthHost *host, const char *id, gboolean approve, GCancellable *cancellable,
                           GError **error)
{
    g_autoptr(GPtrArray) names = store_list();
    FOR_EACH (const char, name, names) {
        g_autoptr(Store) store = store_open(name, nullptr);
        g_autofree char *folder = is_id(id) ? requests_folder(store) : nullptr;
        g_autofree char *path = folder ? path_join(folder, id) : nullptr;
        int fd = path && access(path, F_OK) == 0 ? store_connect(store) : -1;
        if (fd < 0)
            continue;
        g_autoptr(BerthWorkspace) workspace = berth_workspace_new(name);
        g_autoptr(Channel) channel = keeper_greet(fd);
        return keeper_call(workspace, channel, MSG_DECIDE, g_variant_new("(^ayb)", id, approve), cancellable,
                           error);
    }
    return fail(error, BERTH_ERROR_NOT_FOUND, NO_SUCH_REQUEST_MESSAGE, id);
}
