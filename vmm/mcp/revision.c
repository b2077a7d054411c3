/* The handshake of the older revisions of MCP, and the `_meta` members that replace it in the newest. */
#include "mcp/revision.h"

#include "config.h"

#define META_PREFIX "io.modelcontextprotocol/"
#define STATELESS_REVISION "2026-07-28"

/* The results change only with berth's version, and a client's cache may outlive an upgrade. */
static constexpr int CACHE_LIFETIME_MS = 5 * 60 * 1000;

/* Newest first. */
static const char *const handshake_revisions[] = {"2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05",
                                                  nullptr};

static bool can_elicit(JsonObject *capabilities)
{
    JsonObject *elicitation = member_object(capabilities, "elicitation");
    /* An empty object stands for forms. */
    return elicitation && (json_object_get_size(elicitation) == 0 || member_object(elicitation, "form"));
}

static void add_identity(JsonObject *object, const char *key)
{
    JsonObject *identity = object_add_object(object, key);
    object_set_text(identity, "name", "berth");
    object_set_text(identity, "version", BERTH_VERSION);
}

static JsonObject *describe_server(void)
{
    JsonObject *result = json_object_new();
    object_add_object(object_add_object(result, "capabilities"), "tools");
    object_set_text(result, "instructions",
                    "These tools work in a sandbox that has only the folders and hosts which the user chose. "
                    "To reach anything else, repeat the call with allow_read, allow_write or allow_hosts and "
                    "a justification; the user decides.");
    return result;
}

JsonObject *revision_initialize(JsonObject *params, ClientInfo *client)
{
    /* The protocol answers a revision that is missing or unknown with the server's own choice. */
    g_autofree char *wanted = node_text(member_node(params, "protocolVersion"));
    bool is_known = wanted && g_strv_contains(handshake_revisions, wanted);
    const char *revision = is_known ? wanted : handshake_revisions[0];
    *client = (ClientInfo){.can_elicit = can_elicit(member_object(params, "capabilities"))};
    g_debug("MCP revision %s, %s elicitation", revision, client->can_elicit ? "with" : "without");
    JsonObject *result = describe_server();
    object_set_text(result, "protocolVersion", revision);
    add_identity(result, "serverInfo");
    return result;
}

JsonObject *revision_discover(void)
{
    JsonObject *result = describe_server();
    array_add_text(object_add_array(result, "supportedVersions"), STATELESS_REVISION);
    revision_allow_caching(result);
    return result;
}

static void refuse_revision(Responses *responses, JsonNode *id, const char *revision)
{
    JsonObject *data = json_object_new();
    array_add_text(object_add_array(data, "supported"), STATELESS_REVISION);
    object_set_text(data, "requested", revision);
    responses_add_error(
        responses, id, RPC_UNSUPPORTED_VERSION,
        "Unsupported protocol version; use " STATELESS_REVISION ", or 'initialize' for an older one", data);
}

bool revision_read_request(JsonObject *params, ClientInfo *client, Responses *responses, JsonNode *id)
{
    JsonObject *meta = member_object(params, "_meta");
    if (!meta || !json_object_has_member(meta, META_PREFIX "protocolVersion"))
        return true;
    g_autoptr(GError) error = nullptr;
    g_autofree char *revision = member_text(meta, META_PREFIX "protocolVersion", &error);
    if (!revision) {
        responses_add_error(responses, id, RPC_INVALID_PARAMS, error->message, nullptr);
        return false;
    }
    if (!g_str_equal(revision, STATELESS_REVISION)) {
        refuse_revision(responses, id, revision);
        return false;
    }
    JsonObject *capabilities = member_object(meta, META_PREFIX "clientCapabilities");
    if (!capabilities) {
        responses_add_error(responses, id, RPC_INVALID_PARAMS,
                            "'" META_PREFIX "clientCapabilities' must be an object", nullptr);
        return false;
    }
    *client = (ClientInfo){.is_stateless = true, .can_elicit = can_elicit(capabilities)};
    return true;
}

void revision_finish_result(const ClientInfo *client, JsonObject *result)
{
    if (!client->is_stateless)
        return;
    bool needs_input = json_object_has_member(result, "inputRequests");
    object_set_text(result, "resultType", needs_input ? "input_required" : "complete");
    add_identity(object_add_object(result, "_meta"), META_PREFIX "serverInfo");
}

void revision_allow_caching(JsonObject *result)
{
    json_object_set_int_member(result, "ttlMs", CACHE_LIFETIME_MS);
    object_set_text(result, "cacheScope", "public");
}
