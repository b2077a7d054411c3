/* Commands between a client and the agent: their scopes, deadlines and lines in the audit log. */
#include "keeper/keeper.h"

#include "policy/audit.h"

#include <signal.h>

#define TIMEOUT_GRACE_MS 1000
#define KILL_DEADLINE_MS 10000
#define EXIT_TIMEOUT 124
#define MAX_LISTED_REFUSALS 10

struct Job {
    Keeper *keeper;
    Client *client; /* NULL once it has gone, or for a detached command that has started */
    guint32 id;
    guint number, scope;
    gboolean last, detached, started, over;
    GPtrArray *refusals;
    guint timer;
    int timeout_signal; /* the last that the deadline has sent */
};

void command_free(Job *job)
{
    g_clear_handle_id(&job->timer, g_source_remove);
    g_ptr_array_unref(job->refusals);
    g_free(job);
}

void commands_note_refusal(Keeper *keeper, guint scope, const char *text)
{
    FOR_EACH (const Job, job, keeper->jobs)
        if (job->scope == scope && job->refusals->len < MAX_LISTED_REFUSALS &&
            !strings_contain(job->refusals, text))
            strings_add(job->refusals, text, NULL);
}

static char *grants_of(guint scope)
{
    return g_strdup_printf(EXPORT_GRANTS "/%u", scope);
}

static void withdraw_grants(Keeper *keeper, guint scope)
{
    if (!scope)
        return;
    g_autofree char *path = grants_of(scope);
    view_detach(sandbox_backend(keeper->sandbox)->view, path, NULL);
    egress_end_scope(keeper->egress, scope);
}

/* A scope outlives its command until the client has read all of the output. */
static void forget(Job *job)
{
    Keeper *keeper = job->keeper;
    if (job->scope)
        sandbox_send(keeper->sandbox, MSG_FORGET, job->id, NULL);
    keeper->stopping |= job->last;
    g_ptr_array_remove_fast(keeper->jobs, job);
}

static void part_from_client(Job *job)
{
    if (job->client)
        job->client->job = NULL;
    job->client = NULL;
}

void command_lose_client(Job *job)
{
    part_from_client(job);
    if (job->over)
        forget(job);
    else
        sandbox_send(job->keeper->sandbox, MSG_FORGET, job->id, NULL);
}

void command_control(Job *job, const Message *message)
{
    sandbox_send(job->keeper->sandbox, message->type, job->id, message->body);
}

static void report_exit(Job *job, GString *line, GVariant *body)
{
    guint8 status;
    guint32 flags;
    g_variant_get(body, "(yu)", &status, &flags);
    flags = job->timeout_signal ? EXIT_TIMED_OUT : flags & EXIT_OUT_OF_MEMORY;
    status = job->timeout_signal ? EXIT_TIMEOUT : status;
    audit_number(line, "status", status);
    if (flags)
        audit_text(line, "cause", flags == EXIT_TIMED_OUT ? "timeout" : "out of memory");
    keeper_write_audit(job->keeper, line, NULL);
    FOR_EACH (const char, refusal, job->refusals)
        if (status != 0)
            client_notify(job->client, BERTH_NOTICE_REFUSED, "%s", refusal);
    client_send(job->client, MSG_EXITED, g_variant_new("(yu)", status, flags));
}

static void report_start(Job *job)
{
    job->started = TRUE;
    if (!job->detached) {
        client_notify(job->client, BERTH_NOTICE_STARTED, "%s", "");
        return;
    }
    client_send(job->client, MSG_STARTED, NULL);
    if (job->keeper->owner == job->client)
        job->keeper->owner = NULL;
    part_from_client(job);
}

static gboolean on_answer(Message *message, gpointer data)
{
    Job *job = data;
    Keeper *keeper = job->keeper;
    if (message->type == MSG_STARTED && !job->started)
        report_start(job);
    if (message->type != MSG_EXITED && message->type != MSG_ERROR)
        return FALSE;
    job->over = TRUE;
    g_clear_handle_id(&job->timer, g_source_remove);
    withdraw_grants(keeper, job->scope);
    shares_note_new_files(keeper, job->client);
    GString *line = keeper_audit(keeper, "exit");
    audit_number(line, "id", job->number);
    if (message->type == MSG_EXITED) {
        report_exit(job, line, message->body);
    } else {
        g_autoptr(GError) error = error_from_body(message->body);
        audit_text(line, "cause", error->message);
        keeper_write_audit(keeper, line, NULL);
        client_answer(job->client, error);
    }
    if (!job->client)
        forget(job);
    return TRUE;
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
    sandbox_send(job->keeper->sandbox, MSG_SIGNAL, job->id, g_variant_new_int32(job->timeout_signal));
    return G_SOURCE_REMOVE;
}

static void add_grants(Spec *widened, Spec *grants, const GPtrArray *paths, ShareMode mode)
{
    FOR_EACH (const char, path, paths) {
        g_autofree char *inside = spec_path_inside(widened, path);
        g_ptr_array_remove(grants->shares, spec_find_share(grants, inside ? inside : path));
        g_ptr_array_add(grants->shares, share_new(path, inside ? inside : path, mode));
        g_ptr_array_add(widened->shares, share_new(path, inside ? inside : path, mode));
    }
}

/* Grants are masked like any share, and go to a part of the view that only their scope mounts. */
static gboolean attach_grants(Keeper *keeper, Command *command, Spec *widened, GError **error)
{
    g_autoptr(Spec) grants = record_new(&spec_type);
    g_autofree char *prefix = grants_of(command->scope);
    add_grants(widened, grants, command->allow_read, SHARE_RO);
    add_grants(widened, grants, command->allow_write, SHARE_RW);
    g_autoptr(GPtrArray) rules = rules_new(widened);
    g_autoptr(GPtrArray) ordered = plan_shares_below(grants, "/");
    FOR_EACH (const Share, grant, ordered) {
        g_autoptr(Layer) layer = plan_layer(grants, rules, grant, prefix);
        if (!shares_check(keeper, grant, error) ||
            !view_attach(sandbox_backend(keeper->sandbox)->view, layer, error))
            return FALSE;
        shares_audit(keeper, "grant", grant);
        if (!plan_outer_share(grants, grant))
            strings_add(command->scope_mounts, grant->target, NULL);
    }
    return TRUE;
}

static void audit_command(Job *job, const Command *command)
{
    Keeper *keeper = job->keeper;
    GString *line = keeper_audit(keeper, "command");
    audit_number(line, "id", job->number);
    audit_list(line, "argv", command->argv);
    audit_text(line, "workdir", command->workdir);
    /* A throwaway workspace has no other line to say what it could reach. */
    g_autoptr(GPtrArray) shares = strings_new();
    FOR_EACH (const Share, share, keeper->definition->shares)
        g_ptr_array_add(shares,
                        g_strjoin(":", share->source, share->target, share_mode_names[share->mode], NULL));
    if (!keeper->store)
        audit_list(line, "shares", shares);
    keeper_write_audit(keeper, line, job->client);
}

static gboolean prepare(Keeper *keeper, Command *command, guint number, GError **error)
{
    command->scope =
        command->allow_read->len + command->allow_write->len + command->allow_hosts->len > 0 ? number : 0;
    g_autoptr(Spec) widened = command->scope ? record_copy(keeper->spec) : NULL;
    if (command->scope && !attach_grants(keeper, command, widened, error)) {
        withdraw_grants(keeper, command->scope);
        return FALSE;
    }
    g_autoptr(GPtrArray) variables = strings_new();
    egress_admit(keeper->egress, command, variables);
    environment_complete(widened ? widened : keeper->spec, variables, command);
    command->timeout_ms = command->timeout_ms ? command->timeout_ms : keeper->spec->timeout_ms;
    command->flags &= COMMAND_TERMINAL | COMMAND_MERGE_STDERR | COMMAND_DETACH;
    if (command->scope || (keeper->opening->one_command && number == 1))
        command->flags |= COMMAND_LAST;
    if (sandbox_backend(keeper->sandbox)->limits_memory)
        command->flags |= COMMAND_WATCH_MEMORY;
    return TRUE;
}

gboolean command_start(Client *client, Message *request, GError **error)
{
    Keeper *keeper = client->keeper;
    g_autoptr(Command) command = record_unpack(&command_type, request->body);
    guint streams = command_stream_count(command);
    if (command->argv->len == 0 || request->n_fds != streams)
        return fail(error, BERTH_ERROR_PROTOCOL, "the command is incomplete");
    guint number = ++keeper->commands_started;
    shares_note_new_files(keeper, NULL);
    if (keeper->failure)
        return fail(error, BERTH_ERROR_BROKEN, "%s", keeper->failure->message);
    if (!prepare(keeper, command, number, error))
        return FALSE;
    g_autoptr(GVariant) packed = g_variant_ref_sink(record_pack(command));
    if (g_variant_get_size(packed) > FRAME_MAX_SIZE) {
        withdraw_grants(keeper, command->scope);
        return fail(error, BERTH_ERROR_INVALID, TOO_LARGE_MESSAGE);
    }

    Job *job = client->job = g_new(Job, 1);
    *job = (Job){keeper,
                 client,
                 .number = number,
                 .scope = command->scope,
                 .last = keeper->opening->one_command && number == 1,
                 .detached = streams == 0,
                 .refusals = strings_new()};
    g_ptr_array_add(keeper->jobs, job);
    audit_command(job, command);
    job->id = sandbox_request(keeper->sandbox, MSG_SPAWN, packed, request->fds, streams, on_answer, job);
    request->n_fds = 0;
    if (command->timeout_ms)
        job->timer = g_timeout_add((guint)command->timeout_ms, on_deadline, job);
    return TRUE;
}
