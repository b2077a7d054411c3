/* Writes settings in git's syntax. */
#pragma once

#include "base/base.h"

/* Appends a section with one setting. `key` is as git_config_parse() gives it, and `value` may be NULL. */
void git_config_append(GString *text, const char *key, const char *value);
