#include "keeper/approvals.h"

#include "keeper/environment.h"
#include "state/config-files.h"
#include "util/files.h"

static constexpr guint64 MAX_LIFETIME_MS = (guint64)5 * 60 * 1000;
static constexpr guint MAX_REQUESTS = 64;
static constexpr gsize MAX_JUSTIFICATION = 2000;

typedef enum : guint8 {
    REQUEST_PENDING,
    REQUEST_APPROVED,
    REQUEST_REJECTED, /* kept until its caller has heard */
} RequestState;

struct Approvals {
    Shares *shares;
    const Store *store;
    const AuditLog *audit;
    guint64 lifetime_ms;
    GPtrArray *requests;
};

typedef struct {
    Approvals *approvals;
    char *id;
    GVariant *key; /* by which the same command is known again */
    char *workdir;
    Grants *grants;
    RequestState state;
    Client *caller;
    bool outlasts_caller;
    gint64 expiry; /* by the wall clock too, because timers stand still while the host sleeps */
    guint timer;
} Request;

/* A file that stays is listed in vain: no decision is taken from it. */
static void unlist(const Request *request)
{
    g_autofree char *file = path_join(STORE_REQUESTS, request->id);
    (void)unlinkat(request->approvals->store->dir, file, 0);
}

static void request_free(gpointer data)
{
    Request *request = data;
    unlist(request);
    g_clear_handle_id(&request->timer, g_source_remove);
    g_clear_pointer(&request->grants, grants_free);
    g_variant_unref(request->key);
    client_unref(request->caller);
    g_free(request->workdir);
    g_free(request->id);
    g_free(request);
}

Approvals *approvals_new(Shares *shares, const Store *store, const AuditLog *audit, guint64 timeout_ms,
                         GError **error)
{
    if (!remove_tree(store->dir, STORE_REQUESTS, error))
        return nullptr;
    Approvals *approvals = g_new(Approvals, 1);
    *approvals = (Approvals){
        .shares = shares,
        .store = store,
        .audit = audit,
        .lifetime_ms = timeout_ms ? MIN(timeout_ms, MAX_LIFETIME_MS) : MAX_LIFETIME_MS,
        .requests = g_ptr_array_new_with_free_func(request_free),
    };
    return approvals;
}

void approvals_free(Approvals *approvals)
{
    g_ptr_array_unref(approvals->requests);
    g_free(approvals);
}

static void audit_request(const Request *request, const char *event)
{
    g_debug("request %s: %s", request->id, event);
    audit_log_event(request->approvals->audit, event, "request", request->id, request->caller);
}

static void refuse_and_drop(Request *request, BerthError code, const char *why)
{
    g_autoptr(GError) error = g_error_new(BERTH_ERROR, (int)code, "request %s %s", request->id, why);
    client_answer(request->caller, error);
    g_ptr_array_remove(request->approvals->requests, request);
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

static void drop_expired(Approvals *approvals)
{
    for (guint i = approvals->requests->len; i-- > 0;) {
        Request *request = approvals->requests->pdata[i];
        if (request->expiry <= g_get_real_time())
            expire(request);
    }
}

static void start_lifetime(Request *request)
{
    guint64 lifetime_ms = request->approvals->lifetime_ms;
    g_clear_handle_id(&request->timer, g_source_remove);
    request->expiry = g_get_real_time() + (gint64)lifetime_ms * 1000;
    request->timer = g_timeout_add((guint)lifetime_ms, on_expiry, request);
}

/* All of a command that bears on what it does. */
static GVariant *key_of(const Command *command)
{
    g_autoptr(Command) copy = record_copy(command);
    g_clear_pointer(&copy->justification, g_free);
    copy->flags &= ~COMMAND_NO_WAIT;
    copy->rows = 0;
    copy->columns = 0;
    return g_variant_ref_sink(record_pack(copy));
}

static const char *kind_of(const Command *command)
{
    if (command->flags & COMMAND_ESCALATE)
        return "escalation";
    if (command->flags & COMMAND_SHARE)
        return "folder";
    return command->flags & COMMAND_FILE_TOOL ? "file-tool" : "command";
}

static void audit_new_request(const Request *request, const Command *command)
{
    const AuditLog *audit = request->approvals->audit;
    g_autoptr(GPtrArray) readable = grants_list(request->grants, false);
    g_autoptr(GPtrArray) writable = grants_list(request->grants, true);
    GString *line = audit_log_begin(audit, "request");
    audit_text(line, "request", request->id);
    audit_text(line, "kind", kind_of(command));
    audit_text(line, "justification", command->justification);
    audit_list(line, "argv", command->argv);
    audit_list(line, "read", readable);
    audit_list(line, "write", writable);
    audit_list(line, "hosts", command->allow_hosts);
    audit_log_write(audit, line, nullptr);
}

/* Floating. */
static GVariant *describe(const Request *request, const Command *command)
{
    g_autoptr(GPtrArray) readable = grants_list(request->grants, false);
    g_autoptr(GPtrArray) writable = grants_list(request->grants, true);
    GVariantBuilder object = G_VARIANT_BUILDER_INIT(G_VARIANT_TYPE_VARDICT);
    put_text(&object, "id", request->id);
    put_text(&object, "workspace", request->approvals->store->name);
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
    return g_variant_builder_end(&object);
}

static bool list_in_store(const Request *request, const Command *command, GError **error)
{
    const Store *store = request->approvals->store;
    if (mkdirat(store->dir, STORE_REQUESTS, 0700) < 0 && errno != EEXIST)
        return fail_errno(error, "cannot write to %s", store->path);
    g_autofree char *file = g_build_filename(store->path, STORE_REQUESTS, request->id, nullptr);
    return variant_save(file, describe(request, command), error);
}

static bool check_escalation(const Approvals *approvals, const Command *command, GError **error)
{
    if (!(command->flags & COMMAND_ESCALATE))
        return true;
    const Spec *spec = shares_spec(approvals->shares);
    g_autoptr(Policy) policy = policy_load(POLICY_FILE, error);
    if (!policy)
        return false;
    if (!policy->allow_unsandboxed)
        return policy_refuse(error, "allow-unsandboxed", "commands outside the sandbox");
    if (spec->read_only)
        return fail(error, BERTH_ERROR_DENIED,
                    "no command runs outside the sandbox of a read-only workspace");
    if (!spec->allow_escalation)
        return fail(
            error, BERTH_ERROR_DENIED,
            "no command runs outside the sandbox, because the workspace was made without --allow-escalation");
    if (command->flags & (COMMAND_FILE_TOOL | COMMAND_SHARE))
        return fail(error, BERTH_ERROR_INVALID,
                    "only a command can run outside the sandbox; ask for the path");
    return true;
}

static bool check_request(const Approvals *approvals, const Command *command, GError **error)
{
    const char *why = command->justification ? command->justification : "";
    if (!why[strspn(why, " \t\r\n")] || strlen(why) > MAX_JUSTIFICATION)
        return fail(error, BERTH_ERROR_INVALID,
                    "a request needs a justification of up to %zu bytes, as with --ask", MAX_JUSTIFICATION);
    if (approvals->requests->len >= MAX_REQUESTS)
        return fail(error, BERTH_ERROR_BUSY, "%u requests are open already; 'berth grants' lists them",
                    MAX_REQUESTS);
    return true;
}

static Request *add_request(Approvals *approvals, Command *command, GVariant *key, GError **error)
{
    if (!check_request(approvals, command, error))
        return nullptr;
    Grants *grants = grants_new(approvals->shares, approvals->store, approvals->audit, command, error);
    if (!grants)
        return nullptr;
    environment_resolve_directory(shares_spec(approvals->shares), command);
    Request *request = g_new(Request, 1);
    *request = (Request){
        .approvals = approvals,
        .id = g_strdup_printf("%08x", g_random_int()),
        .key = g_variant_ref(key),
        .workdir = g_strdup(command->workdir),
        .grants = grants,
    };
    start_lifetime(request);
    audit_new_request(request, command);
    if (!list_in_store(request, command, error)) {
        request_free(request);
        return nullptr;
    }
    g_ptr_array_add(approvals->requests, request);
    return request;
}

static Request *find_request(const Approvals *approvals, GVariant *key, const Client *caller)
{
    FOR_EACH (Request, request, approvals->requests)
        if (request->caller == caller && g_variant_equal(request->key, key))
            return request;
    return nullptr;
}

static void tell_decision(Request *request)
{
    if (request->caller && request->state == REQUEST_APPROVED)
        client_answer(request->caller, nullptr);
    else if (request->caller && request->state == REQUEST_REJECTED)
        refuse_and_drop(request, BERTH_ERROR_REJECTED, "was rejected");
}

bool approvals_ask(Approvals *approvals, Client *client, Command *command, GError **error)
{
    g_autoptr(GVariant) key = key_of(command);
    if (!check_escalation(approvals, command, error))
        return false;
    drop_expired(approvals);
    Request *request = find_request(approvals, key, nullptr);
    if (!request)
        request = add_request(approvals, command, key, error);
    if (!request)
        return false;
    bool waits = !(command->flags & COMMAND_NO_WAIT);
    request->outlasts_caller |= !waits;
    if (request->state == REQUEST_PENDING)
        client_notify(client, BERTH_NOTICE_REQUESTED, "%s", request->id);
    if (request->state == REQUEST_PENDING && !waits)
        return fail(error, BERTH_ERROR_PENDING,
                    "request %s waits for 'berth approve %s'; repeat exactly this call after that",
                    request->id, request->id);
    request->caller = client_ref(client);
    tell_decision(request);
    return true;
}

bool approvals_decide(Approvals *approvals, const char *id, bool approve, GError **error)
{
    drop_expired(approvals);
    FOR_EACH (Request, request, approvals->requests) {
        if (request->state != REQUEST_PENDING || !g_str_equal(request->id, id))
            continue;
        request->state = approve ? REQUEST_APPROVED : REQUEST_REJECTED;
        unlist(request);
        audit_request(request, approve ? "approve" : "reject");
        start_lifetime(request);
        tell_decision(request);
        return true;
    }
    return fail(error, BERTH_ERROR_NOT_FOUND, NO_SUCH_REQUEST_MESSAGE, id);
}

void approvals_lose_client(Approvals *approvals, const Client *client)
{
    for (guint i = approvals->requests->len; i-- > 0;) {
        Request *request = approvals->requests->pdata[i];
        if (request->caller != client)
            continue;
        g_clear_pointer(&request->caller, client_unref);
        if (!request->outlasts_caller) {
            audit_request(request, "withdraw");
            g_ptr_array_remove_index(approvals->requests, i);
        }
    }
}

bool approval_is_needed(const Command *command)
{
    return command->justification || command->flags & (COMMAND_ESCALATE | COMMAND_SHARE);
}

Grants *approvals_redeem(Approvals *approvals, const Client *client, Command *command, GError **error)
{
    g_autoptr(GVariant) key = key_of(command);
    Request *request = approvals ? find_request(approvals, key, client) : nullptr;
    if (!request || request->state != REQUEST_APPROVED || request->expiry <= g_get_real_time()) {
        g_set_error(error, BERTH_ERROR, BERTH_ERROR_DENIED,
                    "this needs an approval, and has none; ask for one with --ask");
        return nullptr;
    }
    g_autoptr(Grants) grants = g_steal_pointer(&request->grants);
    g_free(command->workdir);
    command->workdir = g_steal_pointer(&request->workdir);
    g_ptr_array_remove(approvals->requests, request);
    /* Again, because the policy may have changed while a person decided. */
    if (!check_escalation(approvals, command, error))
        return nullptr;
    return g_steal_pointer(&grants);
}
