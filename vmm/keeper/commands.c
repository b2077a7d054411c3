/* Commands between a client and the agent: their scopes, deadlines and lines in the audit log. */
#include "keeper/keeper.h"

#include "keeper/environment.h"
#include "keeper/programs.h"
#include "state/audit.h"

#include <signal.h>

#define TIMEOUT_GRACE_MS 1000
#define KILL_DEADLINE_MS 10000
/* How long an exit waits for what the command sent. After a failure, the server is most often stuck. */
#define DELIVERY_PATIENCE_S 10
#define DELIVERY_PATIENCE_AFTER_FAILURE_S 1
#define EXIT_TIMEOUT 124
#define MAX_LISTED_REFUSALS 10

struct Job {
    Keeper *keeper;
    Client *client; /* NULL once it has gone, or for a detached command that has started */
    guint32 id;
    guint number, scope;
    bool last, detached, started, over;
    bool awaits_go_ahead; /* to commit its new files */
    bool input_ended, secret_arguments;
    Grants *grants;
    Child *outside; /* the runner of an escalation */
    GPtrArray *refusals;
    ProgramAdvice *advice;
    guint timer;
    int timeout_signal; /* the last that the deadline has sent */
    guint8 status;
    ExitFlags exit_flags;
    Delivery *delivery; /* between its exit and the report of that */
};

void command_free(Job *job)
{
    g_clear_handle_id(&job->timer, g_source_remove);
    g_clear_pointer(&job->outside, child_free);
    g_clear_pointer(&job->grants, grants_free);
    g_clear_pointer(&job->advice, program_advice_free);
    g_ptr_array_unref(job->refusals);
    g_free(job);
}

void commands_note_refusal(Keeper *keeper, guint scope, const char *text)
{
    FOR_EACH (const Job, job, keeper->jobs)
        if (job->scope == scope && job->refusals->len < MAX_LISTED_REFUSALS &&
            !strings_contain(job->refusals, text))
            strings_add(job->refusals, text, nullptr);
}

G_DEFINE_AUTOPTR_CLEANUP_FUNC(Job, command_free)

static void send_to_runner(const Job *job, MessageType type, GVariant *body)
{
    if (job->outside)
        link_send(job->outside->link, type, job->id, body);
    else
        sandbox_send(job->keeper->sandbox, type, job->id, body);
}

static void end_scope(const Job *job)
{
    grants_withdraw(job->grants);
    if (job->scope)
        egress_end_scope(job->keeper->egress, job->scope);
}

/* A scope outlives its command until the client has read all of the output. */
static void forget(Job *job)
{
    Keeper *keeper = job->keeper;
    if (job->scope)
        send_to_runner(job, MSG_FORGET, nullptr);
    keeper->stopping |= job->last;
    g_ptr_array_remove_fast(keeper->jobs, job);
}

static void part_from_client(Job *job)
{
    if (job->client)
        job->client->job = nullptr;
    job->client = nullptr;
}

void command_lose_client(Job *job)
{
    part_from_client(job);

    if (job->delivery)
        delivery_end(job->delivery);
    else if (job->over)
        forget(job);
    else
        send_to_runner(job, MSG_FORGET, nullptr);
}

void command_control(Job *job, const Message *message)
{
    g_autoptr(GError) error = nullptr;
    if (job->delivery && message->type == MSG_SIGNAL) {
        delivery_end(job->delivery);
        return;
    }
    if (!job->awaits_go_ahead || message->type != MSG_SIGNAL ||
        g_variant_get_int32(message->body) != SIGNAL_GO_AHEAD) {
        send_to_runner(job, message->type, message->body);
        return;
    }
    job->awaits_go_ahead = false;
    if (grants_commit(job->grants, &error))
        client_send(job->client, MSG_EXITED, g_variant_new("(yu)", 0, 0));
    else
        client_answer(job->client, error);
}

static void report_exit(Job *job, GString *line)
{
    guint8 status = job->status;
    ExitFlags flags = job->exit_flags;
    audit_number(line, "status", status);
    if (flags & (EXIT_TIMED_OUT | EXIT_OUT_OF_MEMORY))
        audit_text(line, "cause", flags == EXIT_TIMED_OUT ? "timeout" : "out of memory");
    keeper_write_audit(job->keeper, line, nullptr);
    FOR_EACH (const char, refusal, job->refusals)
        if (status != 0)
            client_notify(job->client, BERTH_NOTICE_REFUSED, "%s", refusal);
    /* Its input may have ended only because the client was being killed, so that must first show that it
     * lives. */
    job->awaits_go_ahead = status == 0 && job->client && grants_have_new_files(job->grants);
    if (job->awaits_go_ahead)
        client_send(job->client, MSG_INPUT_ENDED, nullptr);
    else
        client_send(job->client, MSG_EXITED, g_variant_new("(yu)", status, flags));
    if (status == 0 && job->detached)
        grants_commit(job->grants, nullptr);
}

static void report_start(Job *job)
{
    job->started = true;
    if (!job->detached) {
        client_notify(job->client, BERTH_NOTICE_STARTED, "%s", "");
        return;
    }
    client_send(job->client, MSG_STARTED, nullptr);
    if (job->keeper->owner == job->client)
        job->keeper->owner = nullptr;
    part_from_client(job);
}

/* `error` is NULL when the command has exited. */
static void conclude(Job *job, const GError *error)
{
    Keeper *keeper = job->keeper;
    end_scope(job);
    shares_note_new_files(keeper, job->client);
    GString *line = keeper_audit(keeper, "exit");
    audit_number(line, "id", job->number);
    if (error) {
        audit_text(line, "cause", error->message);
        keeper_write_audit(keeper, line, nullptr);
        client_answer(job->client, error);
    } else {
        report_exit(job, line);
    }
    if (!job->client)
        forget(job);
}

static void on_delivered(bool complete, gpointer data)
{
    Job *job = data;
    job->delivery = nullptr;
    if (!complete && job->status == 0)
        client_notify(
            job->client, BERTH_NOTICE_WARNING,
            "the last of what the command sent over the network may be lost, as the other side had not "
            "taken it yet; let the command wait for an answer before it exits");
    conclude(job, nullptr);
}

static void take_exit(Job *job, GVariant *body)
{
    guint32 flags;
    g_variant_get(body, "(yu)", &job->status, &flags);
    job->exit_flags = job->timeout_signal ? EXIT_TIMED_OUT : flags & ~EXIT_TIMED_OUT;
    job->status = job->timeout_signal ? EXIT_TIMEOUT : job->status;
    guint patience_s = job->status == 0 ? DELIVERY_PATIENCE_S : DELIVERY_PATIENCE_AFTER_FAILURE_S;
    if (!job->outside)
        job->delivery =
            delivery_await(job->keeper, job->scope, job->scope || job->last, patience_s, on_delivered, job);
    if (!job->delivery)
        conclude(job, nullptr);
}

static bool on_answer(Message *message, gpointer data)
{
    Job *job = data;
    if (message->type == MSG_STARTED && !job->started)
        report_start(job);
    if (message->type == MSG_INPUT_ENDED && !job->input_ended)
        client_send(job->client, MSG_INPUT_ENDED, nullptr);
    job->input_ended |= message->type == MSG_INPUT_ENDED;
    if (message->type != MSG_EXITED && message->type != MSG_ERROR)
        return false;
    job->over = true;
    g_clear_handle_id(&job->timer, g_source_remove);
    g_autoptr(GError) error = message->type == MSG_ERROR ? error_from_body(message->body) : nullptr;
    if (g_error_matches(error, BERTH_ERROR, BERTH_ERROR_COMMAND_NOT_FOUND) && job->advice) {
        g_autofree char *bare = error->message;
        error->message = g_strconcat(bare, job->advice->if_not_found, nullptr);
    }
    if (error)
        conclude(job, error);
    else
        take_exit(job, message->body);
    return true;
}

static gboolean on_deadline(gpointer data)
{
    Job *job = data;
    job->timer = 0;
    if (job->timeout_signal == SIGKILL) {
        g_autoptr(GError) error = g_error_new(BERTH_ERROR, BERTH_ERROR_BROKEN,
                                              "the command timed out, and the agent has not ended it");
        client_answer(job->client, error);
        return G_SOURCE_REMOVE;
    }
    job->timeout_signal = job->timeout_signal ? SIGKILL : SIGTERM;
    job->timer =
        g_timeout_add(job->timeout_signal == SIGTERM ? TIMEOUT_GRACE_MS : KILL_DEADLINE_MS, on_deadline, job);
    send_to_runner(job, MSG_SIGNAL, g_variant_new_int32(job->timeout_signal));
    return G_SOURCE_REMOVE;
}

static void on_outside_message(Link *link, Message *message, gpointer job)
{
    on_answer(message, job);
}

static void on_outside_closed(Link *link, const GError *reason, gpointer data)
{
    Job *job = data;
    g_autoptr(GError) error = g_error_new(BERTH_ERROR, BERTH_ERROR_BROKEN, "the command's runner was killed");
    g_auto(Message) last_word = {.type = MSG_ERROR, .body = g_variant_ref_sink(error_to_body(error))};
    if (!job->over)
        on_answer(&last_word, job);
}

static void audit_command(Job *job, const Command *command)
{
    Keeper *keeper = job->keeper;
    GString *line = keeper_audit(keeper, job->outside                         ? "escalation"
                                         : command->flags & COMMAND_FILE_TOOL ? "file-tool"
                                                                              : "command");
    audit_number(line, "id", job->number);
    g_autoptr(GPtrArray) program = strings_new();
    strings_add(program, command->argv->pdata[0], "[cut]", nullptr);
    audit_list(line, "argv", job->secret_arguments ? program : command->argv);
    audit_text(line, "workdir", command->workdir);
    /* A throwaway workspace has no other line to say what it could reach. */
    g_autoptr(GPtrArray) shares = strings_new();
    FOR_EACH (const Share, share, keeper->definition->shares)
        g_ptr_array_add(shares,
                        g_strjoin(":", share->source, share->target, share_mode_names[share->mode], nullptr));
    if (!keeper->store)
        audit_list(line, "shares", shares);
    keeper_write_audit(keeper, line, job->client);
}

static bool needs_own_scope(const Spec *spec, const Command *command)
{
    return command->allow_hosts->len + command->scope_without->len + command->scope_read_only->len > 0 ||
           command->allow_read->len + command->allow_write->len > 0 ||
           command->flags & (COMMAND_OWN_HOSTS | (spec->root ? 0 : COMMAND_ROOT));
}

static bool is_search(const Command *command)
{
    return command->flags & COMMAND_FILE_TOOL &&
           g_strv_contains((const char *[]){"glob", "grep", nullptr}, command->argv->pdata[0]);
}

static bool show_software(Keeper *keeper, Command *command, GError **error)
{
    g_autoptr(GPtrArray) layers = environment_add_software(keeper->spec, command);
    if (!keeper->software)
        keeper->software = strings_new();
    FOR_EACH (const Layer, layer, layers) {
        if (strings_contain(keeper->software, layer->path))
            continue;
        if (!view_attach(sandbox_backend(keeper->sandbox)->view, layer, error))
            return false;
        strings_add(keeper->software, layer->path, nullptr);
    }
    return true;
}

static bool prepare_inside(Job *job, Command *command, GError **error)
{
    Keeper *keeper = job->keeper;
    job->scope = command->scope = needs_own_scope(keeper->spec, command) ? job->number : 0;
    g_autoptr(Spec) widened = job->scope ? record_copy(keeper->spec) : nullptr;
    const Spec *spec = widened ? widened : keeper->spec;
    if ((is_search(command) && !ripgrep_provide(keeper, command, error)) ||
        (job->scope && !grants_attach(job->grants, command, widened, error)))
        return false;
    if (!show_software(keeper, command, error))
        return false;
    job->advice = programs_check(spec, command, keeper->store && !job->last ? keeper->store->name : nullptr);
    FOR_EACH (const char, warning, job->advice->warnings)
        client_notify(job->client, BERTH_NOTICE_WARNING, "%s", warning);
    g_autofree char *shared = spec_path_on_host(spec, command->workdir);
    if (!shared && g_file_test(command->workdir, G_FILE_TEST_IS_DIR))
        command->flags |= COMMAND_MAKE_WORKDIR;
    if (job->scope || job->last)
        command->flags |= COMMAND_LAST;
    if (sandbox_backend(keeper->sandbox)->limits_memory)
        command->flags |= COMMAND_WATCH_MEMORY;
    g_autoptr(GPtrArray) variables = strings_new();
    for (guint i = 0; keeper->image && i < keeper->image->env->len; i++)
        if (!g_str_has_prefix(keeper->image->env->pdata[i], "HOME="))
            strings_add(variables, keeper->image->env->pdata[i], nullptr);
    egress_admit(keeper->egress, command, variables);
    environment_complete(spec, variables, command);
    return true;
}

static bool prepare_outside(Job *job, Command *command, GError **error)
{
    static const LinkHandlers handlers = {on_outside_message, on_outside_closed};
    g_autoptr(GPtrArray) no_defaults = strings_new();
    command->flags |= COMMAND_LAST;
    environment_complete(job->keeper->spec, no_defaults, command);
    job->outside = child_start("berth-agent", AGENT_OUTSIDE_OPTION, &handlers, job, error);
    return job->outside != nullptr;
}

static bool launch_job(Job *job, Command *command, Message *request, GError **error)
{
    Keeper *keeper = job->keeper;
    if (!(command->flags & COMMAND_ESCALATE ? prepare_outside : prepare_inside)(job, command, error))
        return false;
    command->flags &= ~COMMAND_FOR_KEEPER;
    g_autoptr(GVariant) packed = g_variant_ref_sink(record_pack(command));
    if (g_variant_get_size(packed) > FRAME_MAX_SIZE)
        return fail(error, BERTH_ERROR_TOO_LARGE, TOO_LARGE_MESSAGE);
    audit_command(job, command);
    if (job->outside)
        link_send_fds(job->outside->link, MSG_SPAWN, 0, packed, request->fds, request->n_fds);
    else
        job->id =
            sandbox_request(keeper->sandbox, MSG_SPAWN, packed, request->fds, request->n_fds, on_answer, job);
    request->n_fds = 0;
    guint64 timeout_ms = command->timeout_ms ? command->timeout_ms : keeper->spec->timeout_ms;
    if (timeout_ms)
        job->timer = g_timeout_add((guint)timeout_ms, on_deadline, job);
    return true;
}

static Grants *authorise(Client *client, Command *command, GError **error)
{
    if (command->justification || command->flags & (COMMAND_ESCALATE | COMMAND_SHARE))
        return requests_redeem(client, command, error);
    environment_settle_directory(client->keeper->spec, command);
    return grants_pin(client->keeper, command, error);
}

bool command_start(Client *client, Message *request, GError **error)
{
    Keeper *keeper = client->keeper;
    g_autoptr(Command) command = record_unpack(&command_type, request->body);
    if (command->argv->len == 0 || request->n_fds != command_stream_count(command))
        return fail(error, BERTH_ERROR_PROTOCOL, "the command is incomplete");
    shares_note_new_files(keeper, nullptr);
    if (keeper->failure)
        return fail(error, BERTH_ERROR_BROKEN, "%s", keeper->failure->message);
    guint number = ++keeper->commands_started;
    g_autoptr(Job) job = g_new(Job, 1);
    *job = (Job){keeper,
                 client,
                 .number = number,
                 .last = keeper->opening->one_command && number == 1,
                 .detached = request->n_fds == 0,
                 .secret_arguments = (command->flags & COMMAND_SECRET_ARGUMENTS) != 0,
                 .grants = authorise(client, command, error),
                 .refusals = strings_new()};
    if (!job->grants)
        return false;
    if (command->flags & COMMAND_SHARE) {
        if (!grants_share(job->grants, error))
            return false;
        client_answer(client, nullptr);
        return true;
    }
    if (!launch_job(job, command, request, error)) {
        end_scope(job);
        return false;
    }
    g_ptr_array_add(keeper->jobs, job);
    client->job = g_steal_pointer(&job);
    /* Preparing can wait for the agent, and the client may have gone meanwhile. */
    if (!client->link)
        command_lose_client(client->job);
    return true;
}
