/*
 * BerthHost, and its doctor. A keeper runs the checks, since it has the backends. With `boot`, each backend
 * is then tried for real: a command must write a file through a share.
 */
#include "lib/private.h"

#include "util/files.h"

#define BOOT_MARKER "written-inside"

struct _BerthHost {
    GObject parent;
};

G_DEFINE_FINAL_TYPE(BerthHost, berth_host, G_TYPE_OBJECT)

static void berth_host_class_init(BerthHostClass *class)
{
    add_notice_signal(class);
}

static void berth_host_init(BerthHost *host)
{
}

BerthHost *berth_host_new(void)
{
    return g_object_new(BERTH_TYPE_HOST, nullptr);
}

static GVariant *run_checks(GCancellable *cancellable, GError **error)
{
    g_autoptr(BerthWorkspace) nameless = berth_workspace_new(nullptr);
    g_autoptr(Channel) channel = keeper_spawn(nullptr, cancellable, error);
    if (!channel)
        return nullptr;
    g_auto(Message) answer = {};
    channel_queue(channel, MSG_DIAGNOSE, 0, nullptr, nullptr, 0);
    if (!keeper_receive(nameless, channel, &answer, nullptr, cancellable, error))
        return nullptr;
    return g_steal_pointer(&answer.body);
}

typedef struct {
    BerthHost *host;
    GCancellable *cancellable;
    GString *detail;
    GVariantBuilder stages;
    gint64 last_stage_ended;
} Trial;

static void add_stage(Trial *trial, const char *name, gsize name_length, double milliseconds)
{
    g_autofree char *stage = g_strndup(name, strnlen(name, name_length));
    g_string_append_printf(trial->detail, ", %s %.1f ms", stage, milliseconds);
    g_variant_builder_open(&trial->stages, G_VARIANT_TYPE_VARDICT);
    put_text(&trial->stages, "stage", stage);
    g_variant_builder_add(&trial->stages, "{sv}", "ms", g_variant_new_double(milliseconds));
    g_variant_builder_close(&trial->stages);
    trial->last_stage_ended = g_get_monotonic_time();
}

static void on_trial_notice(BerthWorkspace *workspace, BerthNotice kind, const char *text, gpointer data)
{
    Trial *trial = data;
    const char *colon = strrchr(text, ':');
    if (kind == BERTH_NOTICE_STAGE && colon)
        add_stage(trial, text, (gsize)(colon - text), g_ascii_strtod(colon + 1, nullptr));
    else
        notify(trial->host, kind, "%s", text);
}

static bool write_through_share(Trial *trial, const char *backend, Accel accel, const char *folder,
                                GError **error)
{
    static const char *const argv[] = {"/bin/sh", "-c", "echo ok >" BOOT_MARKER, nullptr};
    g_autoptr(BerthOptions) options = berth_options_new();
    g_autoptr(BerthWorkspace) workspace = berth_workspace_new(nullptr);
    g_signal_connect(workspace, "notice", G_CALLBACK(on_trial_notice), trial);
    workspace->notifies_at_once = true;
    options->spec->accel = accel;
    options->launch = (LaunchOptions){.timings = true, .cold = true};
    if (!berth_options_set(options, "backend", backend, error) ||
        !berth_options_set(options, "volume", folder, error) ||
        !berth_options_set(options, "timeout", "60s", error))
        return false;
    int status;
    g_autoptr(BerthProcess) process =
        berth_workspace_run(workspace, options, argv, trial->cancellable, error);
    if (!process || !berth_process_wait(process, &status, trial->cancellable, error))
        return false;
    add_stage(trial, "running a command", G_MAXSIZE,
              (double)(g_get_monotonic_time() - trial->last_stage_ended) / 1000);
    g_autofree char *marker = path_join(folder, BOOT_MARKER);
    g_autofree char *text = nullptr;
    if (status != 0 || !g_file_get_contents(marker, &text, nullptr, nullptr) || !g_str_equal(text, "ok\n"))
        return fail(error, BERTH_ERROR_FAILED,
                    "a command exited with %d, and what it wrote to a share is not on the host", status);
    return true;
}

static bool try_backend(Trial *trial, const char *backend, Accel accel, GVariantBuilder *boots)
{
    g_autoptr(GError) error = nullptr;
    g_autofree char *folder = g_dir_make_tmp("berth-doctor-XXXXXX", &error);
    g_variant_builder_init(&trial->stages, G_VARIANT_TYPE("aa{sv}"));
    g_string_append_printf(trial->detail, "%s%s", trial->detail->len ? "; " : "", backend);
    bool works = false;
    if (folder) {
        works = write_through_share(trial, backend, accel, folder, &error);
        g_autoptr(GError) left = nullptr;
        if (!remove_tree(AT_FDCWD, folder, &left))
            notify(trial->host, BERTH_NOTICE_WARNING, "%s", left->message);
    }
    if (!works)
        g_string_append_printf(trial->detail, ": %s", error->message);
    g_variant_builder_open(boots, G_VARIANT_TYPE_VARDICT);
    put_text(boots, "backend", backend);
    put_text(boots, "status", works ? "pass" : "fail");
    g_variant_builder_add(boots, "{sv}", "stages", g_variant_builder_end(&trial->stages));
    g_variant_builder_close(boots);
    return works;
}

/* The last check is the boot's. */
static GVariant *with_boot_check(GVariant *checks, const char *status, const char *detail)
{
    GVariantBuilder list = G_VARIANT_BUILDER_INIT(G_VARIANT_TYPE("aa{sv}"));
    for (gsize i = 0; i + 1 < g_variant_n_children(checks); i++) {
        g_autoptr(GVariant) check = g_variant_get_child_value(checks, i);
        g_variant_builder_add_value(&list, check);
    }
    g_variant_builder_open(&list, G_VARIANT_TYPE_VARDICT);
    put_text(&list, "id", "boot");
    put_text(&list, "status", status);
    put_text(&list, "detail", detail);
    put_text(&list, "remedy", "");
    g_variant_builder_close(&list);
    return g_variant_builder_end(&list);
}

static GVariant *add_boots(GVariant *report, const char *status, const char *detail, GVariant *boots)
{
    GVariantBuilder whole = G_VARIANT_BUILDER_INIT(G_VARIANT_TYPE_VARDICT);
    GVariantIter iter;
    const char *key;
    GVariant *value;
    for (g_variant_iter_init(&iter, report); g_variant_iter_loop(&iter, "{&sv}", &key, &value);)
        g_variant_builder_add(&whole, "{sv}", key,
                              g_str_equal(key, "checks") ? with_boot_check(value, status, detail) : value);
    g_variant_builder_add(&whole, "{sv}", "boots", boots);
    return g_variant_ref_sink(g_variant_builder_end(&whole));
}

GVariant *berth_host_diagnose(BerthHost *host, BerthOptions *options, gboolean boot,
                              GCancellable *cancellable, GError **error)
{
    g_autoptr(GVariant) report = run_checks(cancellable, error);
    if (!report || !boot)
        return g_steal_pointer(&report);
    Accel accel = options ? options->spec->accel : ACCEL_UNSET;
    BackendKind only =
        options && options->spec->backend > BACKEND_AUTO ? options->spec->backend : accel_backend(accel);
    g_autofree const char **usable = nullptr;
    g_variant_lookup(report, "usable", "^a&s", &usable);

    g_autoptr(GString) detail = g_string_new(nullptr);
    Trial trial = {host, cancellable, .detail = detail};
    GVariantBuilder boots = G_VARIANT_BUILDER_INIT(G_VARIANT_TYPE("aa{sv}"));
    bool all_work = true;
    const char *named[] = {backend_names[only], nullptr};
    for (const char *const *backend = only ? named : usable; backend && *backend; backend++)
        all_work &= try_backend(&trial, *backend, accel, &boots);
    g_autoptr(GVariant) results = g_variant_ref_sink(g_variant_builder_end(&boots));
    /* A boot can change what auto chooses. */
    g_autoptr(GVariant) after = run_checks(cancellable, error);
    if (!after)
        return nullptr;
    if (detail->len == 0)
        return add_boots(after, "skip", "no backend is usable", results);
    return add_boots(after, all_work ? "pass" : "fail", detail->str, results);
}
