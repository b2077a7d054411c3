/*
 * Reads JSON from a peer that is not trusted. json-glib parses it. The accessors check each member's type,
 * where json-glib's own would log a critical warning and return a default.
 */
#pragma once

#include "base/base.h"

#include <json-glib/json-glib.h>

constexpr int MAX_JSON_DEPTH = 64;

/* The error never quotes the text, which may hold a token. */
[[nodiscard]] JsonNode *message_parse(const char *text, gsize size, GError **error);

/* These take nullptr too, and return nullptr for a node of another type. */
JsonObject *node_object(JsonNode *node);
JsonArray *node_array(JsonNode *node);
/* A string's exact bytes, NUL included. */
GBytes *node_bytes(JsonNode *node);
/* Also nullptr for a string that holds NUL. */
char *node_text(JsonNode *node);
/*
 * A copy of a string or a finite number, such as a request's id. It shares nothing with `node`, so it can go
 * to another thread: json-glib's reference counts are not atomic.
 */
JsonNode *node_copy_id(JsonNode *node);
/* The text of a name from json_object_get_members(), or nullptr if it holds NUL. */
char *member_name_text(const char *name);

/* These take nullptr as an empty object, and treat a member that is null as absent. */
JsonNode *member_node(JsonObject *object, const char *key);
/* These three give nullptr, false or `otherwise` also for a member of another type. */
JsonObject *member_object(JsonObject *object, const char *key);
[[nodiscard]] bool member_flag(JsonObject *object, const char *key);
double member_number(JsonObject *object, const char *key, double otherwise);

/* The rest fail for a member of another type, with a message that names it. */
[[nodiscard]] char *member_text(JsonObject *object, const char *key, GError **error);
/* A copy of `otherwise` when the member is absent. */
[[nodiscard]] char *member_text_or(JsonObject *object, const char *key, const char *otherwise,
                                   GError **error);
/* Empty when the member is absent. */
[[nodiscard]] GPtrArray *member_texts(JsonObject *object, const char *key, GError **error);
/* The names in an object, in order, and owned by it. Empty when the member is absent. */
[[nodiscard]] GPtrArray *member_names(JsonObject *object, const char *key, GError **error);
/* A number that is not negative; 0 when the member is absent. */
[[nodiscard]] bool member_amount(JsonObject *object, const char *key, double *amount, GError **error);
