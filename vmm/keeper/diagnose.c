/* The doctor's checks. They run here because only the keeper has the AppArmor profile that a launch has. */
#include "keeper/keeper.h"

#include "keeper/backends.h"

/* Builds a real sandbox, with the real arguments, and runs nothing in it. */
static bool try_sandbox(Keeper *keeper, GError **error)
{
    const Verdict verdict = backend_trial_verdict(backends_for_trial());
    g_autoptr(Layout) layout = record_new(&layout_type);
    g_autoptr(GPtrArray) no_mounts = strings_new();
    layout->user = g_strdup(sandbox_user_name());
    layout->home = g_strdup(SANDBOX_HOME);
    g_autoptr(Sandbox) sandbox = keeper_new_sandbox(keeper, &(Backend){.verdict = &verdict}, error);
    if (!sandbox || !view_populate(sandbox_backend(sandbox)->view, layout, error))
        return false;
    if (!gate_bwrap(keeper->gate))
        return true;
    if (!sandbox_start(sandbox, error) || !sandbox_connect(sandbox, no_mounts, error))
        return false;
    return sandbox_wait_ready(sandbox, error);
}

GVariant *keeper_diagnose(Keeper *keeper, GError **error)
{
    g_clear_pointer(&keeper->gate, gate_free);
    keeper->gate = backends_new_gate(true, error);
    if (!keeper->gate)
        return nullptr;
    g_autoptr(GError) failure = nullptr;
    bool works = try_sandbox(keeper, &failure);
    gate_note_trial(keeper->gate, works ? nullptr : failure);
    return gate_report(keeper->gate);
}
