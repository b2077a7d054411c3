#include "qemu/backend.h"

#include "qemu/boot.h"
#include "qemu/checks.h"
#include "qemu/kvm-history.h"

static const CheckType *const all_checks[] = {&cpu_check,   &kvm_check,     &vsock_check,
                                              &qemu_check,  &libvirt_check, &virtiofsd_check,
                                              &image_check, &boot_check,    nullptr};
static const CheckType *const for_kvm[] = {&cpu_check, &kvm_check, nullptr};
static const CheckType *const for_any_vm[] = {&qemu_check, &libvirt_check, &virtiofsd_check, &image_check,
                                              nullptr};
/* Whoever names the backend may try again a KVM that has failed. */
static const CheckType *const for_auto[] = {&boot_check, nullptr};

static bool is_allowed(const Policy *policy)
{
    return policy->allow_vm;
}

static bool can_run(Gate *gate, Accel accel, Refusal *refusal)
{
    if (!is_allowed(gate->policy))
        return policy_refuse(&refusal->error, "allow-vm", "VMs");
    if (accel == ACCEL_TCG && !gate->policy->allow_emulation)
        return policy_refuse(&refusal->error, "allow-emulation", "emulated VMs");
    if (accel == ACCEL_KVM && !gate_require(gate, for_kvm, refusal))
        return false;
    return gate_require(gate, for_any_vm, refusal);
}

static bool admit_automatically(Gate *gate, Accel accel, Verdict *verdict, Refusal *refusal)
{
    if (accel == ACCEL_TCG) {
        refusal->is_final = true;
        return fail(&refusal->error, BERTH_ERROR_INVALID,
                    "emulation is no security boundary, so it is never chosen automatically; add --backend "
                    "vm to --accel tcg");
    }
    if (!can_run(gate, ACCEL_KVM, refusal))
        return false;
    if (!gate_require(gate, for_auto, refusal))
        return false;
    /* Programs that work in the namespace sandbox would fail. */
    const Check *virtiofsd = gate_check(gate, &virtiofsd_check);
    if (virtiofsd->variant == VIRTIOFSD_RUST_WITHOUT_MMAP)
        return fail(&refusal->error, BERTH_ERROR_UNAVAILABLE, "%s", virtiofsd->detail);
    bool has_booted = kvm_has_booted();
    verdict->accel = ACCEL_KVM;
    verdict->may_fall_back = !has_booted;
    verdict->reason = g_strdup(has_booted ? "KVM works, and a guest has come up under it here"
                                          : "KVM and the VM's tools are present");
    return true;
}

static bool admit_by_name(Gate *gate, Accel accel, Verdict *verdict, Refusal *refusal)
{
    if (accel == ACCEL_UNSET)
        accel = gate->settings->accel;
    verdict->accel = accel == ACCEL_UNSET ? ACCEL_KVM : accel;
    if (can_run(gate, verdict->accel, refusal))
        return true;
    g_prefix_error(&refusal->error, "cannot start a VM: ");
    return false;
}

static bool admit(Gate *gate, const BackendRequest *request, Verdict *verdict, Refusal *refusal)
{
    auto admit_request = request->is_automatic ? admit_automatically : admit_by_name;
    if (!admit_request(gate, request->accel, verdict, refusal))
        return false;
    verdict->transport = vsock_is_usable(gate) ? "vsock" : "virtio-serial";
    return true;
}

static void warn_of_lost_note(const Backend *backend, const GError *error)
{
    g_autofree char *text = g_strconcat("cannot remember whether KVM works here: ", error->message, nullptr);
    backend->notify(BERTH_NOTICE_WARNING, text, backend->data);
}

static void note_started(Backend *backend)
{
    g_autoptr(GError) error = nullptr;
    if (backend->verdict->accel == ACCEL_KVM && !kvm_remember_boot(&error))
        warn_of_lost_note(backend, error);
}

/* Only a KVM under which no guest has ever come up is given up. Any other failure stays an error. */
static bool note_failed_start(Backend *backend, const GError *failure)
{
    if (backend->verdict->accel != ACCEL_KVM || !boot_blames_kvm(backend))
        return false;
    if (kvm_has_booted())
        return false;
    g_autoptr(GError) error = nullptr;
    g_autofree char *cause = g_strndup(failure->message, strcspn(failure->message, ";\n"));
    g_debug("KVM does not work on this host: %s", cause);
    if (!kvm_remember_failure(backend->gate, cause, &error))
        warn_of_lost_note(backend, error);
    check_set(gate_result(backend->gate, &boot_check), STATUS_FAIL, nullptr, "under KVM, %s", cause);
    return backend->verdict->may_fall_back;
}

const BackendType vm_backend = {
    .rules =
        {
            .kind = BACKEND_VM,
            .noun = "VM",
            .name = "a VM",
            .checks = all_checks,
            .is_allowed = is_allowed,
            .admit = admit,
        },
    .keeps_spares = true,
    .is_sticky = true,
    .start = boot_start,
    .explain = boot_explain,
    .clean_up = boot_clean_up,
    .note_started = note_started,
    .note_failed_start = note_failed_start,
};
