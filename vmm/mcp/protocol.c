/* Sorts messages into requests, notifications and responses, and serves MCP's methods under each revision. */
#include "mcp/protocol.h"

#include "mcp/catalogue.h"

typedef struct {
    Protocol *protocol;
    Responses *responses;
    JsonNode *id;
    JsonObject *params;
    ClientInfo client;
} Request;

static void respond(Request *request, JsonObject *result)
{
    revision_finish_result(&request->client, result);
    responses_add_result(request->responses, request->id, result);
}

static void initialize(Request *request)
{
    respond(request, revision_initialize(request->params, &request->protocol->handshake));
}

static void ping(Request *request)
{
    respond(request, json_object_new());
}

static void discover(Request *request)
{
    respond(request, revision_discover());
}

/* The list of tools never changes. So the subscription is granted no notifications, and needs no state. */
static void listen_for_changes(Request *request)
{
    JsonObject *params = json_object_new();
    json_object_set_member(object_add_object(params, "_meta"), "io.modelcontextprotocol/subscriptionId",
                           node_copy_id(request->id));
    object_add_object(params, "notifications");
    output_send(request->protocol->output, nullptr, "notifications/subscriptions/acknowledged", params);
}

static void list_tools(Request *request)
{
    JsonObject *result = catalogue_list();
    if (request->client.is_stateless)
        revision_allow_caching(result);
    respond(request, result);
}

static void call_tool(Request *request)
{
    calls_add(request->protocol->calls, request->responses, request->id, request->params, &request->client);
}

typedef struct {
    const char *name;
    void (*serve)(Request *request);
    bool with_handshake, stateless; /* the revisions that have it */
} Method;

static const Method methods[] = {
    {"initialize", initialize, .with_handshake = true},
    {"ping", ping, .with_handshake = true},
    {"server/discover", discover, .stateless = true},
    {"subscriptions/listen", listen_for_changes, .stateless = true},
    {"tools/list", list_tools, .with_handshake = true, .stateless = true},
    {"tools/call", call_tool, .with_handshake = true, .stateless = true},
};

static const Method *find_method(const char *name)
{
    for (gsize i = 0; i < G_N_ELEMENTS(methods); i++)
        if (g_str_equal(methods[i].name, name))
            return &methods[i];
    return nullptr;
}

static void serve_request(Request *request, const char *name)
{
    if (!revision_read_request(request->params, &request->client, request->responses, request->id))
        return;
    const Method *method = find_method(name);
    if (!method || (request->client.is_stateless && !method->stateless)) {
        responses_add_error(request->responses, request->id, RPC_METHOD_NOT_FOUND, "Method not found",
                            nullptr);
        return;
    }
    if (!request->client.is_stateless && !method->with_handshake) {
        responses_add_error(request->responses, request->id, RPC_INVALID_PARAMS,
                            "'_meta' must name the protocol version and the client's capabilities", nullptr);
        return;
    }
    /* The official client sends `server/discover` to a second copy of the server, which it then kills. */
    if (method->serve != discover)
        lazy_workspace_start_in_background(request->protocol->workspace);
    method->serve(request);
}

static void serve_notification(Protocol *protocol, const char *method, JsonObject *params)
{
    g_autoptr(JsonNode) id = node_copy_id(member_node(params, "requestId"));
    if (id && g_str_equal(method, "notifications/cancelled"))
        calls_cancel(protocol->calls, id);
}

static void serve_message(Protocol *protocol, Responses *responses, JsonObject *message)
{
    g_autoptr(JsonNode) id = node_copy_id(member_node(message, "id"));
    g_autofree char *method = node_text(member_node(message, "method"));
    JsonObject *params = member_object(message, "params");
    if (method && id)
        serve_request(&(Request){protocol, responses, id, params, protocol->handshake}, method);
    else if (method && !json_object_has_member(message, "id"))
        serve_notification(protocol, method, params);
    else if (!method && (member_node(message, "result") || member_node(message, "error")))
        elicitations_take_response(protocol->elicitations, id, member_object(message, "result"));
    else
        responses_add_error(responses, id, RPC_INVALID_REQUEST, "Invalid request", nullptr);
}

void protocol_refuse_line(Protocol *protocol, const char *reason)
{
    g_autoptr(Responses) responses = responses_new(protocol->output, false);
    responses_add_error(responses, nullptr, RPC_PARSE_ERROR, reason, nullptr);
}

void protocol_serve_line(Protocol *protocol, const char *line, gsize size)
{
    g_autoptr(GError) error = nullptr;
    JsonNode *root = message_parse(line, size, &error);
    if (!root) {
        protocol_refuse_line(protocol, error->message);
        return;
    }
    JsonArray *batch = node_array(root);
    guint batch_size = batch ? json_array_get_length(batch) : 0;
    g_autoptr(Responses) responses = responses_new(protocol->output, batch_size > 0);
    if (batch_size == 0)
        serve_message(protocol, responses, node_object(root));
    for (guint i = 0; i < batch_size; i++)
        serve_message(protocol, responses, node_object(json_array_get_element(batch, i)));
    json_node_unref(root);
    calls_start(protocol->calls);
}
