#include "keeper/startup.h"

#include "gate/host.h"
#include "keeper/backends.h"
#include "view/guard-level.h"

static constexpr guint MAX_ATTEMPTS = 3;

struct Startup {
    Gate *gate;
    Verdict verdict;
    View *early_view;
    Sandbox *sandbox;
    Callback on_failed;
    bool is_killed;

    Client *client;
    bool reports_timings;
    gint64 stage_began;

    /* Of the call under way. */
    Shares *shares;
    GuardLevel guard_level;
    guint attempts; /* on this backend */
    const char *last_stage;
    char *fallback_notice;
    Callback done;
};

Startup *startup_new(Callback failed)
{
    Startup *startup = g_new(Startup, 1);
    *startup = (Startup){.on_failed = failed, .stage_began = g_get_monotonic_time()};
    /* A refusal is met again by whoever needs a view. */
    startup->early_view = view_start(nullptr);
    return startup;
}

void startup_kill(Startup *startup, Callback done)
{
    startup->is_killed = true;
    if (startup->sandbox)
        sandbox_kill(startup->sandbox, done);
    else
        callback_run(done, nullptr);
}

void startup_free(Startup *startup)
{
    g_clear_pointer(&startup->sandbox, sandbox_free);
    g_clear_pointer(&startup->early_view, view_free);
    g_clear_pointer(&startup->gate, gate_free);
    verdict_clear(&startup->verdict);
    client_unref(startup->client);
    g_free(startup);
}

void startup_report_to(Startup *startup, Client *client, bool timings)
{
    client_unref(startup->client);
    startup->client = client_ref(client);
    startup->reports_timings = timings;
}

void startup_restart_clock(Startup *startup)
{
    startup->stage_began = g_get_monotonic_time();
}

static void end_stage(Startup *startup, const char *name)
{
    double milliseconds = (double)(g_get_monotonic_time() - startup->stage_began) / 1000;
    if (startup->reports_timings)
        client_notify(startup->client, BERTH_NOTICE_STAGE, "%s: %.1f ms", name, milliseconds);
    startup_restart_clock(startup);
}

static void on_backend_notice(BerthNotice kind, const char *text, gpointer data)
{
    Startup *startup = data;
    if (kind == BERTH_NOTICE_STAGE)
        end_stage(startup, text);
    else
        client_notify(startup->client, kind, "%s", text);
}

bool startup_load_gate(Startup *startup, GError **error)
{
    if (!startup->gate)
        startup->gate = backends_new_gate(false, error);
    return startup->gate != nullptr;
}

const Gate *startup_gate(const Startup *startup)
{
    return startup->gate;
}

bool startup_choose_backend(Startup *startup, const Spec *definition, GError **error)
{
    g_auto(Verdict) verdict = {};
    if (!gate_decide(startup->gate, definition->backend, definition->accel, &verdict, error))
        return false;
    if (startup->sandbox && !verdict_same_sandbox(&verdict, &startup->verdict))
        return fail(error, BERTH_ERROR_BUSY, "the host or the workspace changed during the start; try again");
    verdict_clear(&startup->verdict);
    startup->verdict = verdict;
    verdict = (Verdict){};
    end_stage(startup, "choosing a backend");
    return true;
}

const Verdict *startup_verdict(const Startup *startup)
{
    return &startup->verdict;
}

Sandbox *startup_sandbox(const Startup *startup)
{
    return startup->sandbox;
}

View *startup_take_view(Startup *startup, GError **error)
{
    if (startup->early_view)
        return g_steal_pointer(&startup->early_view);
    return view_start(error);
}

static bool start_sandbox(Startup *startup, GError **error)
{
    const Spec *spec = shares_spec(startup->shares);
    const Policy *policy = startup->gate->policy;
    Backend backend = {
        .gate = startup->gate,
        .verdict = &startup->verdict,
        .view = startup_take_view(startup, error),
        .limits = {spec->memory, spec->cpus, spec->pids},
        .caps = {.memory = policy->max_memory, .cpus = policy->max_cpus},
        .has_image = spec->image != nullptr,
        .guard_level = startup->guard_level,
        .may_boot_again = ++startup->attempts < MAX_ATTEMPTS,
        .notify = on_backend_notice,
        .data = startup,
    };
    if (!backend.view)
        return false;
    startup->sandbox = sandbox_new(&backend, startup->on_failed);
    sandbox_backend(startup->sandbox)->setup->root = spec->root;
    return sandbox_start(startup->sandbox, error);
}

/* The backend is started first, so that it comes up while the view is filled. */
static void attempt(Startup *startup, Callback done)
{
    g_autoptr(GError) error = nullptr;
    g_autoptr(GPtrArray) mounts = strings_new();
    if (!start_sandbox(startup, &error) ||
        !shares_populate(startup->shares, startup->sandbox, mounts, &error)) {
        callback_run(done, error);
        return;
    }
    end_stage(startup, "assembling the view");
    sandbox_connect(startup->sandbox, mounts, done);
}

static void drop_sandbox(Startup *startup)
{
    g_clear_pointer(&startup->sandbox, sandbox_free);
    shares_use_sandbox(startup->shares, nullptr);
}

/* Whether another attempt is due. If not, `error` says why the boot has failed. */
static bool prepare_next_attempt(Startup *startup, const GError *failure, GError **error)
{
    Backend *backend = startup->sandbox && !startup->is_killed ? sandbox_backend(startup->sandbox) : nullptr;
    if (backend && backend->wants_another_boot) {
        g_debug("booting again after a failure by chance: %s", failure->message);
        drop_sandbox(startup);
        return true;
    }
    if (backend && backend_note_failed_start(backend, failure)) {
        g_debug("choosing another backend, because this one does not work: %s", failure->message);
        drop_sandbox(startup);
        startup->attempts = 0;
        return startup_choose_backend(startup, shares_spec(startup->shares), error);
    }
    g_propagate_error(error, g_error_copy(failure));
    return false;
}

static void on_attempt_ended(const GError *failure, gpointer data)
{
    Startup *startup = data;
    g_autoptr(GError) error = nullptr;
    if (failure && prepare_next_attempt(startup, failure, &error))
        attempt(startup, (Callback){on_attempt_ended, startup});
    else
        callback_run(callback_take(&startup->done), error);
}

void startup_boot(Startup *startup, Shares *shares, bool is_lasting, Callback done)
{
    g_autoptr(GError) error = startup->is_killed ? stopped_error_new() : nullptr;
    if (error || !shares_make_rules(shares, &error)) {
        callback_run(done, error);
        return;
    }
    startup->shares = shares;
    startup->guard_level = guard_level_needed(shares_spec(shares), shares_rules(shares), is_lasting);
    startup->done = done;
    attempt(startup, (Callback){on_attempt_ended, startup});
}

static void on_ready(const GError *error, gpointer data)
{
    Startup *startup = data;
    g_autofree char *notice = g_steal_pointer(&startup->fallback_notice);
    if (!error) {
        end_stage(startup, startup->last_stage);
        backend_note_started(sandbox_backend(startup->sandbox));
    }
    if (!error && notice) {
        client_notify(startup->client, BERTH_NOTICE_INFO, "%s", notice);
        gate_remember_fallback_notice();
    }
    callback_run(callback_take(&startup->done), error);
}

void startup_finish(Startup *startup, const char *stage, bool must_wait, Callback done)
{
    startup->last_stage = stage;
    startup->fallback_notice = gate_fallback_notice(startup->gate, &startup->verdict);
    startup->done = done;
    if (must_wait || startup->reports_timings || startup->fallback_notice)
        sandbox_wait_ready(startup->sandbox, (Callback){on_ready, startup});
    else
        on_ready(nullptr, startup);
}

void startup_explain_failure(Startup *startup, GError **error)
{
    if (startup->gate && g_error_matches(*error, BERTH_ERROR, BERTH_ERROR_NO_NAMESPACES))
        gate_explain_refusal(startup->gate, error);
}

bool startup_write_status(const Startup *startup, const Store *store, const char *failure, GError **error)
{
    g_autoptr(Status) status = record_new(&status_type);
    *status = (Status){
        .pid = (guint)getpid(),
        .backend = startup->verdict.backend,
        .accel = startup->verdict.accel,
        .transport = failure ? nullptr : g_strdup(sandbox_backend(startup->sandbox)->transport),
        .reason = g_strdup(startup->verdict.reason),
        .boot_id = host_boot_id(),
        .failure = g_strdup(failure),
    };
    return store_write_status(store, status, error);
}
