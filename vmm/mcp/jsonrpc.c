/* Wraps results, errors and notifications as JSON-RPC, and keeps the lines of different threads apart. */
#include "mcp/jsonrpc.h"

struct Output {
    int fd;
    GMutex lock;
    _Atomic int write_errno;
};

struct Responses {
    Output *output;
    bool is_batch;
    GMutex lock;
    JsonArray *messages;
};

Output *output_new(int fd)
{
    Output *output = g_new0(Output, 1);
    output->fd = fd;
    g_mutex_init(&output->lock);
    return output;
}

void output_free(Output *output)
{
    g_mutex_clear(&output->lock);
    g_free(output);
}

int output_errno(Output *output)
{
    return output->write_errno;
}

static void write_line(Output *output, GString *json)
{
    g_string_append_c(json, '\n');
    [[maybe_unused]] g_autoptr(GMutexLocker) lock = g_mutex_locker_new(&output->lock);
    /* A failed write may have left half a line, which would spoil the next one. */
    if (output->write_errno != 0)
        return;
    if (!write_all(output->fd, json->str, json->len))
        output->write_errno = errno;
}

static JsonObject *message_new(void)
{
    JsonObject *message = json_object_new();
    object_set_text(message, "jsonrpc", "2.0");
    return message;
}

void output_send(Output *output, const char *id, const char *method, JsonObject *params)
{
    g_autoptr(JsonObject) message = message_new();
    if (id)
        object_set_text(message, "id", id);
    object_set_text(message, "method", method);
    json_object_set_object_member(message, "params", params);
    g_autoptr(GString) json = object_to_json(message);
    write_line(output, json);
}

Responses *responses_new(Output *output, bool is_batch)
{
    Responses *responses = g_atomic_rc_box_new(Responses);
    *responses = (Responses){.output = output, .is_batch = is_batch, .messages = json_array_new()};
    g_mutex_init(&responses->lock);
    return responses;
}

Responses *responses_ref(Responses *responses)
{
    return g_atomic_rc_box_acquire(responses);
}

static void send_and_clear(gpointer data)
{
    Responses *responses = data;
    g_autoptr(JsonArray) messages = responses->messages;
    g_mutex_clear(&responses->lock);
    if (json_array_get_length(messages) == 0)
        return;
    g_autoptr(JsonNode) batch = json_node_init_array(json_node_alloc(), messages);
    g_autoptr(GString) json = node_to_json(responses->is_batch ? batch : json_array_get_element(messages, 0));
    write_line(responses->output, json);
}

void responses_unref(Responses *responses)
{
    g_atomic_rc_box_release_full(responses, send_and_clear);
}

static void add_response(Responses *responses, JsonNode *id, const char *key, JsonObject *value)
{
    JsonObject *message = message_new();
    json_object_set_member(message, "id", id ? node_copy_id(id) : json_node_new(JSON_NODE_NULL));
    json_object_set_object_member(message, key, value);
    [[maybe_unused]] g_autoptr(GMutexLocker) lock = g_mutex_locker_new(&responses->lock);
    json_array_add_object_element(responses->messages, message);
}

void responses_add_result(Responses *responses, JsonNode *id, JsonObject *result)
{
    add_response(responses, id, "result", result);
}

void responses_add_error(Responses *responses, JsonNode *id, RpcErrorCode code, const char *message,
                         JsonObject *data)
{
    JsonObject *error = json_object_new();
    json_object_set_int_member(error, "code", code);
    object_set_text(error, "message", message);
    if (data)
        json_object_set_object_member(error, "data", data);
    add_response(responses, id, "error", error);
}
