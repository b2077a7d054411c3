/*
 * A request holds a command as its caller sent it, and the paths that it asks for as they were then. An
 * approval serves that command once. Only the keeper's memory counts: the files are for `berth grants` to
 * show.
 */
#include "keeper/keeper.h"

#include "state/audit.h"
#include "util/files.h"

#define LIFETIME_MS ((guint64)5 * 60 * 1000)
#define MAX_REQUESTS 64
#define MAX_JUSTIFICATION 2000

typedef enum {
    REQUEST_PENDING,
    REQUEST_APPROVED,
    REQUEST_REJECTED, /* kept until its caller has heard */
} RequestState;

typedef struct {
    Keeper *keeper;
    char *id, *file;
    GVariant *essence;
    char *workdir;
    Grants *grants;
    RequestState state;
    Client *caller;
    bool outlasts_caller;
    gint64 expiry; /* by the wall clock too, because timers stand still while the host sleeps */
    guint timer;
} Request;

static void request_free(gpointer data)
{
    Request *request = data;
    unlink(request->file);
    g_clear_handle_id(&request->timer, g_source_remove);
    g_clear_pointer(&request->grants, grants_free);
    g_variant_unref(request->essence);
    g_free(request->workdir);
    g_free(request->file);
    g_free(request->id);
    g_free(request);
}

void requests_drop_all(Keeper *keeper)
{
    g_clear_pointer(&keeper->requests, g_ptr_array_unref);
    keeper->requests = g_ptr_array_new_with_free_func(request_free);
    if (keeper->store) {
        remove_tree(keeper->store->dir, STORE_REQUESTS, nullptr);
        remove_tree(keeper->store->dir, STORE_STAGED, nullptr);
    }
}

static void audit_request(const Request *request, const char *event)
{
    GString *line = keeper_audit(request->keeper, event);
    audit_text(line, "request", request->id);
    keeper_write_audit(request->keeper, line, nullptr);
}

static void refuse_and_drop(Request *request, BerthError code, const char *why)
{
    g_autoptr(GError) error = g_error_new(BERTH_ERROR, (int)code, "request %s %s", request->id, why);
    client_answer(request->caller, error);
    g_ptr_array_remove(request->keeper->requests, request);
}

static void expire(Request *request)
{
    if (request->state != REQUEST_REJECTED)
        audit_request(request, "expire");
    refuse_and_drop(request, BERTH_ERROR_EXPIRED, "has expired; ask again");
}

static gboolean on_expiry(gpointer data)
{
    Request *request = data;
    request->timer = 0;
    expire(request);
    return G_SOURCE_REMOVE;
}

static void drop_expired(Keeper *keeper)
{
    for (guint i = keeper->requests->len; i-- > 0;)
        if (((Request *)keeper->requests->pdata[i])->expiry <= g_get_real_time())
            expire(keeper->requests->pdata[i]);
}

static void start_lifetime(Request *request)
{
    guint64 setting = request->keeper->gate->settings->approval_timeout_ms;
    guint64 lifetime = setting ? MIN(setting, LIFETIME_MS) : LIFETIME_MS;
    g_clear_handle_id(&request->timer, g_source_remove);
    request->expiry = g_get_real_time() + (gint64)lifetime * 1000;
    request->timer = g_timeout_add((guint)lifetime, on_expiry, request);
}

/* All of a command that bears on what it does. */
static GVariant *essence_of(const Command *command)
{
    g_autoptr(Command) copy = record_copy(command);
    g_clear_pointer(&copy->justification, g_free);
    copy->flags &= ~COMMAND_NO_WAIT;
    copy->rows = copy->columns = 0;
    return g_variant_ref_sink(record_pack(copy));
}

static const char *kind_of(const Command *command)
{
    return command->flags & COMMAND_ESCALATE    ? "escalation"
           : command->flags & COMMAND_SHARE     ? "folder"
           : command->flags & COMMAND_FILE_TOOL ? "file-tool"
                                                : "command";
}

static bool publish(const Request *request, const Command *command, GError **error)
{
    g_autoptr(GPtrArray) readable = grants_list(request->grants, false);
    g_autoptr(GPtrArray) writable = grants_list(request->grants, true);
    g_autofree char *folder = g_path_get_dirname(request->file);
    GVariantBuilder object = G_VARIANT_BUILDER_INIT(G_VARIANT_TYPE_VARDICT);
    put_text(&object, "id", request->id);
    put_text(&object, "workspace", request->keeper->store->name);
    put_text(&object, "kind", kind_of(command));
    put_text(&object, "justification", command->justification);
    put_list(&object, "argv", command->argv, "");
    put_text(&object, "old", command->old_text);
    put_text(&object, "new", command->new_text);
    put_text(&object, "workdir", request->workdir);
    put_list(&object, "env", command->env, "");
    put_list(&object, "read", readable, "");
    put_list(&object, "write", writable, "");
    put_list(&object, "hosts", command->allow_hosts, "");
    g_variant_builder_add(&object, "{sv}", "expires", g_variant_new_int64(request->expiry / G_USEC_PER_SEC));

    GString *line = keeper_audit(request->keeper, "request");
    audit_text(line, "request", request->id);
    audit_text(line, "kind", kind_of(command));
    audit_text(line, "justification", command->justification);
    audit_list(line, "argv", command->argv);
    audit_list(line, "read", readable);
    audit_list(line, "write", writable);
    audit_list(line, "hosts", command->allow_hosts);
    keeper_write_audit(request->keeper, line, nullptr);
    g_mkdir_with_parents(folder, 0700);
    return variant_save(request->file, g_variant_builder_end(&object), error);
}

static bool check_escalation(const Keeper *keeper, const Command *command, GError **error)
{
    if (!(command->flags & COMMAND_ESCALATE))
        return true;
    g_autoptr(Policy) policy = policy_load(POLICY_FILE, error);
    if (!policy || (!policy->allow_unsandboxed &&
                    !policy_refuse(error, "allow-unsandboxed", "commands outside the sandbox")))
        return false;
    if (keeper->definition->read_only)
        return fail(error, BERTH_ERROR_DENIED,
                    "no command runs outside the sandbox of a read-only workspace");
    if (!keeper->definition->allow_escalation)
        return fail(
            error, BERTH_ERROR_DENIED,
            "no command runs outside the sandbox, because the workspace was made without --allow-escalation");
    return !(command->flags & (COMMAND_FILE_TOOL | COMMAND_SHARE)) ||
           fail(error, BERTH_ERROR_INVALID, "only a command can run outside the sandbox; ask for the path");
}

static bool check_request(const Keeper *keeper, const Command *command, GError **error)
{
    const char *why = command->justification ? command->justification : "";
    if (!why[strspn(why, " \t\r\n")] || strlen(why) > MAX_JUSTIFICATION)
        return fail(error, BERTH_ERROR_INVALID,
                    "a request needs a justification of up to %d bytes, as with --ask", MAX_JUSTIFICATION);
    return keeper->requests->len < MAX_REQUESTS ||
           fail(error, BERTH_ERROR_BUSY, "%d requests are open already; 'berth grants' lists them",
                MAX_REQUESTS);
}

static Request *request_new(Keeper *keeper, Command *command, GVariant *essence, GError **error)
{
    Grants *grants = check_request(keeper, command, error) ? grants_pin(keeper, command, error) : nullptr;
    if (!grants)
        return nullptr;
    environment_settle_directory(keeper->spec, command);
    Request *request = g_new(Request, 1);
    *request = (Request){keeper, g_strdup_printf("%08x", g_random_int()), .essence = g_variant_ref(essence),
                         .workdir = g_strdup(command->workdir), .grants = grants};
    request->file = g_build_filename(keeper->store->path, STORE_REQUESTS, request->id, nullptr);
    start_lifetime(request);
    g_ptr_array_add(keeper->requests, request);
    if (publish(request, command, error))
        return request;
    g_ptr_array_remove(keeper->requests, request);
    return nullptr;
}

static Request *find_request(const Keeper *keeper, GVariant *essence, const Client *caller)
{
    FOR_EACH (Request, request, keeper->requests)
        if (request->caller == caller && g_variant_equal(request->essence, essence))
            return request;
    return nullptr;
}

static void tell_verdict(Request *request)
{
    if (request->caller && request->state == REQUEST_APPROVED)
        client_answer(request->caller, nullptr);
    else if (request->caller && request->state == REQUEST_REJECTED)
        refuse_and_drop(request, BERTH_ERROR_REJECTED, "was rejected");
}

bool requests_ask(Client *client, GVariant *packed, GError **error)
{
    Keeper *keeper = client->keeper;
    g_autoptr(Command) command = record_unpack(&command_type, packed);
    g_autoptr(GVariant) essence = essence_of(command);
    if (!check_escalation(keeper, command, error))
        return false;
    drop_expired(keeper);
    Request *request = find_request(keeper, essence, nullptr);
    if (!request && !(request = request_new(keeper, command, essence, error)))
        return false;
    request->outlasts_caller |= (command->flags & COMMAND_NO_WAIT) != 0;
    if (request->state == REQUEST_PENDING)
        client_notify(client, BERTH_NOTICE_REQUESTED, "%s", request->id);
    if (request->state == REQUEST_PENDING && command->flags & COMMAND_NO_WAIT)
        return fail(error, BERTH_ERROR_PENDING,
                    "request %s waits for 'berth approve %s'; repeat exactly this call after that",
                    request->id, request->id);
    request->caller = client;
    tell_verdict(request);
    return true;
}

bool requests_decide(Keeper *keeper, const char *id, bool approve, GError **error)
{
    drop_expired(keeper);
    FOR_EACH (Request, request, keeper->requests) {
        if (request->state != REQUEST_PENDING || !g_str_equal(request->id, id))
            continue;
        request->state = approve ? REQUEST_APPROVED : REQUEST_REJECTED;
        unlink(request->file);
        audit_request(request, approve ? "approve" : "reject");
        start_lifetime(request);
        tell_verdict(request);
        return true;
    }
    return fail(error, BERTH_ERROR_NOT_FOUND, NO_SUCH_REQUEST_MESSAGE, id);
}

Grants *requests_redeem(Client *client, Command *command, GError **error)
{
    Keeper *keeper = client->keeper;
    g_autoptr(GVariant) essence = essence_of(command);
    Request *request = find_request(keeper, essence, client);
    if (!request || request->state != REQUEST_APPROVED || request->expiry <= g_get_real_time()) {
        g_set_error(error, BERTH_ERROR, BERTH_ERROR_DENIED,
                    "this needs an approval, and has none; ask for one with --ask");
        return nullptr;
    }
    g_autoptr(Grants) grants = g_steal_pointer(&request->grants);
    g_free(command->workdir);
    command->workdir = g_steal_pointer(&request->workdir);
    g_ptr_array_remove(keeper->requests, request);
    return check_escalation(keeper, command, error) ? g_steal_pointer(&grants) : nullptr;
}

void requests_lose_client(Client *client)
{
    GPtrArray *requests = client->keeper->requests;
    for (guint i = requests->len; i-- > 0;) {
        Request *request = requests->pdata[i];
        if (request->caller != client)
            continue;
        request->caller = nullptr;
        if (!request->outlasts_caller) {
            audit_request(request, "withdraw");
            g_ptr_array_remove_index(requests, i);
        }
    }
}
