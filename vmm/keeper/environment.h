/*
 * The working directory and the variables that a command starts with. Nothing of the caller's environment
 * goes in by itself, except the folders of its PATH that can be seen inside.
 */
#pragma once

#include "model/spec.h"
#include "view/layout.h"

/* Makes the working directory absolute: a path inside, or for an escalation the host's. */
void environment_resolve_directory(const Spec *spec, Command *command);
/*
 * Names in the command the software of /opt that its caller uses, for the agent to mount. Returns the layers
 * that must be in the view by then; one whose `path` has been attached before is not attached again. Call it
 * before environment_complete().
 */
GPtrArray *environment_add_software(const Spec *spec, Command *command);
/* False for an image, and where the user has set PATH. */
[[nodiscard]] bool environment_follows_callers_path(const Spec *spec, const Command *command);
/*
 * Gives the command all of its variables, of which `defaults` yield to the user's. Clears the fields that
 * tell of the caller, which the sandbox must not learn.
 */
void environment_complete(const Spec *spec, const GPtrArray *defaults, Command *command);
/* The caller's name, if it can stand in /etc/passwd. */
const char *sandbox_user_name(void);
/* The caller's SHELL, or for NULL the account's. NULL unless that is among the system's programs. */
const char *sandbox_shell(const char *callers_shell);
