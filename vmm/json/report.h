/* libberth's reports as text. */
#pragma once

#include "base/base.h"

#include <json-glib/json-glib.h>

char *json_text(GVariant *value, bool pretty);
void print_json_value(GVariant *value);
/* A printable copy of the string `key` of an a{sv}, or of "". */
char *printable_member(GVariant *object, const char *key);
