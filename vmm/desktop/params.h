/* Reads the parameters of the app's requests that decide what a process gets. Nothing here runs anything. */
#pragma once

#include "json/message.h"

/* A spawn's variables as NAME=VALUE, with TMPDIR in `home` and the session's token. */
[[nodiscard]] GPtrArray *params_environment(JsonObject *params, const char *home, GError **error);
/* A spawn's rules for the allowlist, with those that every process needs. They are not checked yet. */
[[nodiscard]] GPtrArray *params_hosts(JsonObject *params, GError **error);
/* The rule that allows the host of the URL in a member, or nullptr when it holds no usable URL. */
char *params_url_rule(JsonObject *object, const char *key);
/* The signal of a kill: a name with or without "SIG", and SIGTERM by default. */
[[nodiscard]] bool params_signal(JsonObject *params, int *number, GError **error);
