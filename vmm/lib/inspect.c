/* What can be told about workspaces from their files, without waking their keepers. */
#include "lib/private.h"

#include "state/audit.h"
#include "util/places.h"

static void put_number(GVariantBuilder *object, const char *key, guint64 number)
{
    if (number)
        g_variant_builder_add(object, "{sv}", key, g_variant_new_int64((gint64)number));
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
    put_text(object, "image", spec->image);
    g_variant_builder_add(object, "{sv}", "root", g_variant_new_boolean(spec->root));
    put_text(object, "home", spec_home(spec));
    g_variant_builder_add(object, "{sv}", "allow_escalation", g_variant_new_boolean(spec->allow_escalation));
    put_number(object, "memory", spec->memory);
    put_number(object, "cpus", spec->cpus);
    put_number(object, "pids", spec->pids);
    put_number(object, "timeout_ms", spec->timeout_ms);
    put_number(object, "format", spec->format);
}

static GVariant *describe(const Store *store)
{
    g_autoptr(GError) damage = nullptr;

    g_autoptr(Status) status = store_read_status(store);
    g_autoptr(Spec) spec = store_read_spec(store, &damage);
    const char *failure = nullptr;
    bool running = state_of(store, status, &failure) == BERTH_STATE_RUNNING;
    failure = damage && !running ? damage->message : failure;
    BackendKind backend = running ? status->backend : spec ? spec->last_backend : BACKEND_UNSET;

    GVariantBuilder object = G_VARIANT_BUILDER_INIT(G_VARIANT_TYPE_VARDICT);
    put_text(&object, "name", store->name);
    put_text(&object, "state",
             spec && spec->spare ? "spare"
             : running           ? "running"
             : failure           ? "broken"
                                 : "stopped");
    put_text(&object, "backend", backend ? backend_names[backend] : "none");
    g_variant_builder_add(
        &object, "{sv}", "pid",
        g_variant_new_maybe(G_VARIANT_TYPE_INT64, running ? g_variant_new_int64(status->pid) : nullptr));
    put_text(&object, "failure", failure);
    g_autofree char *home = store_file(store, STORE_HOME);
    put_text(&object, "home_on_host", home);
    put_text(&object, "accel", spec && spec->accel ? accel_names[spec->accel] : nullptr);
    put_text(&object, "transport", running ? status->transport : nullptr);
    put_text(&object, "reason", running ? status->reason : nullptr);
    if (spec)
        describe_definition(&object, spec);
    return g_variant_builder_end(&object);
}

GVariant *berth_workspace_inspect(BerthWorkspace *workspace, GCancellable *cancellable, GError **error)
{
    g_autoptr(Store) store = store_open(workspace->name, error);
    return store ? g_variant_ref_sink(describe(store)) : nullptr;
}

GVariant *berth_host_list_workspaces(BerthHost *host, GCancellable *cancellable, GError **error)
{
    GVariantBuilder list = G_VARIANT_BUILDER_INIT(G_VARIANT_TYPE("aa{sv}"));
    g_autoptr(GPtrArray) names = store_list();
    FOR_EACH (const char, name, names) {
        g_autoptr(Store) store = store_open(name, nullptr);
        g_autoptr(GVariant) report = store ? g_variant_ref_sink(describe(store)) : nullptr;
        const char *state;
        /* A spare that still boots, or was killed, is of no interest. */
        g_autoptr(GVariant) pid = nullptr;
        if (report && g_variant_lookup(report, "state", "&s", &state) &&
            g_variant_lookup(report, "pid", "m@x", &pid) && (pid || !g_str_equal(state, "spare")))
            g_variant_builder_add_value(&list, report);
    }
    return g_variant_ref_sink(g_variant_builder_end(&list));
}

char *berth_workspace_read_log(BerthWorkspace *workspace, GCancellable *cancellable, GError **error)
{
    g_autoptr(Store) store = workspace->name ? store_open(workspace->name, error) : nullptr;
    if (workspace->name && !store)
        return nullptr;
    g_autofree char *path =
        store ? store_file(store, STORE_AUDIT_LOG) : path_join(state_folder(), AUDIT_RUNS_FILE);
    g_autofree char *older_path = g_strconcat(path, AUDIT_OLDER_SUFFIX, nullptr);
    g_autofree char *older = nullptr;
    g_autofree char *newer = nullptr;
    g_file_get_contents(older_path, &older, nullptr, nullptr);
    g_file_get_contents(path, &newer, nullptr, nullptr);
    return g_strconcat(older ? older : "", newer, nullptr);
}
