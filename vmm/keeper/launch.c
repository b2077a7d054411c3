/* From the first request to a running sandbox, and back to none. */
#include "keeper/keeper.h"

#include "gate/host.h"
#include "keeper/backends.h"
#include "state/audit.h"
#include "util/places.h"

#define MAX_BOOTS 3

GString *keeper_audit(const Keeper *keeper, const char *event)
{
    GString *line = audit_begin(event);
    if (keeper->store)
        audit_text(line, "workspace", keeper->store->name);
    else
        audit_number(line, "run", getpid());
    if (keeper->verdict.backend)
        audit_text(line, "backend", backend_names[keeper->verdict.backend]);
    return line;
}

/* Commands still run: on a full disk they may be what frees it. */
void keeper_write_audit(Keeper *keeper, GString *line, Client *to_warn)
{
    g_autoptr(GError) error = nullptr;
    if (!audit_write(line, keeper->audit_path, &error))
        client_notify(to_warn, BERTH_NOTICE_WARNING, "%s", error->message);
}

static void notify_owner(BerthNotice kind, const char *text, gpointer data)
{
    Keeper *keeper = data;
    gint64 now = g_get_monotonic_time();
    if (kind != BERTH_NOTICE_STAGE) {
        client_notify(keeper->owner, kind, "%s", text);
    } else if (keeper->opening && keeper->opening->timings) {
        client_notify(keeper->owner, kind, "%s: %.1f ms", text, (double)(now - keeper->stage_began) / 1000);
        keeper->stage_began = now;
    }
}

Sandbox *keeper_new_sandbox(Keeper *keeper, const Backend *given, GError **error)
{
    Backend backend = *given;
    backend.gate = keeper->gate;
    backend.notify = notify_owner;
    backend.data = keeper;
    backend.view = keeper->early_view ? g_steal_pointer(&keeper->early_view) : view_start(error);
    return backend.view ? sandbox_new(&backend, &keeper->stopping) : nullptr;
}

static void drop_sandbox(Keeper *keeper)
{
    g_clear_pointer(&keeper->sandbox, sandbox_free);
    g_clear_pointer(&keeper->guard, guard_free);
    g_clear_pointer(&keeper->watcher, watcher_free);
}

static void end_sandbox(Keeper *keeper)
{
    g_clear_pointer(&keeper->software, g_ptr_array_unref);
    g_clear_pointer(&keeper->ripgrep, g_ptr_array_unref);
    g_clear_pointer(&keeper->egress, egress_free);
    g_clear_pointer(&keeper->ingress, ingress_free);
    drop_sandbox(keeper);
}

static bool try_sandbox(Keeper *keeper, bool may_boot_again, GError **error)
{
    const Spec *spec = keeper->spec;
    const Policy *policy = keeper->gate->policy;
    Backend wanted = {
        .verdict = &keeper->verdict,
        .has_image = spec->image != nullptr,
        .limits = {spec->memory, spec->cpus, spec->pids},
        .caps = {.memory = policy->max_memory, .cpus = policy->max_cpus},
        /* A filter cannot be added later, when a lasting workspace may be given a nodelete share. */
        .guarded = keeper->store || keeper->spare || spec_has_mode(spec, SHARE_NODELETE),
        .may_boot_again = may_boot_again,
    };
    keeper->sandbox = keeper_new_sandbox(keeper, &wanted, error);
    if (!keeper->sandbox || !sandbox_start(keeper->sandbox, error))
        return false;

    sandbox_backend(keeper->sandbox)->setup->root = spec->root;
    if (wanted.guarded)
        keeper->guard = guard_new(g_steal_fd(&sandbox_backend(keeper->sandbox)->guard_listener));
    g_autoptr(GPtrArray) mounts = strings_new();
    if (!shares_populate(keeper, mounts, error))
        return false;
    notify_owner(BERTH_NOTICE_STAGE, "assembling the view", keeper);
    return sandbox_connect(keeper->sandbox, mounts, error);
}

static bool start_sandbox(Keeper *keeper, GError **error)
{
    for (guint boots = 1; !try_sandbox(keeper, boots < MAX_BOOTS, error); boots++) {
        if (!keeper->sandbox || !sandbox_backend(keeper->sandbox)->wants_another_boot)
            return false;
        g_clear_error(error);
        drop_sandbox(keeper);
    }
    return true;
}

bool keeper_boot_empty(Keeper *keeper, GError **error)
{
    return shares_prepare(keeper, error) && start_sandbox(keeper, error) &&
           sandbox_wait_ready(keeper->sandbox, error);
}

static bool boot(Keeper *keeper, GError **error)
{
    if (!(keeper->ingress = ingress_new(keeper, error)) ||
        !(keeper->spare ? shares_refresh(keeper, error) && shares_attach(keeper, "/", error)
                        : start_sandbox(keeper, error)))
        return false;
    g_autofree char *memory = keeper->store ? store_file(keeper->store, STORE_CREATED_NAMES) : nullptr;
    if (memory)
        guard_remember_in(keeper->guard, memory);
    /* A throwaway workspace's command is sent right behind the setup, and shares its fate. */
    bool wait = keeper->store || keeper->opening->timings;
    if (!(keeper->egress = egress_new(keeper, error)) ||
        (wait && !sandbox_wait_ready(keeper->sandbox, error)))
        return false;
    ingress_open(keeper->ingress);
    notify_owner(BERTH_NOTICE_STAGE, keeper->spare ? "taking over a spare" : "setting up the sandbox",
                 keeper);
    return true;
}

bool keeper_decide(Keeper *keeper, GError **error)
{
    const Verdict before = keeper->verdict;
    if (!gate_decide(keeper->gate, keeper->definition->backend, keeper->definition->accel, &keeper->verdict,
                     error))
        return false;
    if (keeper->sandbox && !verdict_same_sandbox(&before, &keeper->verdict))
        return fail(error, BERTH_ERROR_BUSY, "the host or the workspace changed during the start; try again");
    notify_owner(BERTH_NOTICE_STAGE, "choosing a backend", keeper);
    return true;
}

static bool announce_fallback(Keeper *keeper, GError **error)
{
    g_autofree char *notice = gate_fallback_notice(keeper->gate, &keeper->verdict);
    if (!notice)
        return true;
    if (!sandbox_wait_ready(keeper->sandbox, error))
        return false;
    client_notify(keeper->owner, BERTH_NOTICE_INFO, "%s", notice);
    gate_remember_fallback_notice();
    return true;
}

static bool launch(Keeper *keeper, GError **error)
{
    if (!keeper_decide(keeper, error) ||
        !policy_check_limits(keeper->gate->policy, keeper->definition, error) ||
        !shares_prepare(keeper, error))
        return false;
    if (boot(keeper, error) && announce_fallback(keeper, error)) {
        backend_note_started(sandbox_backend(keeper->sandbox));
        return true;
    }
    if (!keeper->sandbox || !backend_note_failed_start(sandbox_backend(keeper->sandbox), *error))
        return false;
    g_clear_error(error);
    end_sandbox(keeper);
    return launch(keeper, error);
}

bool keeper_write_status(Keeper *keeper, const Store *store, const char *failure, GError **error)
{
    g_autoptr(Status) status = record_new(&status_type);
    *status = (Status){
        .pid = (guint)getpid(),
        .backend = keeper->verdict.backend,
        .accel = keeper->verdict.accel,
        .transport = g_strdup(keeper->sandbox ? sandbox_backend(keeper->sandbox)->transport : nullptr),
        .reason = g_strdup(keeper->verdict.reason),
        .boot_id = host_boot_id(),
        .failure = g_strdup(failure),
    };
    return store_write_status(store, status, error);
}

static void audit_start(Keeper *keeper)
{
    GString *line = keeper_audit(keeper, "start");
    audit_text(line, "reason", keeper->verdict.reason);
    keeper_write_audit(keeper, line, keeper->owner);
    FOR_EACH (const Share, share, keeper->definition->shares)
        shares_audit(keeper, "mount", share);
}

/* A workspace that was once a VM stays one until it is told otherwise. */
static bool record_start(Keeper *keeper, bool definition_changed, GError **error)
{
    Spec *definition = keeper->definition;
    const Verdict *verdict = &keeper->verdict;
    if (backend_type(verdict)->is_sticky)
        definition->backend = verdict->backend;
    definition_changed |= definition->last_backend != verdict->backend || definition->accel != verdict->accel;
    definition->last_backend = verdict->backend;
    definition->accel = verdict->accel;
    audit_start(keeper);
    return (!definition_changed || store_write_spec(keeper->store, definition, error)) &&
           keeper_write_status(keeper, keeper->store, nullptr, error);
}

static bool load_definition(Keeper *keeper, const Spec *asked, GError **error)
{
    const Opening *opening = keeper->opening;
    if (opening->mode == OPEN_THROWAWAY || opening->mode == OPEN_CREATE) {
        keeper->definition = record_copy(asked);
        keeper->definition->format = SPEC_FORMAT;
        FOR_EACH (Share, share, keeper->definition->shares)
            shares_adopt(keeper, share);
        return opening->mode == OPEN_THROWAWAY ||
               (keeper->store = store_create(opening->name, keeper->definition, error));
    }
    g_autoptr(Store) store = store_open(opening->name, error);
    if (!store || !store_lock(store, error) || !(keeper->definition = store_read_spec(store, error)))
        return false;
    if (keeper->definition->spare)
        return fail(error, BERTH_ERROR_INVALID, SPARE_MESSAGE);
    keeper->store = g_steal_pointer(&store);
    spec_take_backend(keeper->definition, asked);
    return true;
}

static bool is_removed_at_stop(const Keeper *keeper)
{
    return (keeper->opening->one_command || keeper->opening->temporary) &&
           !spec_has_mode(keeper->definition, SHARE_REVIEW);
}

bool keeper_open(Keeper *keeper, GError **error)
{
    const Opening *opening = keeper->opening;
    if (opening->spec->len != 1 || (opening->mode != OPEN_THROWAWAY && !opening->name))
        return fail(error, BERTH_ERROR_PROTOCOL, "the request is incomplete");
    const Spec *asked = opening->spec->pdata[0];
    g_clear_pointer(&keeper->definition, record_free);
    if ((!keeper->gate && !(keeper->gate = backends_new_gate(false, error))) ||
        !load_definition(keeper, asked, error))
        return false;
    requests_drop_all(keeper);
    /* A run's lines would go with the workspace that was made for it. */
    keeper->audit_path = !keeper->store || is_removed_at_stop(keeper)
                             ? path_join(state_folder(), AUDIT_RUNS_FILE)
                             : store_file(keeper->store, STORE_AUDIT_LOG);
    if (opening->mode == OPEN_STOPPED)
        return true;
    if (!keeper->store)
        return launch(keeper, error);
    return clients_listen(keeper, keeper->store, error) && launch(keeper, error) &&
           record_start(keeper, asked->backend != BACKEND_UNSET, error);
}

static void close_store(Keeper *keeper, const GError *failure)
{
    const Opening *opening = keeper->opening;
    requests_drop_all(keeper);
    if (opening->mode == OPEN_CREATE && (!keeper->opened || is_removed_at_stop(keeper))) {
        store_remove(keeper->store, nullptr);
    } else if (keeper->opened && opening->mode != OPEN_STOPPED) {
        GString *line = keeper_audit(keeper, failure ? "broken" : "stop");
        if (failure)
            audit_text(line, "cause", failure->message);
        keeper_write_audit(keeper, line, nullptr);
        if (failure)
            keeper_write_status(keeper, keeper->store, failure->message, nullptr);
        else
            store_write_status(keeper->store, nullptr, nullptr);
    }
}

void keeper_close(Keeper *keeper, GError **failure)
{
    if (keeper->spare)
        spare_free(keeper);
    if (keeper->store)
        clients_stop_listening(keeper, keeper->store);
    if (!*failure)
        spares_refill(keeper);
    g_clear_handle_id(&keeper->refill_timer, g_source_remove);
    if (keeper->store && keeper->opened && keeper->sandbox && !*failure) {
        sandbox_shut_down(keeper->sandbox);
        deliveries_await_all(keeper);
    }
    deliveries_give_up(keeper);
    /* The view helper and bubblewrap only see that they were refused. */
    if (keeper->gate && g_error_matches(*failure, BERTH_ERROR, BERTH_ERROR_NO_NAMESPACES))
        gate_explain_refusal(keeper->gate, failure);
    end_sandbox(keeper);
    if (keeper->jobs->len > 0)
        shares_note_new_files(keeper, nullptr);
    if (keeper->store)
        close_store(keeper, *failure);
    g_clear_pointer(&keeper->store, store_free);
    g_clear_pointer(&keeper->early_view, view_free);
    g_clear_pointer(&keeper->gate, gate_free);
    g_clear_pointer(&keeper->opening, record_free);
    g_clear_pointer(&keeper->definition, record_free);
    g_clear_pointer(&keeper->spec, record_free);
    g_clear_pointer(&keeper->image, record_free);
    g_clear_pointer(&keeper->rules, g_ptr_array_unref);
    g_clear_pointer(&keeper->source_inodes, g_hash_table_unref);
    g_clear_pointer(&keeper->audit_path, g_free);
    g_clear_pointer(&keeper->verdict.reason, g_free);
}
