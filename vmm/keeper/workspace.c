#include "keeper/workspace.h"

#include "keeper/follow.h"
#include "keeper/refill.h"
#include "keeper/requests.h"
#include "keeper/share-rules.h"
#include "keeper/spare.h"
#include "keeper/store-watch.h"
#include "state/staged.h"

struct Workspace {
    Startup *startup;
    Clients *clients;
    OpenRequest *request;
    Client *owner; /* whose going stops the workspace; NULL once that stands by itself */
    bool was_opened;
    GError *stop_reason; /* NULL until it stops */
    Callback on_stopped;

    /* The parts, in the order in which they are made. */
    Requests *requests;
    Store *store; /* NULL for a throwaway workspace */
    StoreWatch *store_watch;
    Definition *definition;
    AuditLog *audit;
    Shares *shares;
    Approvals *approvals;
    Network *network;
    Jobs *jobs;
    Refill *refill;
};

static void stop_on_callback(const GError *reason, gpointer workspace)
{
    workspace_stop(workspace, reason);
}

static void release_owner(Workspace *workspace)
{
    g_clear_pointer(&workspace->owner, client_unref);
}

static void on_client_gone(Client *client, gpointer data)
{
    Workspace *workspace = data;
    if (client == workspace->owner)
        workspace_stop(workspace, nullptr);
}

static void on_job_detached(Client *client, gpointer data)
{
    Workspace *workspace = data;
    if (client == workspace->owner)
        release_owner(workspace);
}

static void on_only_job_ended(gpointer workspace)
{
    workspace_stop(workspace, nullptr);
}

static void on_file_replaced(gpointer data)
{
    const Workspace *workspace = data;
    follow_files(workspace->definition, workspace->shares);
}

Workspace *workspace_new(Startup *startup, Clients *clients, Client *owner, OpenRequest *request,
                         Callback stopped)
{
    Workspace *workspace = g_new(Workspace, 1);
    *workspace = (Workspace){startup, clients, request, client_ref(owner), .on_stopped = stopped};
    workspace->requests = requests_new(on_client_gone, workspace);
    client_set_handlers(owner, &requests_handlers, workspace->requests);
    startup_report_to(startup, owner, request->timings);
    return workspace;
}

/* Loading. */

static const Spec *asked_spec(const Workspace *workspace)
{
    return workspace->request->spec->pdata[0];
}

static Spec *create_definition(Workspace *workspace, GError **error)
{
    g_autoptr(Spec) spec = record_copy(asked_spec(workspace));
    spec->format = SPEC_FORMAT;
    FOR_EACH (Share, share, spec->shares)
        share_adopt(share, spec);
    if (workspace->request->mode == OPEN_CREATE) {
        workspace->store = store_create(workspace->request->name, spec, error);
        if (!workspace->store)
            return nullptr;
    }
    return g_steal_pointer(&spec);
}

static Spec *read_definition(Workspace *workspace, GError **error)
{
    g_autoptr(Store) store = store_open(workspace->request->name, error);
    if (!store || !store_lock(store, error))
        return nullptr;
    g_autoptr(Spec) spec = store_read_spec(store, error);
    if (!spec)
        return nullptr;
    if (spec->spare) {
        g_set_error(error, BERTH_ERROR, BERTH_ERROR_INVALID, SPARE_MESSAGE);
        return nullptr;
    }
    workspace->store = g_steal_pointer(&store);
    spec_take_backend(spec, asked_spec(workspace));
    return g_steal_pointer(&spec);
}

/* A review share keeps a run's workspace, so that its changes can be applied. */
static bool is_temporary(const Workspace *workspace)
{
    const OpenRequest *request = workspace->request;
    if (spec_has_mode(definition_spec(workspace->definition), SHARE_REVIEW))
        return false;
    return request->one_command || request->temporary;
}

static bool take_over_store(Workspace *workspace, GError **error)
{
    workspace->store_watch = store_watch_new(workspace->store, (Callback){stop_on_callback, workspace});
    g_autoptr(GPtrArray) sentences = staged_recover(workspace->store);
    FOR_EACH (const char, sentence, sentences)
        client_notify(workspace->owner, BERTH_NOTICE_WARNING, "after an earlier command, %s", sentence);
    guint64 timeout_ms = startup_gate(workspace->startup)->settings->approval_timeout_ms;
    workspace->approvals =
        approvals_new(workspace->shares, workspace->store, workspace->audit, timeout_ms, error);
    return workspace->approvals != nullptr;
}

static bool load(Workspace *workspace, GError **error)
{
    const OpenRequest *request = workspace->request;
    if (request->spec->len != 1 || (request->mode != OPEN_THROWAWAY && !request->name))
        return fail(error, BERTH_ERROR_PROTOCOL, "the request is incomplete");
    if (!startup_load_gate(workspace->startup, error))
        return false;
    bool is_new = request->mode == OPEN_THROWAWAY || request->mode == OPEN_CREATE;
    Spec *spec = is_new ? create_definition(workspace, error) : read_definition(workspace, error);
    if (!spec)
        return false;
    workspace->definition = definition_new(spec, workspace->store);
    workspace->audit =
        audit_log_new(workspace->store, is_temporary(workspace), startup_verdict(workspace->startup));
    workspace->shares = shares_new(spec, workspace->store, workspace->audit);
    shares_on_replaced(workspace->shares, on_file_replaced, workspace);
    if (!workspace->store)
        return true;
    return take_over_store(workspace, error);
}

/* Starting. */

static bool admit(Workspace *workspace, GError **error)
{
    const Spec *definition = definition_spec(workspace->definition);
    const Policy *policy = startup_gate(workspace->startup)->policy;
    if (workspace->store &&
        !clients_listen(workspace->clients, workspace->store, &requests_handlers, workspace->requests, error))
        return false;
    if (!startup_choose_backend(workspace->startup, definition, error))
        return false;
    if (!policy_check_limits(policy, definition, error))
        return false;
    if (!share_check_all(definition, policy, error))
        return false;
    workspace->network = network_new(definition, workspace->audit, error);
    return workspace->network != nullptr;
}

static void check_and_prepare(gpointer state, Callback next)
{
    Workspace *workspace = state;
    g_autoptr(GError) error = nullptr;
    if (admit(workspace, &error))
        shares_prepare_reviews(workspace->shares, "/", next);
    else
        callback_run(next, error);
}

static void survey_shares(gpointer state, Callback next)
{
    const Workspace *workspace = state;
    g_autoptr(GError) error = nullptr;
    SentryStart start = {
        .reaches_sockets = backend_type(startup_verdict(workspace->startup))->reaches_host_sockets,
        .one_command = workspace->request->one_command,
        .owner = workspace->owner,
    };
    bool is_done =
        sentry_start(shares_sentry(workspace->shares), shares_spec(workspace->shares), start, &error);
    callback_run(next, is_done ? nullptr : error);
}

static void boot_sandbox_with_shares(gpointer state, Callback next)
{
    Workspace *workspace = state;
    startup_boot(workspace->startup, workspace->shares, workspace->store != nullptr, next);
}

static void adopt_spare_sandbox(gpointer state, Callback next)
{
    Workspace *workspace = state;
    shares_use_sandbox(workspace->shares, startup_sandbox(workspace->startup));
    shares_refresh(workspace->shares, next);
}

static void mount_all_shares(gpointer state, Callback next)
{
    Workspace *workspace = state;
    shares_mount(workspace->shares, "/", next);
}

static void load_created_names(gpointer state, Callback next)
{
    const Workspace *workspace = state;
    Guard *guard = sandbox_guard(startup_sandbox(workspace->startup));
    if (workspace->store && guard) {
        /* Through the descriptor, because the guard writes it last, when the path may be another workspace's.
         */
        g_autofree char *path = path_through_fd(workspace->store->dir, STORE_CREATED_NAMES);
        guard_remember_in(guard, path);
    }
    callback_run(next, nullptr);
}

static void start_network(gpointer state, Callback next)
{
    Workspace *workspace = state;
    network_start(workspace->network, sandbox_agent(startup_sandbox(workspace->startup)),
                  definition_spec(workspace->definition)->hosts, workspace->owner, next);
}

/* A throwaway workspace does not wait: its command is sent right behind the setup, and shares its fate. */
static void finish_boot(gpointer state, Callback next)
{
    Workspace *workspace = state;
    startup_finish(workspace->startup, "setting up the sandbox", workspace->store != nullptr, next);
}

static void finish_taking_spare(gpointer state, Callback next)
{
    Workspace *workspace = state;
    startup_finish(workspace->startup, "taking over a spare", false, next);
}

static void audit_start(const Workspace *workspace)
{
    audit_log_event(workspace->audit, "start", "reason", startup_verdict(workspace->startup)->reason,
                    workspace->owner);
    FOR_EACH (const Share, share, definition_spec(workspace->definition)->shares)
        audit_log_share(workspace->audit, "mount", share, nullptr);
}

static void record_backend(gpointer state, Callback next)
{
    Workspace *workspace = state;
    if (!workspace->store) {
        callback_run(next, nullptr);
        return;
    }
    audit_start(workspace);
    const Verdict *verdict = startup_verdict(workspace->startup);
    g_autoptr(Spec) spec = record_copy(definition_spec(workspace->definition));
    bool has_changed = asked_spec(workspace)->backend != BACKEND_UNSET ||
                       spec->last_backend != verdict->backend || spec->accel != verdict->accel;
    if (backend_type(verdict)->is_sticky)
        spec->backend = verdict->backend;
    spec->last_backend = verdict->backend;
    spec->accel = verdict->accel;
    if (has_changed)
        definition_save(workspace->definition, spec, next);
    else
        callback_run(next, nullptr);
}

static void start_serving(gpointer state, Callback next)
{
    Workspace *workspace = state;
    const OpenRequest *request = workspace->request;
    g_autoptr(GError) error = nullptr;
    if (workspace->stop_reason) {
        callback_run(next, workspace->stop_reason);
        return;
    }
    if (workspace->store && !startup_write_status(workspace->startup, workspace->store, nullptr, &error)) {
        callback_run(next, error);
        return;
    }
    CommandContext context = {workspace->definition, workspace->shares, workspace->network,
                              .audit = workspace->audit};
    JobsHandlers handlers = {on_job_detached, request->one_command ? on_only_job_ended : nullptr};
    workspace->jobs = jobs_new(&context, workspace->approvals, handlers, workspace);
    network_open_ports(workspace->network);
    if (!request->cold)
        workspace->refill = refill_plan(workspace->startup, definition_spec(workspace->definition));
    callback_run(next, nullptr);
}

static void on_opened(const GError *error, gpointer data)
{
    Workspace *workspace = data;
    const OpenRequest *request = workspace->request;
    if (error) {
        workspace_stop(workspace, error);
        return;
    }
    workspace->was_opened = true;
    g_debug("%s is open, and %s", workspace->store ? workspace->store->name : "a throwaway workspace",
            workspace->jobs ? "takes commands" : "takes only changes to its definition");
    if (!request->one_command)
        client_answer(workspace->owner, nullptr);
    if (!request->one_command && !request->leased && request->mode != OPEN_STOPPED)
        release_owner(workspace);
    Services services = {workspace->definition, workspace->shares, workspace->audit};
    if (workspace->jobs) {
        services.jobs = workspace->jobs;
        services.egress = network_egress(workspace->network);
        services.approvals = workspace->approvals;
    }
    requests_open(workspace->requests, &services);
}

void workspace_open(Workspace *workspace)
{
    static const Step from_nothing[] = {
        check_and_prepare,  survey_shares, boot_sandbox_with_shares,
        load_created_names, start_network, finish_boot,
        record_backend,     start_serving, nullptr,
    };
    static const Step from_spare[] = {
        check_and_prepare, survey_shares,       adopt_spare_sandbox, mount_all_shares, load_created_names,
        start_network,     finish_taking_spare, record_backend,      start_serving,    nullptr,
    };
    g_autoptr(GError) error = nullptr;
    if (workspace->stop_reason)
        return;
    if (!load(workspace, &error) || workspace->request->mode == OPEN_STOPPED) {
        on_opened(error, workspace);
        return;
    }
    const Step *steps = startup_sandbox(workspace->startup) ? from_spare : from_nothing;
    definition_change(workspace->definition, steps, nullptr, workspace, (Callback){on_opened, workspace});
}

/* Stopping. No step fails, and each copes with a workspace that was never opened. */

static bool stops_gently(const Workspace *workspace)
{
    return workspace->store && workspace->jobs && is_stopped_error(workspace->stop_reason);
}

static void refill_spares(gpointer state, Callback next)
{
    Workspace *workspace = state;
    bool is_in_place = !workspace->store || store_check_in_place(workspace->store, nullptr);
    if (workspace->refill && is_in_place && is_stopped_error(workspace->stop_reason))
        refill_now(workspace->refill);
    g_clear_pointer(&workspace->refill, refill_free);
    callback_run(next, nullptr);
}

static void let_commands_end(gpointer state, Callback next)
{
    const Workspace *workspace = state;
    /* An agent that does not answer is killed in a moment anyway. */
    if (stops_gently(workspace))
        sandbox_shut_down(startup_sandbox(workspace->startup), callback_ignoring_error(next));
    else
        callback_run(next, nullptr);
}

static void drain_network(gpointer state, Callback next)
{
    const Workspace *workspace = state;
    if (stops_gently(workspace))
        network_drain_all(workspace->network, next);
    else
        callback_run(next, nullptr);
}

static void kill_sandbox(gpointer state, Callback next)
{
    const Workspace *workspace = state;
    startup_kill(workspace->startup, next);
}

/* With the sandbox, the proxy and the clients out of the way, a change can only be waiting for a thread. */
static void end_changes(gpointer state, Callback next)
{
    const Workspace *workspace = state;
    clients_stop_waiting(workspace->clients);
    if (workspace->network)
        network_close(workspace->network);
    if (workspace->definition)
        definition_close(workspace->definition, next);
    else
        callback_run(next, nullptr);
}

static void end_jobs(gpointer state, Callback next)
{
    const Workspace *workspace = state;
    if (workspace->jobs)
        jobs_close(workspace->jobs, workspace->stop_reason, next);
    else
        callback_run(next, nullptr);
}

/* After a failure the next start looks again. */
static void hold_what_is_left(gpointer state, Callback next)
{
    const Workspace *workspace = state;
    if (workspace->shares)
        sentry_close(shares_sentry(workspace->shares), callback_ignoring_error(next));
    else
        callback_run(next, nullptr);
}

static void on_all_ended(const GError *unused, gpointer data)
{
    const Workspace *workspace = data;
    callback_run(workspace->on_stopped, workspace->stop_reason);
}

static void take_down(const GError *unused, gpointer workspace)
{
    static const Step steps[] = {
        refill_spares, let_commands_end, drain_network,     kill_sandbox,
        end_changes,   end_jobs,         hold_what_is_left, nullptr,
    };
    steps_run(steps, workspace, (Callback){on_all_ended, workspace});
}

void workspace_stop(Workspace *workspace, const GError *reason)
{
    if (workspace->stop_reason)
        return;
    workspace->stop_reason = reason ? g_error_copy(reason) : stopped_error_new();
    startup_explain_failure(workspace->startup, &workspace->stop_reason);
    g_debug("stopping: %s", workspace->stop_reason->message);
    clients_stop_listening(workspace->clients);
    requests_close(workspace->requests);
    if (workspace->jobs)
        jobs_cancel_waiting(workspace->jobs);
    /* Later, because any part may ask for a stop from deep in its own work. */
    callback_run_later((Callback){take_down, workspace}, nullptr);
}

static bool is_removed_at_end(const Workspace *workspace)
{
    if (workspace->request->mode != OPEN_CREATE)
        return false;
    if (workspace->jobs && jobs_left_files_in_store(workspace->jobs))
        return false;
    if (workspace->shares && sentry_has_held_files(shares_sentry(workspace->shares)))
        return false;
    return !workspace->was_opened || is_temporary(workspace);
}

static bool record_end(Workspace *workspace, GError **error)
{
    const GError *reason = workspace->stop_reason;
    if (is_removed_at_end(workspace))
        return store_remove(workspace->store, error);
    if (!workspace->jobs)
        return true;
    if (is_stopped_error(reason)) {
        audit_log_write(workspace->audit, audit_log_begin(workspace->audit, "stop"), nullptr);
        return store_write_status(workspace->store, nullptr, error);
    }
    audit_log_event(workspace->audit, "broken", "cause", reason->message, nullptr);
    return startup_write_status(workspace->startup, workspace->store, reason->message, error);
}

void workspace_free(Workspace *workspace)
{
    g_autoptr(GError) error = nullptr;
    if (workspace->shares)
        sentry_tell(shares_sentry(workspace->shares), workspace->owner);
    /* A status that stays as it was shows the workspace as broken, once the lock is gone. */
    if (workspace->store && !record_end(workspace, &error)) {
        g_debug("cannot record the end of the workspace: %s", error->message);
        client_notify(workspace->owner, BERTH_NOTICE_WARNING, "%s", error->message);
    }
    g_clear_pointer(&workspace->jobs, jobs_free);
    g_clear_pointer(&workspace->network, network_free);
    g_clear_pointer(&workspace->approvals, approvals_free);
    g_clear_pointer(&workspace->shares, shares_free);
    g_clear_pointer(&workspace->audit, audit_log_free);
    g_clear_pointer(&workspace->definition, definition_free);
    g_clear_pointer(&workspace->store_watch, store_watch_free);
    g_clear_pointer(&workspace->store, store_free);
    requests_free(workspace->requests);
    release_owner(workspace);
    record_free(workspace->request);
    g_error_free(workspace->stop_reason);
    g_free(workspace);
}
