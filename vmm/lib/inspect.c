/* Reports on workspaces: inspect, ls and the audit log. They come from files, so no keeper has to answer. */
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
    g_variant_builder_add(object, "{sv}", "shares", g_variant_builder_end(&shares));
    options_report(spec, object);
    /* Only the names, since a value may be a secret. */
    put_list(object, "env", spec->env, "=");
    put_text(object, "workdir", spec->workdir);
    g_variant_builder_add(object, "{sv}", "root", g_variant_new_boolean(spec->root));
    put_text(object, "home", spec_home(spec));
    put_number(object, "timeout_ms", spec->timeout_ms);
    put_number(object, "format", spec->format);
}

static const char *state_name(const Spec *spec, bool running, const char *failure)
{
    if (spec && spec->spare)
        return "spare";
    if (running)
        return "running";
    return failure ? "broken" : "stopped";
}

static GVariant *describe(const Store *store)
{
    g_autoptr(GError) damage = nullptr;
    g_autoptr(Status) status = store_read_status(store);
    g_autoptr(Spec) spec = store_read_spec(store, &damage);
    const char *failure = nullptr;
    bool running = state_of(store, status, &failure) == BERTH_STATE_RUNNING;
    if (damage && !running)
        failure = damage->message;
    BackendKind backend = spec ? spec->last_backend : BACKEND_UNSET;
    if (running)
        backend = status->backend;

    GVariantBuilder object = G_VARIANT_BUILDER_INIT(G_VARIANT_TYPE_VARDICT);
    put_text(&object, "name", store->name);
    put_text(&object, "state", state_name(spec, running, failure));
    put_text(&object, "backend", backend ? backend_names[backend] : "none");
    g_variant_builder_add(
        &object, "{sv}", "pid",
        g_variant_new_maybe(G_VARIANT_TYPE_INT64, running ? g_variant_new_int64(status->pid) : nullptr));
    put_text(&object, "failure", failure);
    g_autofree char *home = store_file(store, STORE_HOME);
    put_text(&object, "home_on_host", home);
    put_text(&object, "transport", running ? status->transport : nullptr);
    put_text(&object, "reason", running ? status->reason : nullptr);
    if (spec)
        describe_definition(&object, spec);
    return g_variant_builder_end(&object);
}

GVariant *berth_workspace_inspect(BerthWorkspace *workspace, GCancellable *cancellable, GError **error)
{
    g_autoptr(Store) store = store_open(workspace->name, error);
    if (!store)
        return nullptr;
    return g_variant_ref_sink(describe(store));
}

/* A spare that still boots, or was killed, is of no interest. */
static bool is_worth_listing(GVariant *report)
{
    const char *state = "";
    g_autoptr(GVariant) pid = nullptr;
    g_variant_lookup(report, "state", "&s", &state);
    g_variant_lookup(report, "pid", "m@x", &pid);
    return pid || !g_str_equal(state, "spare");
}

GVariant *berth_host_list_workspaces(BerthHost *host, GCancellable *cancellable, GError **error)
{
    GVariantBuilder list = G_VARIANT_BUILDER_INIT(G_VARIANT_TYPE("aa{sv}"));
    g_autoptr(GPtrArray) names = store_list();
    FOR_EACH (const char, name, names) {
        g_autoptr(GError) fault = nullptr;
        g_autoptr(Store) store = store_open(name, &fault);
        if (!store) {
            /* One that is not found was removed a moment ago. */
            if (!g_error_matches(fault, BERTH_ERROR, BERTH_ERROR_NOT_FOUND))
                notify(host, BERTH_NOTICE_WARNING, "%s", fault->message);
            continue;
        }
        g_autoptr(GVariant) report = g_variant_ref_sink(describe(store));
        if (is_worth_listing(report))
            g_variant_builder_add_value(&list, report);
    }
    return g_variant_ref_sink(g_variant_builder_end(&list));
}

/* A log that cannot be read must not look like one in which nothing happened. */
static bool append_log_file(GString *log, const char *path, GError **error)
{
    g_autofree char *text = nullptr;
    g_autoptr(GError) fault = nullptr;
    if (g_file_get_contents(path, &text, nullptr, &fault)) {
        g_string_append(log, text);
        return true;
    }
    if (g_error_matches(fault, G_FILE_ERROR, G_FILE_ERROR_NOENT))
        return true;
    return fail(error, BERTH_ERROR_FAILED, "cannot read the audit log: %s", fault->message);
}

static char *log_path(const char *name, GError **error)
{
    if (!name)
        return path_join(state_folder(), AUDIT_RUNS_FILE);
    g_autoptr(Store) store = store_open(name, error);
    if (!store)
        return nullptr;
    return store_file(store, STORE_AUDIT_LOG);
}

char *berth_workspace_read_log(BerthWorkspace *workspace, GCancellable *cancellable, GError **error)
{
    g_autofree char *path = log_path(workspace->name, error);
    if (!path)
        return nullptr;
    g_autofree char *older_path = g_strconcat(path, AUDIT_OLDER_SUFFIX, nullptr);
    g_autoptr(GString) log = g_string_new(nullptr);
    if (!append_log_file(log, older_path, error) || !append_log_file(log, path, error))
        return nullptr;
    return g_string_free(g_steal_pointer(&log), false);
}
