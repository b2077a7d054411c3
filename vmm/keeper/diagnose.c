#include "keeper/diagnose.h"

#include "keeper/backends.h"
#include "keeper/environment.h"

struct Diagnosis {
    Startup *startup;
    Client *client; /* NULL once no report is wanted */
    Gate *gate;
    Verdict verdict;
    Sandbox *sandbox;
};

static bool make_empty_view(Diagnosis *diagnosis, GError **error)
{
    View *view = startup_take_view(diagnosis->startup, error);
    if (!view)
        return false;
    Backend backend = {.gate = diagnosis->gate, .verdict = &diagnosis->verdict, .view = view};
    diagnosis->sandbox = sandbox_new(&backend, (Callback){});
    g_autoptr(Layout) layout = record_new(&layout_type);
    layout->user = g_strdup(sandbox_user_name());
    layout->is_trial = true;
    layout->home = g_strdup(SANDBOX_HOME);
    return view_populate(view, layout, nullptr, error);
}

static void start_sandbox(gpointer state, Callback next)
{
    const Diagnosis *diagnosis = state;
    g_autoptr(GError) error = nullptr;
    g_autoptr(GPtrArray) no_mounts = strings_new();
    if (sandbox_start(diagnosis->sandbox, &error))
        sandbox_connect(diagnosis->sandbox, no_mounts, next);
    else
        callback_run(next, error);
}

static void wait_until_ready(gpointer state, Callback next)
{
    const Diagnosis *diagnosis = state;
    sandbox_wait_ready(diagnosis->sandbox, next);
}

static void send_report(const GError *trial_failure, gpointer data)
{
    const Diagnosis *diagnosis = data;
    if (!diagnosis->client)
        return;
    gate_note_trial(diagnosis->gate, trial_failure);
    client_send(diagnosis->client, MSG_RESULT, gate_report(diagnosis->gate));
}

Diagnosis *diagnosis_start(Startup *startup, Client *client, GError **error)
{
    static const Step trial[] = {start_sandbox, wait_until_ready, nullptr};
    Gate *gate = backends_new_gate(true, error);
    if (!gate)
        return nullptr;
    Diagnosis *diagnosis = g_new(Diagnosis, 1);
    *diagnosis = (Diagnosis){startup, client_ref(client), gate, backend_trial_verdict(backends_for_trial())};
    g_autoptr(GError) failure = nullptr;
    if (make_empty_view(diagnosis, &failure) && gate_bwrap(gate))
        steps_run(trial, diagnosis, (Callback){send_report, diagnosis});
    else
        send_report(failure, diagnosis);
    return diagnosis;
}

void diagnosis_free(Diagnosis *diagnosis)
{
    g_clear_pointer(&diagnosis->client, client_unref);
    g_clear_pointer(&diagnosis->sandbox, sandbox_free);
    gate_free(diagnosis->gate);
    g_free(diagnosis);
}
