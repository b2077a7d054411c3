#include "keeper/jobs.h"

#include "keeper/child.h"
#include "keeper/follow.h"
#include "keeper/git-hint.h"
#include "state/staged.h"

#include <signal.h>

static constexpr guint TIMEOUT_GRACE_MS = 1000;
static constexpr guint KILL_DEADLINE_MS = 10'000;
/* How long an exit waits for what the command sent. After a failure, the server is most often stuck. */
static constexpr guint DRAIN_PATIENCE_S = 10;
static constexpr guint DRAIN_PATIENCE_AFTER_FAILURE_S = 1;
static constexpr guint8 STATUS_TIMED_OUT = 124;
static constexpr guint MAX_LISTED_REFUSALS = 10;

struct Jobs {
    CommandContext context;
    Approvals *approvals;
    JobsHandlers handlers;
    gpointer data;

    GPtrArray *all;
    guint last_number;
    GPtrArray *undelivered; /* each StagedFile of which nobody has been told yet */
    bool has_rescued_files;
    Callback on_closed;
};

typedef enum : guint8 {
    JOB_PREPARING,
    JOB_RUNNING,
    JOB_DRAINING,  /* it has exited, and what it sent is still on the way */
    JOB_FINISHING, /* see finish() */
    JOB_REPORTED,  /* its scope stays until the client has read all of the output, and goes */
} JobState;

typedef struct {
    Jobs *jobs;
    Client *client; /* NULL once it has gone, or for a detached command that has started */
    guint number;
    JobState state;
    Command *command;
    Grants *grants;
    Preparation *preparation;
    Message request;          /* holds the streams until they are sent */
    bool is_answered_already; /* or else will be by the keeper, as it ends */

    /* Once it is sent. */
    bool was_sent, has_started, input_has_ended, is_suspended;
    guint32 id;
    Child *outside;      /* the runner of an escalation */
    GPtrArray *refusals; /* of its connections */
    guint timer;
    int timeout_signal; /* the last that the deadline has sent */

    /* How it ended. */
    GError *error;
    guint8 status;
    ExitFlags exit_flags;
    Callback next_step; /* while a step of finish() waits */
} Job;

static void job_free(gpointer data)
{
    Job *job = data;
    g_clear_handle_id(&job->timer, g_source_remove);
    g_clear_pointer(&job->outside, child_free);
    preparation_free(job->preparation);
    grants_free(job->grants);
    record_free(job->command);
    message_clear(&job->request);
    g_ptr_array_unref(job->refusals);
    g_clear_error(&job->error);
    client_unref(job->client);
    g_free(job);
}

static Sandbox *sandbox_of(const Job *job)
{
    return shares_sandbox(job->jobs->context.shares);
}

static Sentry *sentry_of(const Jobs *jobs)
{
    return shares_sentry(jobs->context.shares);
}

static bool is_only_job(const Job *job)
{
    return job->jobs->handlers.only_job_ended && job->number == 1;
}

static void send_to_runner(const Job *job, MessageType type, GVariant *body)
{
    if (job->outside)
        link_send(child_link(job->outside), type, job->id, body);
    else
        agent_send(sandbox_agent(sandbox_of(job)), type, job->id, body);
}

static void forget(Job *job)
{
    Jobs *jobs = job->jobs;
    if (job->was_sent && job->command->scope)
        send_to_runner(job, MSG_FORGET, nullptr);
    if (is_only_job(job))
        jobs->handlers.only_job_ended(jobs->data);
    g_ptr_array_remove_fast(jobs->all, job);
}

/* The end of a job. */

static void end_network_scope(gpointer state, Callback next)
{
    const Job *job = state;
    if (job->command->scope)
        egress_end_scope(network_egress(job->jobs->context.network), job->command->scope);
    callback_run(next, nullptr);
}

static void on_withdrawn(const GError *error, gpointer data)
{
    Job *job = data;
    /* A grant that stays in the view is within reach of a hostile guest. */
    if (error)
        sandbox_fail(sandbox_of(job), error);
    callback_run(callback_take(&job->next_step), nullptr);
}

static void withdraw_grants(gpointer state, Callback next)
{
    Job *job = state;
    job->next_step = next;
    grants_withdraw(job->grants, (Callback){on_withdrawn, job});
}

static void deliver_new_files(gpointer state, Callback next)
{
    const Job *job = state;
    grants_deliver(job->grants, job->was_sent && !job->error && job->status == 0, next);
}

static void on_triggers_held(const GError *error, gpointer data)
{
    Job *job = data;
    if (error && !job->error)
        job->error = g_error_copy(error);
    callback_run(callback_take(&job->next_step), nullptr);
}

static void hold_triggers(gpointer state, Callback next)
{
    Job *job = state;
    GPtrArray *granted = preparation_granted_shares(job->preparation);
    job->next_step = next;
    if (granted)
        sentry_end_command(sentry_of(job->jobs), granted, is_only_job(job),
                           (Callback){on_triggers_held, job});
    else
        on_triggers_held(nullptr, job);
}

/* Returns the sentence of each file, and empties the list. */
static GPtrArray *rescue_all(Jobs *jobs, GPtrArray *files)
{
    GPtrArray *sentences = strings_new();
    FOR_EACH (StagedFile, file, files)
        g_ptr_array_add(sentences, staged_file_rescue(file));
    jobs->has_rescued_files |= files->len > 0;
    g_ptr_array_set_size(files, 0);
    return sentences;
}

/* The first becomes the job's error, unless it has one. With nobody to tell, they wait for the next command.
 */
static void report_undelivered(Job *job)
{
    Jobs *jobs = job->jobs;
    g_autoptr(GPtrArray) files = g_ptr_array_new_with_free_func((GDestroyNotify)staged_file_free);
    grants_take_undelivered(job->grants, files);
    FOR_EACH (const StagedFile, file, files) {
        GString *line = audit_log_begin(jobs->context.audit, "undelivered");
        audit_number(line, "id", job->number);
        audit_text(line, "path", staged_file_destination(file));
        audit_text(line, "cause", staged_file_failure(file));
        audit_log_write(jobs->context.audit, line, nullptr);
    }
    if (files->len == 0)
        return;
    if (job->is_answered_already || !client_is_connected(job->client)) {
        g_ptr_array_extend_and_steal(jobs->undelivered, g_steal_pointer(&files));
        return;
    }
    g_autoptr(GPtrArray) sentences = rescue_all(jobs, files);
    FOR_EACH (const char, sentence, sentences) {
        if (job->error)
            client_notify(job->client, BERTH_NOTICE_WARNING, "%s", sentence);
        else
            job->error = g_error_new_literal(BERTH_ERROR, BERTH_ERROR_CONFLICT, sentence);
    }
}

static void audit_exit(const Job *job)
{
    const AuditLog *audit = job->jobs->context.audit;
    GString *line = audit_log_begin(audit, "exit");
    audit_number(line, "id", job->number);
    if (job->error)
        audit_text(line, "cause", job->error->message);
    else
        audit_number(line, "status", job->status);
    if (!job->error && job->exit_flags & (EXIT_TIMED_OUT | EXIT_OUT_OF_MEMORY))
        audit_text(line, "cause", job->exit_flags & EXIT_TIMED_OUT ? "timeout" : "out of memory");
    audit_log_write(audit, line, nullptr);
}

static void answer_client(const Job *job)
{
    if (job->was_sent && !job->outside)
        follow_warn(job->jobs->context.shares, job->client);
    git_hint_give(job->jobs->context.shares, job->grants, job->command, job->status, !is_only_job(job),
                  job->client);
    sentry_tell(sentry_of(job->jobs), job->client);
    FOR_EACH (const char, refusal, job->refusals)
        if (job->status != 0)
            client_notify(job->client, BERTH_NOTICE_REFUSED, "%s", refusal);
    if (job->error)
        client_answer(job->client, job->error);
    else
        client_send_exit(job->client, job->status, job->exit_flags);
}

static void close_if_all_reported(Jobs *jobs)
{
    FOR_EACH (const Job, job, jobs->all)
        if (job->state != JOB_REPORTED)
            return;
    if (jobs->on_closed.func)
        callback_run_later(callback_take(&jobs->on_closed), nullptr);
}

/* Only the delivery can have failed, for want of a thread. Its files are then reported as undelivered. */
static void report(const GError *error, gpointer data)
{
    Job *job = data;
    Jobs *jobs = job->jobs;
    job->state = JOB_REPORTED;
    if (job->was_sent)
        audit_exit(job);
    report_undelivered(job);
    if (job->client && !job->is_answered_already)
        answer_client(job);
    if (!job->client)
        forget(job);
    close_if_all_reported(jobs);
}

/* Every job comes here once. `error` is NULL if its command has exited. */
static void finish(Job *job, const GError *error)
{
    static const Step steps[] = {end_network_scope, withdraw_grants, hold_triggers, deliver_new_files,
                                 nullptr};
    job->state = JOB_FINISHING;
    job->error = error ? g_error_copy(error) : nullptr;
    g_clear_handle_id(&job->timer, g_source_remove);
    message_clear(&job->request);
    steps_run(steps, job, (Callback){report, job});
}

/* A running job. */

static void on_drained(const GError *error, gpointer data)
{
    Job *job = data;
    if (error && job->status == 0)
        client_notify(job->client, BERTH_NOTICE_WARNING, "%s", error->message);
    finish(job, nullptr);
}

static void take_exit(Job *job, GVariant *body)
{
    guint32 flags;
    g_variant_get(body, "(yu)", &job->status, &flags);
    /* Only the keeper knows of a timeout. */
    job->exit_flags = job->timeout_signal ? EXIT_TIMED_OUT : flags & ~(EXIT_TIMED_OUT | EXIT_NOT_ALONE);
    if (job->timeout_signal)
        job->status = STATUS_TIMED_OUT;
    g_debug("command %u has exited with %u", job->number, job->status);
    if (job->outside) {
        finish(job, nullptr);
        return;
    }
    if (flags & EXIT_NOT_ALONE && !job->command->scope)
        sentry_set_leftovers(sentry_of(job->jobs), true);
    job->state = JOB_DRAINING;
    g_clear_handle_id(&job->timer, g_source_remove);
    guint patience_s = job->status == 0 ? DRAIN_PATIENCE_S : DRAIN_PATIENCE_AFTER_FAILURE_S;
    bool ends_scope = (job->command->flags & COMMAND_LAST) != 0;
    network_drain(job->jobs->context.network, job->command->scope, ends_scope, patience_s,
                  (Callback){on_drained, job});
}

static void take_error(Job *job, GVariant *body)
{
    g_autoptr(GError) error = error_from_body(body);
    const char *advice = preparation_advice(job->preparation);
    if (advice && error->code == BERTH_ERROR_COMMAND_NOT_FOUND) {
        g_autofree char *bare = error->message;
        error->message = g_strconcat(bare, advice, nullptr);
    }
    finish(job, error);
}

static void take_start(Job *job)
{
    job->has_started = true;
    if (!(job->command->flags & COMMAND_DETACH)) {
        client_notify(job->client, BERTH_NOTICE_STARTED, "%s", "");
        return;
    }
    g_autoptr(Client) client = g_steal_pointer(&job->client);
    client_send(client, MSG_STARTED, nullptr);
    if (client)
        job->jobs->handlers.detached(client, job->jobs->data);
}

/* Each kind of message counts once, so that a hostile agent cannot flood the client. */
static bool on_runner_message(Message *message, gpointer data)
{
    Job *job = data;
    if (message->type == MSG_EXITED) {
        take_exit(job, message->body);
        return true;
    }
    if (message->type == MSG_ERROR) {
        take_error(job, message->body);
        return true;
    }
    if (message->type == MSG_STARTED && !job->has_started)
        take_start(job);
    if (message->type == MSG_SUSPENDED && job->command->flags & COMMAND_JOB_CONTROL && !job->is_suspended) {
        job->is_suspended = true;
        client_notify(job->client, BERTH_NOTICE_SUSPENDED, "%s", "");
    }
    if (message->type == MSG_INPUT_ENDED && !job->input_has_ended) {
        job->input_has_ended = true;
        client_send(job->client, MSG_INPUT_ENDED, nullptr);
    }
    return false;
}

static void on_outside_message(Link *link, Message *message, gpointer data)
{
    const Job *job = data;
    if (job->state == JOB_RUNNING)
        on_runner_message(message, data);
}

static void on_outside_closed(Link *link, const GError *reason, gpointer data)
{
    Job *job = data;
    g_autoptr(GError) error = g_error_new(BERTH_ERROR, BERTH_ERROR_BROKEN, "the command's runner was killed");
    if (job->state == JOB_RUNNING)
        finish(job, error);
}

/* The job stays until its preparation has noticed. */
static void cancel(Job *job)
{
    preparation_cancel(job->preparation);
    job->is_answered_already = true;
    g_clear_handle_id(&job->timer, g_source_remove);
    message_clear(&job->request);
}

static void end_before_start(Job *job, int status, ExitFlags flags)
{
    if (!job->is_answered_already)
        client_send_exit(job->client, status, flags);
    cancel(job);
}

static gboolean on_deadline(gpointer data)
{
    Job *job = data;
    job->timer = 0;
    if (job->state == JOB_PREPARING) {
        end_before_start(job, STATUS_TIMED_OUT, EXIT_TIMED_OUT);
    } else if (job->timeout_signal == SIGKILL) {
        job->is_answered_already = true;
        callback_fail(client_answer_callback(job->client), BERTH_ERROR_BROKEN,
                      "the command timed out, and the agent has not ended it");
    } else {
        bool is_first = job->timeout_signal == 0;
        job->timeout_signal = is_first ? SIGTERM : SIGKILL;
        job->timer = g_timeout_add(is_first ? TIMEOUT_GRACE_MS : KILL_DEADLINE_MS, on_deadline, job);
        send_to_runner(job, MSG_SIGNAL, g_variant_new_int32(job->timeout_signal));
    }
    return G_SOURCE_REMOVE;
}

/* The start of a job. */

static const char *event_of(const Command *command)
{
    if (command->flags & COMMAND_ESCALATE)
        return "escalation";
    return command->flags & COMMAND_FILE_TOOL ? "file-tool" : "command";
}

static void audit_command(const Job *job)
{
    const CommandContext *context = &job->jobs->context;
    const Command *command = job->command;
    GString *line = audit_log_begin(context->audit, event_of(command));
    audit_number(line, "id", job->number);
    g_autoptr(GPtrArray) program = strings_new();
    strings_add(program, command->argv->pdata[0], "[cut]", nullptr);
    audit_list(line, "argv", command->flags & COMMAND_SECRET_ARGUMENTS ? program : command->argv);
    audit_text(line, "workdir", command->workdir);
    /* A throwaway workspace has no other line to say what it could reach. */
    if (!definition_store(context->definition)) {
        g_autoptr(GPtrArray) shares = strings_new();
        FOR_EACH (const Share, share, definition_spec(context->definition)->shares)
            g_ptr_array_add(
                shares, g_strjoin(":", share->source, share->target, share_mode_names[share->mode], nullptr));
        audit_list(line, "shares", shares);
    }
    audit_log_write(context->audit, line, job->client);
}

static GVariant *pack_for_runner(Command *command)
{
    CommandFlags flags = command->flags;
    command->flags &= ~COMMAND_FOR_KEEPER;
    GVariant *packed = g_variant_ref_sink(record_pack(command));
    command->flags = flags;
    return packed;
}

static bool send_command(Job *job, GError **error)
{
    static const LinkHandlers handlers = {on_outside_message, on_outside_closed};
    Message *request = &job->request;
    g_autoptr(GVariant) packed = pack_for_runner(job->command);
    if (g_variant_get_size(packed) > FRAME_MAX_SIZE)
        return fail(error, BERTH_ERROR_TOO_LARGE, TOO_LARGE_MESSAGE);
    if (job->command->flags & COMMAND_ESCALATE) {
        job->outside = child_start("berth-agent", AGENT_OUTSIDE_OPTION, &handlers, job, error);
        if (!job->outside)
            return false;
    }
    audit_command(job);
    g_debug("starting %s %u: %s in %s, scope %u", event_of(job->command), job->number,
            (const char *)job->command->argv->pdata[0], job->command->workdir, job->command->scope);
    if (job->outside)
        link_send_fds(child_link(job->outside), MSG_SPAWN, 0, packed, request->fds, request->n_fds);
    else
        job->id = agent_request(sandbox_agent(sandbox_of(job)), MSG_SPAWN, packed, request->fds,
                                request->n_fds, on_runner_message, job);
    request->n_fds = 0;
    job->was_sent = true;
    job->state = JOB_RUNNING;
    return true;
}

static void on_prepared(const GError *error, gpointer data)
{
    Job *job = data;
    g_autoptr(GError) failure = nullptr;
    if (error)
        finish(job, error);
    else if (!send_command(job, &failure))
        finish(job, failure);
}

static bool needs_own_scope(const Spec *spec, const Command *command)
{
    if (command->flags & COMMAND_ESCALATE)
        return false;
    if (command->flags & COMMAND_OWN_HOSTS || (command->flags & COMMAND_ROOT && !spec->root))
        return true;
    guint granted = command->allow_read->len + command->allow_write->len + command->allow_hosts->len;
    guint withheld = command->scope_without->len + command->scope_read_only->len;
    return granted + withheld > 0;
}

/* Takes the command, the grants and the request's streams. */
static void add_job(Jobs *jobs, Client *client, Command *command, Grants *grants, Message *request)
{
    const Spec *spec = shares_spec(jobs->context.shares);
    const Store *store = definition_store(jobs->context.definition);
    Job *job = g_new(Job, 1);
    *job = (Job){
        .jobs = jobs,
        .client = client_ref(client),
        .number = ++jobs->last_number,
        .command = command,
        .grants = grants,
        .request = *request,
        .refusals = strings_new(),
    };
    *request = (Message){};
    g_ptr_array_add(jobs->all, job);

    command->scope = needs_own_scope(spec, command) ? job->number : 0;
    if (command->scope || is_only_job(job) || command->flags & COMMAND_ESCALATE)
        command->flags |= COMMAND_LAST;
    guint64 timeout_ms = command->timeout_ms ? command->timeout_ms : spec->timeout_ms;
    if (timeout_ms)
        job->timer = g_timeout_add((guint)timeout_ms, on_deadline, job);
    const char *workspace = store && !is_only_job(job) ? store->name : nullptr;
    job->preparation = preparation_new(&jobs->context, client, command, grants, workspace);
    preparation_run(job->preparation, (Callback){on_prepared, job});
}

static Grants *authorize(Jobs *jobs, const Client *client, Command *command, GError **error)
{
    const CommandContext *context = &jobs->context;
    if (approval_is_needed(command))
        return approvals_redeem(jobs->approvals, client, command, error);
    return grants_new(context->shares, definition_store(context->definition), context->audit, command, error);
}

static void tell_of_earlier_files(Jobs *jobs, Client *client)
{
    g_autoptr(GPtrArray) sentences = rescue_all(jobs, jobs->undelivered);
    FOR_EACH (const char, sentence, sentences)
        client_notify(client, BERTH_NOTICE_WARNING, "after an earlier command, %s", sentence);
}

void jobs_start(Jobs *jobs, Client *client, Message *request)
{
    g_autoptr(GError) error = nullptr;
    g_autoptr(Command) command = record_unpack(&command_type, request->body);
    if (command->argv->len == 0 || request->n_fds != command_stream_count(command)) {
        callback_fail(client_answer_callback(client), BERTH_ERROR_PROTOCOL, "the command is incomplete");
        return;
    }
    tell_of_earlier_files(jobs, client);
    sentry_tell(sentry_of(jobs), client);
    Grants *grants = authorize(jobs, client, command, &error);
    if (!grants)
        client_answer(client, error);
    else if (command->flags & COMMAND_SHARE)
        grants_make_shares(grants, jobs->context.definition, client, client_answer_callback(client));
    else
        add_job(jobs, client, g_steal_pointer(&command), grants, request);
}

/* What clients and the workspace do to jobs. */

static Job *find_job(const Jobs *jobs, const Client *client)
{
    FOR_EACH (Job, job, jobs->all)
        if (job->client == client)
            return job;
    return nullptr;
}

static void control_before_start(Job *job, const Message *message)
{
    int status = control_exit_status(message);
    if (status) {
        end_before_start(job, status, EXIT_SIGNALLED);
    } else if (message->type == MSG_RESIZE) {
        guint16 rows, columns;
        g_variant_get(message->body, "(qq)", &rows, &columns);
        job->command->rows = rows;
        job->command->columns = columns;
    }
}

void jobs_control(Jobs *jobs, const Client *client, const Message *message)
{
    Job *job = find_job(jobs, client);
    if (!job)
        return;
    if (message->type == MSG_SIGNAL && g_variant_get_int32(message->body) == SIGCONT)
        job->is_suspended = false;
    if (job->state == JOB_PREPARING)
        control_before_start(job, message);
    else if (job->state == JOB_RUNNING)
        send_to_runner(job, message->type, message->body);
    else if (job->state == JOB_DRAINING && message->type == MSG_SIGNAL)
        network_give_up_drain(jobs->context.network, job);
}

void jobs_lose_client(Jobs *jobs, const Client *client)
{
    for (Job *job; (job = find_job(jobs, client));) {
        g_clear_pointer(&job->client, client_unref);
        switch (job->state) {
        case JOB_PREPARING:
            cancel(job);
            break;
        case JOB_RUNNING:
            send_to_runner(job, MSG_FORGET, nullptr);
            break;
        case JOB_DRAINING:
            network_give_up_drain(jobs->context.network, job);
            break;
        case JOB_FINISHING:
            break;
        case JOB_REPORTED:
            forget(job);
            break;
        }
    }
}

/* A command that fails is told of the refusals in its scope while it ran. */
static void note_refusal(guint scope, const char *text, gpointer data)
{
    const Jobs *jobs = data;
    FOR_EACH (const Job, job, jobs->all) {
        bool is_concerned = job->was_sent && job->command->scope == scope;
        if (is_concerned && job->refusals->len < MAX_LISTED_REFUSALS && !strings_contain(job->refusals, text))
            strings_add(job->refusals, text, nullptr);
    }
}

static void on_sandbox_idle(gpointer jobs)
{
    sentry_set_leftovers(sentry_of(jobs), false);
}

Jobs *jobs_new(const CommandContext *context, Approvals *approvals, JobsHandlers handlers, gpointer data)
{
    Jobs *jobs = g_new(Jobs, 1);
    *jobs = (Jobs){
        .context = *context,
        .approvals = approvals,
        .handlers = handlers,
        .data = data,
        .all = g_ptr_array_new_with_free_func(job_free),
        .undelivered = g_ptr_array_new_with_free_func((GDestroyNotify)staged_file_free),
    };
    jobs->context.tools = host_tools_new(shares_sandbox(context->shares));
    agent_on_idle(sandbox_agent(shares_sandbox(context->shares)), on_sandbox_idle, jobs);
    egress_on_refusal(network_egress(context->network), note_refusal, jobs);
    return jobs;
}

void jobs_free(Jobs *jobs)
{
    g_ptr_array_unref(jobs->all);
    g_ptr_array_unref(jobs->undelivered);
    host_tools_free(jobs->context.tools);
    g_free(jobs);
}

void jobs_cancel_waiting(Jobs *jobs)
{
    FOR_EACH (Job, job, jobs->all)
        if (job->state == JOB_PREPARING)
            cancel(job);
}

void jobs_close(Jobs *jobs, const GError *reason, Callback done)
{
    /* Backwards, because a job that finishes may leave the list. */
    for (guint i = jobs->all->len; i-- > 0;) {
        Job *job = jobs->all->pdata[i];
        if (job->state != JOB_RUNNING)
            continue;
        job->is_answered_already = true;
        /* That runner reports the exit when all that the command started is dead. */
        if (job->outside)
            send_to_runner(job, MSG_FORGET, nullptr);
        else
            finish(job, reason);
    }
    jobs->on_closed = done;
    close_if_all_reported(jobs);
}

bool jobs_left_files_in_store(const Jobs *jobs)
{
    return jobs->has_rescued_files || jobs->undelivered->len > 0;
}
