/* The report of `berth doctor`: the result of every check, the backends that can be used, and the one chosen.
 */
#include "gate/checks.h"

static const char *const status_names[] = {
    [STATUS_PASS] = "pass", [STATUS_WARN] = "warn", [STATUS_FAIL] = "fail", [STATUS_SKIP] = "skip"};

void gate_note_trial(Gate *gate, const GError *error)
{
    if (g_error_matches(error, BERTH_ERROR, BERTH_ERROR_NO_NAMESPACES)) {
        g_autoptr(GError) refusal = g_error_copy(error);
        gate_explain_refusal(gate, &refusal);
        return;
    }
    check_set(gate_result(gate, &user_namespaces_check), STATUS_PASS, nullptr,
              "one was made, and berth's view mounted in it");
    if (!error)
        return;
    const char *found = gate_check(gate, &bubblewrap_check)->detail;
    check_set(gate_result(gate, &bubblewrap_check), STATUS_FAIL, host_install_remedy(PACKAGE_BUBBLEWRAP),
              "%s, but %s", found, error->message);
}

static int compare_order(gconstpointer one, gconstpointer other)
{
    const CheckType *const *first = one;
    const CheckType *const *second = other;
    return (int)(*first)->order - (int)(*second)->order;
}

static void add_types(GPtrArray *all, const CheckType *const *types)
{
    for (; *types; types++)
        g_ptr_array_add(all, (gpointer)*types);
}

static GVariant *list_checks(Gate *gate)
{
    static const CheckType *const common[] = {&policy_check, &user_namespaces_check, &bubblewrap_check,
                                              &seccomp_check, nullptr};
    g_autoptr(GPtrArray) types = g_ptr_array_new();
    add_types(types, common);
    for (const BackendRules *const *rules = gate->backends; *rules; rules++)
        add_types(types, (*rules)->checks);
    g_ptr_array_sort(types, compare_order);

    GVariantBuilder list = G_VARIANT_BUILDER_INIT(G_VARIANT_TYPE("aa{sv}"));
    FOR_EACH (const CheckType, type, types) {
        const Check *check = gate_check(gate, type);
        g_variant_builder_open(&list, G_VARIANT_TYPE_VARDICT);
        put_text(&list, "id", type->id);
        put_text(&list, "status", status_names[check->status]);
        put_text(&list, "detail", check->detail);
        put_text(&list, "remedy", check->remedy ? check->remedy : "");
        g_variant_builder_close(&list);
    }
    return g_variant_builder_end(&list);
}

static GVariant *list_usable(Gate *gate)
{
    GVariantBuilder list = G_VARIANT_BUILDER_INIT(G_VARIANT_TYPE_STRING_ARRAY);
    for (const BackendRules *const *rules = gate->backends; *rules; rules++) {
        g_auto(Verdict) verdict = {};
        /* The checks in the report say why one is not usable. */
        if (gate_decide(gate, (*rules)->kind, ACCEL_UNSET, &verdict, nullptr))
            g_variant_builder_add(&list, "s", backend_names[verdict.backend]);
    }
    return g_variant_builder_end(&list);
}

GVariant *gate_report(Gate *gate)
{
    g_autoptr(GError) refusal = nullptr;
    g_auto(Verdict) verdict = {};
    g_autofree char *host = host_describe();
    bool usable = gate_decide(gate, BACKEND_UNSET, ACCEL_UNSET, &verdict, &refusal);
    GVariantBuilder report = G_VARIANT_BUILDER_INIT(G_VARIANT_TYPE_VARDICT);
    put_text(&report, "backend", usable ? backend_names[verdict.backend] : "none");
    put_text(&report, "reason", usable ? verdict.reason : refusal->message);
    put_text(&report, "host", host);
    g_variant_builder_add(&report, "{sv}", "usable", list_usable(gate));
    g_variant_builder_add(&report, "{sv}", "checks", list_checks(gate));
    return g_variant_builder_end(&report);
}
