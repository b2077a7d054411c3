/* Calls about the host as a whole: the doctor, and the guest image. */
#include "lib/private.h"

#include "guest-image.h"
#include "workspace/places.h"

#define BOOT_MARKER "written-inside"

static GVariant *run_checks(GError **error)
{
    g_autoptr(BerthWorkspace) nameless = berth_workspace_new(NULL);
    g_autoptr(Channel) channel = keeper_spawn(NULL, error);
    g_auto(Message) answer = {0};
    if (!channel || !channel_send(channel, MSG_DIAGNOSE, NULL, NULL, 0, error) ||
        !keeper_receive(nameless, channel, &answer, NULL, error))
        return NULL;
    return g_steal_pointer(&answer.body);
}

typedef struct {
    BerthNoticeFunc func;
    gpointer data;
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

static void on_trial_notice(BerthNotice kind, const char *text, gpointer data)
{
    Trial *trial = data;
    const char *colon = strrchr(text, ':');
    if (kind == BERTH_NOTICE_STAGE && colon)
        add_stage(trial, text, (gsize)(colon - text), g_ascii_strtod(colon + 1, NULL));
    else if (trial->func)
        trial->func(kind, text, trial->data);
}

static gboolean write_through_share(Trial *trial, const char *backend, Accel accel, const char *folder,
                                    GError **error)
{
    static const char *const argv[] = {"/bin/sh", "-c", "echo ok >" BOOT_MARKER, NULL};
    g_autoptr(BerthOptions) options = berth_options_new();
    g_autoptr(BerthWorkspace) workspace = berth_workspace_new(NULL);
    berth_workspace_set_notice_func(workspace, on_trial_notice, trial);
    options->spec->accel = accel;
    options->timings = TRUE;
    if (!berth_options_set(options, "backend", backend, error) ||
        !berth_options_set(options, "volume", folder, error) ||
        !berth_options_set(options, "timeout", "60s", error))
        return FALSE;
    int status;
    g_autoptr(BerthProcess) process = berth_workspace_run(workspace, options, argv, error);
    if (!process || !berth_process_wait(process, &status, NULL, error))
        return FALSE;
    add_stage(trial, "running a command", G_MAXSIZE,
              (double)(g_get_monotonic_time() - trial->last_stage_ended) / 1000);
    g_autofree char *marker = path_join(folder, BOOT_MARKER);
    g_autofree char *text = NULL;
    return (status == 0 && g_file_get_contents(marker, &text, NULL, NULL) && g_str_equal(text, "ok\n")) ||
           fail(error, BERTH_ERROR_FAILED,
                "a command exited with %d, and what it wrote to a share is not on the host", status);
}

static gboolean try_backend(Trial *trial, const char *backend, Accel accel, GVariantBuilder *boots)
{
    g_autoptr(GError) error = NULL;
    g_autofree char *folder = g_dir_make_tmp("berth-doctor-XXXXXX", &error);
    g_variant_builder_init(&trial->stages, G_VARIANT_TYPE("aa{sv}"));
    g_string_append_printf(trial->detail, "%s%s", trial->detail->len ? "; " : "", backend);
    gboolean works = folder && write_through_share(trial, backend, accel, folder, &error);
    if (folder)
        remove_tree(AT_FDCWD, folder, NULL);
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

GVariant *berth_diagnose(gboolean boot, BerthOptions *options, BerthNoticeFunc func, gpointer data,
                         GError **error)
{
    g_autoptr(GVariant) report = run_checks(error);
    if (!report || !boot)
        return g_steal_pointer(&report);
    Accel accel = options ? options->spec->accel : ACCEL_UNSET;
    BackendKind only = options && options->spec->backend > BACKEND_AUTO ? options->spec->backend
                       : accel                                          ? BACKEND_VM
                                                                        : BACKEND_UNSET;
    g_autofree const char **usable = NULL;
    g_variant_lookup(report, "usable", "^a&s", &usable);

    g_autoptr(GString) detail = g_string_new(NULL);
    Trial trial = {func, data, .detail = detail};
    GVariantBuilder boots = G_VARIANT_BUILDER_INIT(G_VARIANT_TYPE("aa{sv}"));
    gboolean all_work = TRUE;
    for (const char *const *backend = only ? (const char *[]){backend_names[only], NULL} : usable; *backend;
         backend++)
        all_work &= try_backend(&trial, *backend, accel, &boots);
    g_autoptr(GVariant) results = g_variant_ref_sink(g_variant_builder_end(&boots));
    /* A boot can change what auto chooses. */
    g_autoptr(GVariant) after = run_checks(error);
    if (!after)
        return NULL;
    return add_boots(after,
                     !detail->len ? "skip"
                     : all_work   ? "pass"
                                  : "fail",
                     detail->len ? detail->str : "no backend is usable", results);
}

static void ignore_notice(BerthNotice kind, const char *text, gpointer data)
{
}

char *berth_build_guest(BerthNoticeFunc func, gpointer data, GError **error)
{
    pid_t builder;
    int fd = guest_image_start_build(TRUE, &builder, error);
    FILE *output = fd >= 0 ? fdopen(fd, "re") : NULL;
    if (!output)
        return NULL;
    char line[1024];
    g_autofree char *complaint = g_strdup("");
    while (fgets(line, sizeof line, output)) {
        g_autofree char *safe = printable(g_strchomp(line));
        if (!guest_image_relay(safe, func ? func : ignore_notice, data)) {
            g_free(complaint);
            complaint = g_steal_pointer(&safe);
        }
    }
    fclose(output);
    return guest_image_finish_build(&builder, complaint, error) ? guest_image_path(GUEST_KERNEL) : NULL;
}
