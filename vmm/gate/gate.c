#include "gate/gate.h"

#include "gate/checks.h"
#include "gate/host.h"
#include "gate/notes.h"
#include "state/config-files.h"

static const char fallback_note[] = "fallback-told";

static void check_free(gpointer data)
{
    Check *check = data;
    g_free(check->detail);
    g_free(check->remedy);
    g_free(check->path);
    g_free(check);
}

void check_set(Check *check, CheckStatus status, char *remedy, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    char *detail = g_strdup_vprintf(format, args);
    va_end(args);
    g_free(check->detail);
    g_free(check->remedy);
    check->status = status;
    check->detail = detail;
    check->remedy = remedy;
    check->is_transient = false;
}

Gate *gate_load(const BackendRules *const *backends, bool thorough, GError **error)
{
    Settings *settings = settings_load(error);
    if (!settings)
        return nullptr;
    Gate *gate = g_new(Gate, 1);
    *gate = (Gate){
        .backends = backends,
        .settings = settings,
        .thorough = thorough,
        .results = g_hash_table_new_full(nullptr, nullptr, nullptr, check_free),
    };
    gate->policy = policy_load(POLICY_FILE, &gate->policy_fault);
    return gate;
}

void gate_free(Gate *gate)
{
    g_hash_table_unref(gate->results);
    record_free(gate->settings);
    g_clear_pointer(&gate->policy, record_free);
    g_clear_error(&gate->policy_fault);
    g_free(gate);
}

Check *gate_result(Gate *gate, const CheckType *type)
{
    Check *check = g_hash_table_lookup(gate->results, type);
    if (!check) {
        check = g_new0(Check, 1);
        g_hash_table_insert(gate->results, (gpointer)type, check);
    }
    return check;
}

const Check *gate_check(Gate *gate, const CheckType *type)
{
    Check *check = gate_result(gate, type);
    if (check->status == STATUS_UNKNOWN)
        type->run(gate, check);
    return check;
}

const char *gate_bwrap(Gate *gate)
{
    return gate_check(gate, &bubblewrap_check)->path;
}

static GError *error_from_check(const Check *check, BerthError code)
{
    if (!check->remedy)
        return g_error_new_literal(BERTH_ERROR, code, check->detail);
    return g_error_new(BERTH_ERROR, code, "%s; remedy: %s", check->detail, check->remedy);
}

bool gate_require(Gate *gate, const CheckType *const *types, Refusal *refusal)
{
    for (; *types; types++) {
        const Check *check = gate_check(gate, *types);
        if (check->status != STATUS_FAIL)
            continue;
        *refusal = (Refusal){
            .error =
                error_from_check(check, check->is_transient ? BERTH_ERROR_FAILED : BERTH_ERROR_UNAVAILABLE),
            .cause = check->detail,
            .is_final = check->is_transient,
        };
        return false;
    }
    return true;
}

void verdict_clear(Verdict *verdict)
{
    g_free(verdict->reason);
    *verdict = (Verdict){};
}

bool verdict_same_sandbox(const Verdict *one, const Verdict *other)
{
    return one->backend == other->backend && one->accel == other->accel &&
           g_strcmp0(one->transport, other->transport) == 0;
}

static bool ask_backend(Gate *gate, const BackendRules *rules, const BackendRequest *request,
                        Verdict *verdict, Refusal *refusal)
{
    verdict_clear(verdict);
    verdict->backend = rules->kind;
    verdict->rules = rules;
    if (rules->admit(gate, request, verdict, refusal))
        return true;
    g_debug("backend %s is refused: %s", backend_names[rules->kind], refusal->error->message);
    return false;
}

/* Takes the first backend that admits the request. */
static bool choose_automatically(Gate *gate, Accel accel, Verdict *verdict, GError **error)
{
    const BackendRequest request = {.is_automatic = true, .accel = accel};
    g_autoptr(GString) earlier_refusals = g_string_new(nullptr);
    g_autofree char *first_cause = nullptr;
    for (const BackendRules *const *rules = gate->backends; *rules; rules++) {
        Refusal refusal = {};
        if (ask_backend(gate, *rules, &request, verdict, &refusal)) {
            verdict->fell_back = first_cause != nullptr;
            if (verdict->fell_back) {
                g_free(verdict->reason);
                verdict->reason = g_steal_pointer(&first_cause);
            }
            return true;
        }
        if (refusal.is_final || !rules[1]) {
            g_propagate_prefixed_error(error, refusal.error, "%s", earlier_refusals->str);
            return false;
        }
        if (!first_cause)
            first_cause = g_strdup(refusal.cause ? refusal.cause : refusal.error->message);
        g_string_append_printf(earlier_refusals, "no %s (%s), and ", (*rules)->noun, refusal.error->message);
        g_error_free(refusal.error);
    }
    return fail(error, BERTH_ERROR_UNAVAILABLE, "this berth has no backend");
}

/* A backend that was named never falls back. */
static bool choose_named(Gate *gate, BackendKind kind, Accel accel, Verdict *verdict, GError **error)
{
    const BackendRules *const *rules = gate->backends;
    while (*rules && (*rules)->kind != kind)
        rules++;
    if (!*rules)
        return fail(error, BERTH_ERROR_UNAVAILABLE, "this berth has no backend number %u", kind);
    Refusal refusal = {};
    if (ask_backend(gate, *rules, &(BackendRequest){.accel = accel}, verdict, &refusal))
        return true;
    g_propagate_error(error, refusal.error);
    return false;
}

static bool require_common_checks(Gate *gate, GError **error)
{
    static const CheckType *const required[] = {&user_namespaces_check, &bubblewrap_check, &seccomp_check,
                                                nullptr};
    if (!gate->policy) {
        g_propagate_error(error, g_error_copy(gate->policy_fault));
        return false;
    }
    Refusal refusal = {};
    if (gate_require(gate, required, &refusal))
        return true;
    g_propagate_error(error, refusal.error);
    return false;
}

bool gate_decide(Gate *gate, BackendKind wanted, Accel accel, Verdict *verdict, GError **error)
{
    if (!require_common_checks(gate, error))
        return false;
    g_auto(Verdict) chosen = {};
    BackendKind kind = wanted ? wanted : gate->settings->backend;
    if (kind == BACKEND_UNSET || kind == BACKEND_AUTO) {
        if (!choose_automatically(gate, accel, &chosen, error))
            return false;
    } else if (!choose_named(gate, kind, accel, &chosen, error)) {
        return false;
    }
    if (!chosen.reason)
        chosen.reason = g_strdup(wanted ? "it was asked for" : "the settings ask for it");
    g_debug("chose backend %s, with accelerator '%s' and transport %s: %s", backend_names[chosen.backend],
            accel_names[chosen.accel], chosen.transport, chosen.reason);
    verdict_clear(verdict);
    *verdict = chosen;
    chosen.reason = nullptr;
    return true;
}

void gate_explain_refusal(Gate *gate, GError **error)
{
    char *remedy;
    g_autofree char *cause = host_explain_user_namespaces((*error)->message, &remedy);
    Check *check = gate_result(gate, &user_namespaces_check);
    check_set(check, STATUS_FAIL, remedy, "%s", cause);
    g_error_free(*error);
    *error = error_from_check(check, BERTH_ERROR_NO_NAMESPACES);
}

char *gate_fallback_notice(const Gate *gate, const Verdict *verdict)
{
    if (!verdict->fell_back)
        return nullptr;
    g_autofree char *boot = host_boot_id();
    g_autofree char *told_in_boot = note_read(fallback_note);
    if (g_strcmp0(told_in_boot, boot) == 0)
        return nullptr;
    return g_strdup_printf("using %s, not %s: %s (see 'berth doctor')", verdict->rules->name,
                           gate->backends[0]->name, verdict->reason);
}

void gate_remember_fallback_notice(void)
{
    g_autofree char *boot = host_boot_id();
    g_autoptr(GError) error = nullptr;
    if (!note_write(fallback_note, boot, &error))
        g_debug("the fallback will be announced again: %s", error->message);
}
