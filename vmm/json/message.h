/* JSON from a peer that is not trusted, and JSON for it. */
#pragma once

#include "base/base.h"

#include <json-glib/json-glib.h>

JsonNode *message_parse(const char *text, gsize size, GError **error);

/* These take a NULL object, and give NULL or the default for a member that is absent or of another type. */
JsonNode *member_node(JsonObject *object, const char *key);
JsonObject *member_object(JsonObject *object, const char *key);
[[nodiscard]] bool member_flag(JsonObject *object, const char *key);
double member_number(JsonObject *object, const char *key, double otherwise);

/* A string's exact bytes, NUL included, or NULL for anything else. */
GBytes *node_bytes(JsonNode *node);
/* NULL also for a string that holds NUL. */
char *node_text(JsonNode *node);
/* Fails with a message that names the member. */
char *member_text(JsonObject *object, const char *key, GError **error);
/* Empty when the member is absent. */
GPtrArray *member_texts(JsonObject *object, const char *key, GError **error);

/* A request's id as JSON, to be echoed, or NULL when it is no string or number. */
char *id_to_json(JsonNode *id);

static inline const char *truth(bool value)
{
    return value ? "true" : "false";
}

/* Appends `format`, with each ' as ", each %s as a JSON string, each %j as it is, and each %d as a gint64. */
void json_append(GString *json, const char *format, ...);
