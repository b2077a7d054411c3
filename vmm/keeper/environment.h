/*
 * The working directory and the variables that a command starts with. Nothing of the caller's environment goes
 * in by itself, except the folders of its PATH that can be seen inside.
 */
#pragma once

#include "model/spec.h"

/* Makes the working directory absolute: a path inside, or for an escalation the host's. */
void environment_resolve_directory(const Spec *spec, Command *command);
/*
 * Gives the command all of its variables, of which `defaults` yield to the user's. Clears the fields that tell
 * of the caller, which the sandbox must not learn.
 */
void environment_complete(const Spec *spec, const GPtrArray *defaults, Command *command);
/* The caller's name, if it can stand in /etc/passwd. */
const char *sandbox_user_name(void);
