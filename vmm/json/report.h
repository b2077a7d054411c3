/* Turns libberth's reports, which are GVariants, into JSON and into text that is safe on a terminal. */
#pragma once

#include "base/base.h"

#include <json-glib/json-glib.h>

/* No string in the result holds a raw control character. */
char *json_text(GVariant *value, bool pretty);
void print_json_value(GVariant *value);
/* A printable copy of the string `key` of an a{sv}, or of "". */
char *printable_member(GVariant *object, const char *key);
