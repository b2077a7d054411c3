/* What can be told about workspaces from their files, without waking their keepers. */
#include "lib/private.h"

#include "policy/audit.h"
#include "workspace/places.h"

static void put_number(GVariantBuilder *object, const char *key, guint64 number)
{
    if (number)
        g_variant_builder_add(object, "{sv}", key, g_variant_new_int64((gint64)number));
}

/* Each item up to `stop`. */
static void put_list(GVariantBuilder *object, const char *key, const GPtrArray *items, const char *stop)
{
    GVariantBuilder list = G_VARIANT_BUILDER_INIT(G_VARIANT_TYPE_STRING_ARRAY);
    FOR_EACH (const char, item, items)
        g_variant_builder_add_value(
            &list, g_variant_new_take_string(g_utf8_make_valid(item, (gssize)strcspn(item, stop))));
    g_variant_builder_add(object, "{sv}", key, g_variant_builder_end(&list));
}

static void describe_definition(GVariantBuilder *object, const Spec *spec)
{
    GVariantBuilder shares = G_VARIANT_BUILDER_INIT(G_VARIANT_TYPE("aa{sv}"));
    FOR_EACH (const Share, share, spec->shares) {
        g_variant_builder_open(&shares, G_VARIANT_TYPE_VARDICT);
        put_text(&shares, "source", share->source);
        put_text(&shares, "target", share->target);
        put_text(&shares, "mode", share_mode_names[share->mode]);
        g_variant_builder_close(&shares);
    }
    put_text(object, "profile", spec->read_only ? "read-only" : "workspace-write");
    g_variant_builder_add(object, "{sv}", "shares", g_variant_builder_end(&shares));
    put_list(object, "hidden", spec->hidden, "");
    put_list(object, "protected", spec->protected, "");
    put_list(object, "unprotected", spec->unprotected, "");
    put_list(object, "hosts", spec->hosts, "");
    put_list(object, "published", spec->published, "");
    put_list(object, "env", spec->env, "=");
    put_text(object, "workdir", spec->workdir);
    put_number(object, "memory", spec->memory);
    put_number(object, "cpus", spec->cpus);
    put_number(object, "pids", spec->pids);
    put_number(object, "timeout_ms", spec->timeout_ms);
    put_number(object, "format", spec->format);
}

/* Why a workspace without a keeper is broken, or NULL. A restart of the host merely stops it. */
static const char *find_failure(const Status *status)
{
    g_autofree char *boot = status->boot_id ? host_boot_id() : NULL;
    if (!boot || !g_str_equal(boot, status->boot_id))
        return NULL;
    return status->failure ? status->failure : "its keeper was killed";
}

static GVariant *describe(const Store *store)
{
    g_autoptr(GError) damage = NULL;
    gboolean locked = store_is_locked(store);
    g_autoptr(Status) status = store_read_status(store);
    g_autoptr(Spec) spec = store_read_spec(store, &damage);
    gboolean running = locked && status->pid && !status->failure;
    const char *failure = running ? NULL : damage ? damage->message : find_failure(status);
    BackendKind backend = running ? status->backend : spec ? spec->last_backend : BACKEND_UNSET;

    GVariantBuilder object = G_VARIANT_BUILDER_INIT(G_VARIANT_TYPE_VARDICT);
    put_text(&object, "name", store->name);
    put_text(&object, "state", running ? "running" : failure ? "broken" : "stopped");
    put_text(&object, "backend", backend ? backend_names[backend] : "none");
    g_variant_builder_add(
        &object, "{sv}", "pid",
        g_variant_new_maybe(G_VARIANT_TYPE_INT64, running ? g_variant_new_int64(status->pid) : NULL));
    put_text(&object, "failure", failure);
    put_text(&object, "accel", spec && spec->accel ? accel_names[spec->accel] : NULL);
    put_text(&object, "transport", running ? status->transport : NULL);
    put_text(&object, "reason", running ? status->reason : NULL);
    if (spec)
        describe_definition(&object, spec);
    return g_variant_builder_end(&object);
}

GVariant *berth_workspace_inspect(BerthWorkspace *workspace, GError **error)
{
    g_autoptr(Store) store = store_open(workspace->name, error);
    return store ? g_variant_ref_sink(describe(store)) : NULL;
}

GVariant *berth_list_workspaces(void)
{
    GVariantBuilder list = G_VARIANT_BUILDER_INIT(G_VARIANT_TYPE("aa{sv}"));
    g_autoptr(GPtrArray) names = store_list();
    FOR_EACH (const char, name, names) {
        g_autoptr(Store) store = store_open(name, NULL);
        if (store)
            g_variant_builder_add_value(&list, describe(store));
    }
    return g_variant_ref_sink(g_variant_builder_end(&list));
}

char *berth_workspace_read_log(BerthWorkspace *workspace, GError **error)
{
    g_autoptr(Store) store = workspace->name ? store_open(workspace->name, error) : NULL;
    if (workspace->name && !store)
        return NULL;
    g_autofree char *path =
        store ? store_file(store, STORE_AUDIT_LOG) : path_join(state_folder(), AUDIT_RUNS_FILE);
    g_autofree char *older_path = g_strconcat(path, AUDIT_OLDER_SUFFIX, NULL);
    g_autofree char *older = NULL;
    g_autofree char *newer = NULL;
    g_file_get_contents(older_path, &older, NULL, NULL);
    g_file_get_contents(path, &newer, NULL, NULL);
    return g_strconcat(older ? older : "", newer, NULL);
}
