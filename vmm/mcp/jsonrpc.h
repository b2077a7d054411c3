/* Sends JSON-RPC 2.0 messages, one to a line, from any thread. */
#pragma once

#include "json/message.h"
#include "json/writer.h"

typedef enum : int {
    RPC_PARSE_ERROR = -32700,
    RPC_INVALID_REQUEST = -32600,
    RPC_METHOD_NOT_FOUND = -32601,
    RPC_INVALID_PARAMS = -32602,
    RPC_UNSUPPORTED_VERSION = -32022, /* MCP's own */
} RpcErrorCode;

typedef struct Output Output;

/* The descriptor stays the caller's. */
Output *output_new(int fd);
void output_free(Output *output);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Output, output_free)
/* The errno of the first write that failed, or 0. Nothing is written after that. */
int output_errno(Output *output);
/* Sends a request, or without an `id` a notification. Takes `params`. */
void output_send(Output *output, const char *id, const char *method, JsonObject *params);

/*
 * The responses to one line. A batch is answered with one array, so they are sent when the last reference
 * goes.
 */
typedef struct Responses Responses;

Responses *responses_new(Output *output, bool is_batch);
Responses *responses_ref(Responses *responses);
void responses_unref(Responses *responses);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Responses, responses_unref)
/* These take `result` and `data`. An error's `id` and `data` may be nullptr. */
void responses_add_result(Responses *responses, JsonNode *id, JsonObject *result);
void responses_add_error(Responses *responses, JsonNode *id, RpcErrorCode code, const char *message,
                         JsonObject *data);
