/* The tools that the server offers. */
#pragma once

#include "json/message.h"

/* The result of `tools/list`. */
JsonObject *catalogue_list(void);
[[nodiscard]] bool catalogue_has(const char *tool);
/* Checks the names and types of the arguments for a tool that exists. */
[[nodiscard]] bool catalogue_check(const char *tool, JsonObject *arguments, GError **error);
