/* The doctor's checks. They run here because only the keeper has the AppArmor profile that a launch has. */
#include "keeper/keeper.h"

#include "gate/host.h"

/* Builds the real namespace sandbox, with the real arguments, and runs nothing in it. */
static bool try_sandbox(Keeper *keeper, GError **error)
{
    static const Verdict verdict = {.backend = BACKEND_NAMESPACE};
    g_autoptr(Layout) layout = record_new(&layout_type);
    g_autoptr(GPtrArray) no_mounts = strings_new();
    layout->user = g_strdup(sandbox_user_name());
    layout->home = g_strdup(SANDBOX_HOME);
    g_autoptr(Sandbox) sandbox = keeper_new_sandbox(keeper, &(Backend){.verdict = &verdict}, error);
    if (!sandbox || !view_populate(sandbox_backend(sandbox)->view, layout, error))
        return false;
    return !keeper->gate->bwrap ||
           (sandbox_start(sandbox, error) && sandbox_connect(sandbox, no_mounts, error) &&
            sandbox_wait_ready(sandbox, error));
}

static void check_sandbox(Keeper *keeper)
{
    Gate *gate = keeper->gate;
    g_autoptr(GError) error = nullptr;
    check_set(&gate->checks[CHECK_USER_NAMESPACES], STATUS_PASS, nullptr,
              "one was made, and berth's view mounted in it");
    if (try_sandbox(keeper, &error))
        return;
    if (error->code == BERTH_ERROR_NO_NAMESPACES)
        gate_explain_refusal(gate, &error);
    else
        check_set(&gate->checks[CHECK_BUBBLEWRAP], STATUS_FAIL, host_install_remedy(PACKAGE_BUBBLEWRAP),
                  "%s, but %s", gate->checks[CHECK_BUBBLEWRAP].detail, error->message);
}

static GVariant *list_checks(const Gate *gate)
{
    GVariantBuilder list = G_VARIANT_BUILDER_INIT(G_VARIANT_TYPE("aa{sv}"));
    for (CheckId id = 0; id < N_CHECKS; id++) {
        g_variant_builder_open(&list, G_VARIANT_TYPE_VARDICT);
        put_text(&list, "id", check_names[id]);
        put_text(&list, "status", status_names[gate->checks[id].status]);
        put_text(&list, "detail", gate->checks[id].detail);
        put_text(&list, "remedy", gate->checks[id].remedy ? gate->checks[id].remedy : "");
        g_variant_builder_close(&list);
    }
    return g_variant_builder_end(&list);
}

static GVariant *list_usable(Gate *gate)
{
    GVariantBuilder list = G_VARIANT_BUILDER_INIT(G_VARIANT_TYPE_STRING_ARRAY);
    for (BackendKind backend = BACKEND_VM; backend <= BACKEND_NAMESPACE; backend++) {
        Verdict verdict = {0};
        if (gate_decide(gate, backend, ACCEL_UNSET, &verdict, nullptr))
            g_variant_builder_add(&list, "s", backend_names[backend]);
        g_free(verdict.reason);
    }
    return g_variant_builder_end(&list);
}

GVariant *keeper_diagnose(Keeper *keeper, GError **error)
{
    g_clear_pointer(&keeper->gate, gate_free);
    Gate *gate = keeper->gate = gate_new(true, error);
    if (!gate)
        return nullptr;
    for (CheckId id = 0; id < N_CHECKS; id++)
        gate_check(gate, id);
    check_sandbox(keeper);

    g_autoptr(GError) refusal = nullptr;
    g_autofree char *host = host_describe();
    Verdict verdict = {0};
    bool usable = gate_decide(gate, BACKEND_UNSET, ACCEL_UNSET, &verdict, &refusal);
    GVariantBuilder report = G_VARIANT_BUILDER_INIT(G_VARIANT_TYPE_VARDICT);
    put_text(&report, "backend", usable ? backend_names[verdict.backend] : "none");
    put_text(&report, "reason", usable ? verdict.reason : refusal->message);
    put_text(&report, "host", host);
    g_variant_builder_add(&report, "{sv}", "usable", list_usable(gate));
    g_variant_builder_add(&report, "{sv}", "checks", list_checks(gate));
    g_free(verdict.reason);
    return g_variant_builder_end(&report);
}
