/*
 * What differs between the revisions of MCP. Up to 2025-11-25 a client opens with `initialize`, and the
 * server remembers its capabilities. From 2026-07-28 on the protocol is stateless: each request names its
 * revision and the capabilities in `_meta`, and each result names its type and the server.
 */
#pragma once

#include "mcp/jsonrpc.h"

/* How to treat one request. */
typedef struct {
    bool is_stateless;
    bool can_elicit; /* the client can show its user a form */
} ClientInfo;

/* Fills in `client` for the requests that follow, and returns the result of `initialize`. */
JsonObject *revision_initialize(JsonObject *params, ClientInfo *client);
/* The result of `server/discover`. */
JsonObject *revision_discover(void);

/*
 * Overwrites `client` if the request names a revision in its `_meta`. When that is malformed or unknown, it
 * adds the error to `responses` and returns false.
 */
[[nodiscard]] bool revision_read_request(JsonObject *params, ClientInfo *client, Responses *responses,
                                         JsonNode *id);
/* Adds what the client's revision requires of every result. */
void revision_finish_result(const ClientInfo *client, JsonObject *result);
/* Says for how long a stateless client may cache a result that is the same for every user. */
void revision_allow_caching(JsonObject *result);
