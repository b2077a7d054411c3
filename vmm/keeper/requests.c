#include "keeper/requests.h"

#include "keeper/host-change.h"
#include "keeper/review-hold.h"
#include "keeper/share-change.h"

struct Requests {
    Services services;
    bool is_open;
    GQueue kept;
    void (*gone)(Client *client, gpointer data);
    gpointer data;
};

typedef struct {
    Client *client;
    Message message;
} KeptRequest;

static void kept_request_free(gpointer data)
{
    KeptRequest *request = data;
    message_clear(&request->message);
    client_unref(request->client);
    g_free(request);
}
G_DEFINE_AUTOPTR_CLEANUP_FUNC(KeptRequest, kept_request_free)

static void refuse_unexpected(Client *client)
{
    callback_fail(client_answer_callback(client), BERTH_ERROR_PROTOCOL,
                  "the keeper did not expect this request");
}

static void serve_ask(const Services *services, Client *client, GVariant *body)
{
    g_autoptr(GError) error = nullptr;
    g_autoptr(Command) command = record_unpack(&command_type, body);
    if (!approvals_ask(services->approvals, client, command, &error))
        client_answer(client, error);
}

static void serve_decide(const Services *services, Client *client, GVariant *body)
{
    g_autoptr(GError) error = nullptr;
    const char *id;
    gboolean approve;
    g_variant_get(body, "(^&ayb)", &id, &approve);
    bool is_decided = approvals_decide(services->approvals, id, approve, &error);
    client_answer(client, is_decided ? nullptr : error);
}

static void serve_share(const Services *services, Client *client, GVariant *body)
{
    g_autoptr(GVariant) packed = nullptr;
    gboolean force;
    g_variant_get(body, "(@a{sv}b)", &packed, &force);
    g_autoptr(Share) share = record_unpack(&share_type, packed);
    Callback answer = client_answer_callback(client);
    if (!share->source || !share->target || share->mode > SHARE_REVIEW) {
        callback_fail(answer, BERTH_ERROR_PROTOCOL, "the share is incomplete");
        return;
    }
    ShareRequest request = {client, share->target, share, force};
    share_change_start(services->definition, services->shares, services->audit, &request, answer);
}

static void serve_unshare(const Services *services, Client *client, GVariant *body)
{
    const char *target;
    gboolean force;
    g_variant_get(body, "(^&ayb)", &target, &force);
    ShareRequest request = {client, target, nullptr, force};
    share_change_start(services->definition, services->shares, services->audit, &request,
                       client_answer_callback(client));
}

static void serve_hold_review(const Services *services, Client *client, GVariant *body)
{
    const char *target;
    gboolean force;
    g_variant_get(body, "(^&ayb)", &target, &force);
    review_hold_start(services->definition, services->shares, client, target, force,
                      client_answer_callback(client));
}

static void serve_change_hosts(const Services *services, Client *client, GVariant *body)
{
    guint kind;
    g_autofree const char **rules = nullptr;
    g_variant_get(body, "(u^a&ay)", &kind, &rules);
    host_change_start(services->definition, services->egress, services->audit, client, kind, rules,
                      client_answer_callback(client));
}

static void serve(const Services *services, Client *client, Message *message)
{
    bool is_stored = definition_store(services->definition) != nullptr;
    if (message->type == MSG_DONE)
        client_answer(client, nullptr);
    else if (message->type == MSG_SPAWN && services->jobs)
        jobs_start(services->jobs, client, message);
    else if (message->type == MSG_ASK && services->approvals)
        serve_ask(services, client, message->body);
    else if (message->type == MSG_DECIDE && services->approvals)
        serve_decide(services, client, message->body);
    else if (message->type == MSG_SHARE && is_stored)
        serve_share(services, client, message->body);
    else if (message->type == MSG_UNSHARE && is_stored)
        serve_unshare(services, client, message->body);
    else if (message->type == MSG_HOLD_REVIEW && is_stored)
        serve_hold_review(services, client, message->body);
    else if (message->type == MSG_CHANGE_HOSTS && is_stored)
        serve_change_hosts(services, client, message->body);
    else
        refuse_unexpected(client);
}

static void on_request(Client *client, Message *message, gpointer data)
{
    Requests *requests = data;
    if (message->type == MSG_OPEN) {
        refuse_unexpected(client);
    } else if (requests->is_open) {
        serve(&requests->services, client, message);
    } else {
        KeptRequest *request = g_new(KeptRequest, 1);
        *request = (KeptRequest){client_ref(client), *message};
        *message = (Message){};
        g_queue_push_tail(&requests->kept, request);
    }
}

static KeptRequest *find_kept(const Requests *requests, const Client *client)
{
    for (const GList *item = requests->kept.head; item; item = item->next) {
        KeptRequest *request = item->data;
        if (request->client == client)
            return request;
    }
    return nullptr;
}

static void drop_kept(Requests *requests, KeptRequest *request)
{
    g_queue_remove(&requests->kept, request);
    kept_request_free(request);
}

static void on_control(Client *client, const Message *message, gpointer data)
{
    Requests *requests = data;
    KeptRequest *kept = find_kept(requests, client);
    int status = control_exit_status(message);
    if (kept && kept->message.type == MSG_SPAWN && status) {
        drop_kept(requests, kept);
        client_send_exit(client, status, EXIT_SIGNALLED);
    } else if (requests->services.jobs) {
        jobs_control(requests->services.jobs, client, message);
    }
}

static void on_gone(Client *client, gpointer data)
{
    Requests *requests = data;
    KeptRequest *kept = find_kept(requests, client);
    if (kept)
        drop_kept(requests, kept);
    if (requests->services.approvals)
        approvals_lose_client(requests->services.approvals, client);
    if (requests->services.jobs)
        jobs_lose_client(requests->services.jobs, client);
    requests->gone(client, requests->data);
}

const ClientHandlers requests_handlers = {on_request, on_control, on_gone};

Requests *requests_new(void (*gone)(Client *client, gpointer data), gpointer data)
{
    Requests *requests = g_new(Requests, 1);
    *requests = (Requests){.gone = gone, .data = data};
    return requests;
}

void requests_free(Requests *requests)
{
    g_queue_clear_full(&requests->kept, kept_request_free);
    g_free(requests);
}

void requests_open(Requests *requests, const Services *services)
{
    requests->services = *services;
    requests->is_open = true;
    while (requests->is_open && requests->kept.length > 0) {
        g_autoptr(KeptRequest) request = g_queue_pop_head(&requests->kept);
        if (client_is_connected(request->client))
            serve(services, request->client, &request->message);
    }
}

void requests_close(Requests *requests)
{
    requests->is_open = false;
}
