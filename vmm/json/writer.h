/*
 * Builds JSON with json-glib, and writes it out. Numbers and booleans are set with json-glib's own calls.
 * Text goes through the calls here: json-glib needs valid UTF-8 without NUL, and a path, an error message or
 * a command's output can hold any byte. What is not UTF-8 becomes U+FFFD.
 */
#pragma once

#include "base/base.h"

#include <json-glib/json-glib.h>

void object_set_bytes(JsonObject *object, const char *key, const char *data, gsize size);
void object_set_text(JsonObject *object, const char *key, const char *text);
void array_add_text(JsonArray *array, const char *text);

/* These add an empty child and return it. The parent owns it. */
JsonObject *object_add_object(JsonObject *object, const char *key);
JsonArray *object_add_array(JsonObject *object, const char *key);
JsonObject *array_add_object(JsonArray *array);

/* A tree that was parsed or built by this folder, as one line without a line end. */
GString *node_to_json(JsonNode *node);
GString *object_to_json(JsonObject *object);

/* Text from json-glib's generator, with the control characters escaped that it leaves as they are. */
GString *escape_json_controls(const char *json);
