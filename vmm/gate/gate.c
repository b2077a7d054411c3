#include "gate/gate.h"

#include "gate/cgroup.h"
#include "gate/host.h"

#define END_OF_CHECKS N_CHECKS

static const CheckId for_any_backend[] = {CHECK_USER_NAMESPACES, CHECK_BUBBLEWRAP, CHECK_SECCOMP,
                                          END_OF_CHECKS};
static const CheckId for_kvm[] = {CHECK_CPU, CHECK_KVM, END_OF_CHECKS};
static const CheckId for_any_vm[] = {CHECK_QEMU, CHECK_LIBVIRT, CHECK_VIRTIOFSD, CHECK_IMAGE, END_OF_CHECKS};
static const CheckId for_auto[] = {CHECK_BOOT, END_OF_CHECKS};

Gate *gate_new(bool thorough, GError **error)
{
    Settings *settings = settings_load(error);
    if (!settings)
        return nullptr;
    Gate *gate = g_new(Gate, 1);
    *gate = (Gate){.settings = settings, .thorough = thorough};
    gate->policy = policy_load(POLICY_FILE, &gate->policy_fault);
    return gate;
}

void gate_free(Gate *gate)
{
    for (CheckId id = 0; id < N_CHECKS; id++) {
        g_free(gate->checks[id].detail);
        g_free(gate->checks[id].remedy);
    }
    record_free(gate->settings);
    g_clear_pointer(&gate->policy, record_free);
    g_clear_error(&gate->policy_fault);
    g_free(gate->bwrap);
    g_free(gate->qemu);
    g_free(gate->virtiofsd);
    g_free(gate);
}

static bool refuse(const Check *check, GError **error)
{
    return fail(error, check->passing ? BERTH_ERROR_FAILED : BERTH_ERROR_UNAVAILABLE, "%s%s%s", check->detail,
                check->remedy ? "; remedy: " : "", check->remedy ? check->remedy : "");
}

/* `failed` may be NULL. */
static bool require(Gate *gate, const CheckId *ids, const Check **failed, GError **error)
{
    for (; *ids != END_OF_CHECKS; ids++) {
        const Check *check = gate_check(gate, *ids);
        if (check->status != STATUS_FAIL)
            continue;
        if (failed)
            *failed = check;
        return refuse(check, error);
    }
    return true;
}

static bool allows_vm(Gate *gate, Accel accel, bool automatic, const Check **failed, GError **error)
{
    if (!gate->policy->allow_vm)
        return policy_refuse(error, "allow-vm", "VMs");
    if (accel == ACCEL_TCG && !gate->policy->allow_emulation)
        return policy_refuse(error, "allow-emulation", "emulated VMs");
    return (accel == ACCEL_TCG || require(gate, for_kvm, failed, error)) &&
           require(gate, for_any_vm, failed, error) && (!automatic || require(gate, for_auto, failed, error));
}

static bool allows_namespace(const Gate *gate, GError **error)
{
    const Policy *policy = gate->policy;
    if (!policy->allow_namespace)
        return policy_refuse(error, "allow-namespace", "the namespace sandbox");
    g_autoptr(GError) cause = nullptr;
    Limits caps = {.memory = policy->max_memory, .cpus = policy->max_cpus};
    if (caps.memory || caps.cpus)
        g_free(cgroup_find_parent(&caps, &cause));
    g_autofree char *what =
        cause ? g_strdup_printf("a namespace sandbox without limits, and %s; use a VM, or " CGROUP_REMEDY,
                                cause->message)
              : nullptr;
    return !cause || policy_refuse(error, caps.memory ? "max-memory" : "max-cpus", what);
}

static bool choose_automatically(Gate *gate, Verdict *verdict, GError **error)
{
    g_autoptr(GError) refusal = nullptr;
    const Check *failed = nullptr;
    if (allows_vm(gate, ACCEL_KVM, true, &failed, &refusal)) {
        *verdict = (Verdict){BACKEND_VM, ACCEL_KVM, .may_fall_back = !kvm_has_booted()};
        verdict->reason = g_strdup(kvm_has_booted() ? "KVM works, and a guest has come up under it here"
                                                    : "KVM and the VM's tools are present");
        return true;
    }
    if (failed && failed->passing) {
        g_propagate_error(error, g_steal_pointer(&refusal));
        return false;
    }
    if (!allows_namespace(gate, error)) {
        g_prefix_error(error, "no VM (%s), and ", refusal->message);
        return false;
    }
    *verdict = (Verdict){BACKEND_NAMESPACE, .fell_back = true,
                         .reason = g_strdup(failed ? failed->detail : refusal->message)};
    return true;
}

static bool choose(Gate *gate, BackendKind wanted, Accel accel, Verdict *verdict, GError **error)
{
    if (wanted == BACKEND_NAMESPACE) {
        *verdict = (Verdict){.backend = BACKEND_NAMESPACE};
        return allows_namespace(gate, error);
    }
    if (wanted == BACKEND_VM) {
        accel = accel ? accel : gate->settings->accel;
        *verdict = (Verdict){.backend = BACKEND_VM, .accel = accel ? accel : ACCEL_KVM};
        bool allowed = allows_vm(gate, verdict->accel, false, nullptr, error);
        g_prefix_error(error, "cannot start a VM: ");
        return allowed;
    }
    if (accel == ACCEL_TCG)
        return fail(error, BERTH_ERROR_INVALID,
                    "emulation is no security boundary, so it is never chosen automatically; add --backend "
                    "vm to --accel tcg");
    return choose_automatically(gate, verdict, error);
}

bool gate_decide(Gate *gate, BackendKind wanted, Accel accel, Verdict *verdict, GError **error)
{
    if (!gate->policy) {
        g_propagate_error(error, g_error_copy(gate->policy_fault));
        return false;
    }
    if (!require(gate, for_any_backend, nullptr, error) ||
        !choose(gate, wanted ? wanted : gate->settings->backend, accel, verdict, error))
        return false;
    if (!verdict->reason)
        verdict->reason = g_strdup(wanted ? "it was asked for" : "the settings ask for it");
    verdict->vsock = verdict->backend == BACKEND_VM && gate_check(gate, CHECK_VSOCK)->status == STATUS_PASS;
    return true;
}

void gate_explain_refusal(Gate *gate, GError **error)
{
    char *remedy;
    g_autofree char *cause = host_explain_user_namespaces((*error)->message, &remedy);
    Check *check = &gate->checks[CHECK_USER_NAMESPACES];
    check_set(check, STATUS_FAIL, remedy, "%s", cause);
    g_clear_error(error);
    refuse(check, error);
    (*error)->code = BERTH_ERROR_NO_NAMESPACES;
}
