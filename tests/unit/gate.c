/* The gate's decisions and its report, on made-up backends. */
#include "support.h"

#include "gate/checks.h"
#include "gate/notes.h"
#include "state/config-files.h"
#include "util/places.h"

/* How each made-up backend's one check turns out, and how often it ran. */
typedef struct {
    CheckStatus status;
    bool is_transient;
    guint runs;
} Outcome;

static Outcome strong_outcome, weak_outcome;

static void run_made_up(Check *check, Outcome *outcome, const char *name)
{
    outcome->runs++;
    check_set(check, outcome->status, g_strdup_printf("mend %s", name), "about %s", name);
    check->is_transient = outcome->is_transient;
}

static void check_strong(Gate *gate, Check *check)
{
    run_made_up(check, &strong_outcome, "strong");
}

static void check_weak(Gate *gate, Check *check)
{
    run_made_up(check, &weak_outcome, "weak");
}

static const CheckType *const strong_checks[] = {&(CheckType){"strong", 900, check_strong}, nullptr};
static const CheckType *const weak_checks[] = {&(CheckType){"weak", 5, check_weak}, nullptr};

static bool allows_strong(const Policy *policy)
{
    return policy->allow_vm;
}

static bool allows_weak(const Policy *policy)
{
    return policy->allow_namespace;
}

static bool admit(Gate *gate, const BackendRequest *request, Verdict *verdict, Refusal *refusal)
{
    if (!verdict->rules->is_allowed(gate->policy))
        return fail(&refusal->error, BERTH_ERROR_POLICY, "%s is forbidden", verdict->rules->noun);
    verdict->accel = request->accel;
    verdict->transport = "wire";
    if (request->is_automatic)
        verdict->reason = g_strdup("it works");
    return gate_require(gate, verdict->rules->checks, refusal);
}

static const BackendRules strong = {BACKEND_VM, "fort", "a fort", strong_checks, allows_strong, admit};
static const BackendRules weak = {BACKEND_NAMESPACE, "tent", "a tent", weak_checks, allows_weak, admit};
static const BackendRules *const backends[] = {&strong, &weak, nullptr};

/* Whatever this host has, its common checks pass and its policy allows everything. */
static Gate *new_gate(CheckStatus strong_status, CheckStatus weak_status)
{
    strong_outcome = (Outcome){strong_status};
    weak_outcome = (Outcome){weak_status};
    Gate *gate = gate_load(backends, false, nullptr);
    g_assert_nonnull(gate);
    g_clear_pointer(&gate->policy, record_free);
    gate->policy = policy_load("/nonexistent/policy.conf", nullptr);
    gate->settings->backend = BACKEND_AUTO;
    check_set(gate_result(gate, &bubblewrap_check), STATUS_PASS, nullptr, "bwrap");
    check_set(gate_result(gate, &seccomp_check), STATUS_PASS, nullptr, "seccomp");
    return gate;
}

static void assert_chooses(Gate *gate, BackendKind wanted, const BackendRules *rules, const char *reason)
{
    g_autoptr(GError) error = nullptr;
    g_auto(Verdict) verdict = {};
    g_assert_true(gate_decide(gate, wanted, ACCEL_UNSET, &verdict, &error));
    g_assert_no_error(error);
    g_assert_true(verdict.rules == rules);
    g_assert_cmpint(verdict.backend, ==, rules->kind);
    g_assert_cmpstr(verdict.reason, ==, reason);
}

static void assert_refuses(Gate *gate, BackendKind wanted, int code, const char *message)
{
    g_autoptr(GError) error = nullptr;
    g_auto(Verdict) verdict = {};
    g_assert_false(gate_decide(gate, wanted, ACCEL_UNSET, &verdict, &error));
    g_assert_error(error, BERTH_ERROR, code);
    g_assert_cmpstr(error->message, ==, message);
    g_assert_cmpint(verdict.backend, ==, BACKEND_UNSET);
}

static void test_the_strongest_wins(void)
{
    g_autoptr(Gate) gate = new_gate(STATUS_WARN, STATUS_PASS);
    assert_chooses(gate, BACKEND_UNSET, &strong, "it works");
    assert_chooses(gate, BACKEND_AUTO, &strong, "it works");
    g_assert_cmpuint(strong_outcome.runs, ==, 1);
    g_assert_cmpuint(weak_outcome.runs, ==, 0);
}

static void test_fallback(void)
{
    g_autoptr(Gate) gate = new_gate(STATUS_FAIL, STATUS_PASS);
    assert_chooses(gate, BACKEND_AUTO, &weak, "about strong");
    gate->policy->allow_vm = false;
    assert_chooses(gate, BACKEND_AUTO, &weak, "fort is forbidden");
}

static void test_a_transient_fault_never_weakens(void)
{
    g_autoptr(Gate) gate = new_gate(STATUS_FAIL, STATUS_PASS);
    strong_outcome.is_transient = true;
    assert_refuses(gate, BACKEND_AUTO, BERTH_ERROR_FAILED, "about strong; remedy: mend strong");
    assert_chooses(gate, BACKEND_NAMESPACE, &weak, "it was asked for");
}

static void test_a_named_backend_never_falls_back(void)
{
    g_autoptr(Gate) gate = new_gate(STATUS_FAIL, STATUS_PASS);
    assert_refuses(gate, BACKEND_VM, BERTH_ERROR_UNAVAILABLE, "about strong; remedy: mend strong");
    gate->settings->backend = BACKEND_VM;
    assert_refuses(gate, BACKEND_UNSET, BERTH_ERROR_UNAVAILABLE, "about strong; remedy: mend strong");
    assert_chooses(gate, BACKEND_AUTO, &weak, "about strong");
    gate->settings->backend = BACKEND_NAMESPACE;
    assert_chooses(gate, BACKEND_UNSET, &weak, "the settings ask for it");
    assert_refuses(gate, (BackendKind)99, BERTH_ERROR_UNAVAILABLE, "this berth has no backend number 99");
}

static void test_every_refusal_is_told(void)
{
    g_autoptr(Gate) gate = new_gate(STATUS_FAIL, STATUS_PASS);
    gate->policy->allow_namespace = false;
    assert_refuses(gate, BACKEND_AUTO, BERTH_ERROR_POLICY,
                   "no fort (about strong; remedy: mend strong), and tent is forbidden");
}

static void test_common_checks_stop_every_backend(void)
{
    const CheckType *const common[] = {&user_namespaces_check, &bubblewrap_check, &seccomp_check};
    for (gsize i = 0; i < G_N_ELEMENTS(common); i++) {
        g_autoptr(Gate) gate = new_gate(STATUS_PASS, STATUS_PASS);
        check_set(gate_result(gate, common[i]), STATUS_FAIL, nullptr, "it is broken");
        for (BackendKind wanted = BACKEND_UNSET; wanted <= BACKEND_NAMESPACE; wanted++)
            assert_refuses(gate, wanted, BERTH_ERROR_UNAVAILABLE, "it is broken");
    }
}

static void test_an_unreadable_policy_stops_every_backend(void)
{
    g_autoptr(Gate) gate = new_gate(STATUS_PASS, STATUS_PASS);
    g_clear_pointer(&gate->policy, record_free);
    g_clear_error(&gate->policy_fault);
    gate->policy_fault = g_error_new(BERTH_ERROR, BERTH_ERROR_POLICY, "unreadable");
    assert_refuses(gate, BACKEND_AUTO, BERTH_ERROR_POLICY, "unreadable");
    assert_refuses(gate, BACKEND_NAMESPACE, BERTH_ERROR_POLICY, "unreadable");
}

static void test_same_sandbox(void)
{
    const Verdict one = {.backend = BACKEND_VM, .accel = ACCEL_KVM, .transport = "a", .reason = "one"};
    Verdict other = one;
    other.reason = "other";
    g_assert_true(verdict_same_sandbox(&one, &other));
    g_assert_false(verdict_same_sandbox(
        &one, &(Verdict){.backend = BACKEND_NAMESPACE, .accel = ACCEL_KVM, .transport = "a"}));
    g_assert_false(
        verdict_same_sandbox(&one, &(Verdict){.backend = BACKEND_VM, .accel = ACCEL_TCG, .transport = "a"}));
    g_assert_false(
        verdict_same_sandbox(&one, &(Verdict){.backend = BACKEND_VM, .accel = ACCEL_KVM, .transport = "b"}));
}

static char *notice_for(Gate *gate, BackendKind wanted)
{
    g_auto(Verdict) verdict = {};
    g_assert_true(gate_decide(gate, wanted, ACCEL_UNSET, &verdict, nullptr));
    return gate_fallback_notice(gate, &verdict);
}

static void test_a_fallback_is_told_once_in_each_boot(void)
{
    g_autoptr(Gate) gate = new_gate(STATUS_FAIL, STATUS_PASS);
    g_assert_null(notice_for(gate, BACKEND_NAMESPACE));
    g_autofree char *first = notice_for(gate, BACKEND_AUTO);
    g_assert_cmpstr(first, ==, "using a tent, not a fort: about strong (see 'berth doctor')");
    gate_remember_fallback_notice();
    g_assert_null(notice_for(gate, BACKEND_AUTO));
    g_assert_true(note_write("fallback-told", "another boot", nullptr));
    g_autofree char *later = notice_for(gate, BACKEND_AUTO);
    g_assert_cmpstr(later, ==, first);
}

/* "BACKEND [USABLE...] ID:STATUS..." */
static void assert_report(Gate *gate, const char *expected)
{
    g_autoptr(GVariant) report = g_variant_ref_sink(gate_report(gate));
    const char *backend;
    g_autofree const char **usable = nullptr;
    g_assert_true(g_variant_lookup(report, "backend", "&s", &backend));
    g_assert_true(g_variant_lookup(report, "usable", "^a&s", &usable));
    g_autofree char *names = g_strjoinv(" ", (char **)usable);
    g_autoptr(GString) summary = g_string_new(nullptr);
    g_string_printf(summary, "%s [%s]", backend, names);
    g_autoptr(GVariant) checks = g_variant_lookup_value(report, "checks", nullptr);
    for (gsize i = 0; i < g_variant_n_children(checks); i++) {
        g_autoptr(GVariant) check = g_variant_get_child_value(checks, i);
        const char *id;
        const char *status;
        g_assert_true(g_variant_lookup(check, "id", "&s", &id));
        g_assert_true(g_variant_lookup(check, "status", "&s", &status));
        g_string_append_printf(summary, " %s:%s", id, status);
    }
    g_assert_cmpstr(summary->str, ==, expected);
}

static void test_report(void)
{
    g_autoptr(Gate) gate = new_gate(STATUS_PASS, STATUS_WARN);
    gate_note_trial(gate, nullptr);
    assert_report(gate, "vm [vm namespace] policy:pass weak:warn user-namespaces:pass bubblewrap:pass "
                        "seccomp:pass strong:pass");

    g_autoptr(Gate) restricted = new_gate(STATUS_PASS, STATUS_PASS);
    restricted->policy->allow_vm = false;
    assert_report(restricted, "namespace [namespace] policy:warn weak:pass user-namespaces:skip "
                              "bubblewrap:pass seccomp:pass strong:pass");

    g_autoptr(Gate) closed = new_gate(STATUS_PASS, STATUS_PASS);
    closed->policy->allow_vm = false;
    closed->policy->allow_namespace = false;
    assert_report(
        closed,
        "none [] policy:fail weak:pass user-namespaces:skip bubblewrap:pass seccomp:pass strong:pass");
}

static void test_a_failed_trial_blames_the_right_check(void)
{
    g_autoptr(GError) error = g_error_new(BERTH_ERROR, BERTH_ERROR_BROKEN, "it died");
    g_autoptr(Gate) gate = new_gate(STATUS_PASS, STATUS_PASS);
    gate_note_trial(gate, error);
    assert_report(
        gate, "none [] policy:pass weak:pass user-namespaces:pass bubblewrap:fail seccomp:pass strong:pass");
    g_assert_cmpstr(gate_check(gate, &bubblewrap_check)->detail, ==, "bwrap, but it died");

    error->code = BERTH_ERROR_NO_NAMESPACES;
    g_autoptr(Gate) refused = new_gate(STATUS_PASS, STATUS_PASS);
    gate_note_trial(refused, error);
    assert_report(
        refused,
        "none [] policy:pass weak:pass user-namespaces:fail bubblewrap:pass seccomp:pass strong:pass");
}

static void test_a_misnamed_tool_is_no_reason_to_fall_back(void)
{
    g_autoptr(Gate) gate = new_gate(STATUS_PASS, STATUS_PASS);
    const struct {
        Tool tool;
        CheckStatus status;
        bool is_transient;
    } cases[] = {
        {{"sh", "sh", "/bin/sh"}, STATUS_PASS, false},
        {{"sh", "sh", "/nonexistent/sh"}, STATUS_FAIL, true},
        {{"no-such-program", "sh"}, STATUS_FAIL, false},
    };
    const CheckType types[G_N_ELEMENTS(cases)] = {};
    for (gsize i = 0; i < G_N_ELEMENTS(cases); i++) {
        Check *check = gate_result(gate, &types[i]);
        check_tool(gate, check, &cases[i].tool);
        g_assert_cmpint(check->status, ==, cases[i].status);
        g_assert_cmpint(check->is_transient, ==, cases[i].is_transient);
        g_assert_cmpint(check->path != nullptr, ==, check->status == STATUS_PASS);
    }
}

/* A note that says that KVM has worked forbids a fallback, so doubt must not count as absence. */
static void test_an_unreadable_note_is_not_absent(void)
{
    g_assert_true(note_is_absent("note"));
    g_assert_true(note_write("note", "text", nullptr));
    g_assert_false(note_is_absent("note"));
    g_assert_true(note_remove("note", nullptr));
    g_assert_true(note_remove("note", nullptr));
    g_autofree char *path = g_strdup_printf("%s/note.%s", state_folder(), g_get_host_name());
    g_assert_no_errno(symlink(path, path));
    g_assert_false(note_is_absent("note"));
    g_assert_true(note_remove("note", nullptr));
    g_assert_true(note_is_absent("note"));
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, G_TEST_OPTION_ISOLATE_DIRS, nullptr);
    g_test_add_func("/gate/the-strongest-wins", test_the_strongest_wins);
    g_test_add_func("/gate/fallback", test_fallback);
    g_test_add_func("/gate/transient-fault", test_a_transient_fault_never_weakens);
    g_test_add_func("/gate/named-backend", test_a_named_backend_never_falls_back);
    g_test_add_func("/gate/every-refusal", test_every_refusal_is_told);
    g_test_add_func("/gate/common-checks", test_common_checks_stop_every_backend);
    g_test_add_func("/gate/unreadable-policy", test_an_unreadable_policy_stops_every_backend);
    g_test_add_func("/gate/same-sandbox", test_same_sandbox);
    g_test_add_func("/gate/fallback-notice", test_a_fallback_is_told_once_in_each_boot);
    g_test_add_func("/gate/report", test_report);
    g_test_add_func("/gate/failed-trial", test_a_failed_trial_blames_the_right_check);
    g_test_add_func("/gate/tools", test_a_misnamed_tool_is_no_reason_to_fall_back);
    g_test_add_func("/gate/notes", test_an_unreadable_note_is_not_absent);
    return g_test_run();
}
