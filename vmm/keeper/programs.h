/*
 * A command must not silently get another program than the caller's shell would run. This module looks up the
 * command's programs on the caller's PATH, and where the first match cannot be seen inside, words a message
 * with the option that brings it in.
 */
#pragma once

#include "model/spec.h"

typedef struct {
    GPtrArray *warnings; /* for the caller, before the command starts */
    char *if_not_found;  /* to append to "NAME: command not found", or NULL */
} ProgramAdvice;

/*
 * Call after environment_add_software() and before environment_complete(). `workspace` is the name of a
 * lasting workspace, or NULL for a run. There is no advice for an image, or for a PATH that the user has set.
 */
ProgramAdvice *programs_check(const Spec *spec, const Command *command, const char *workspace);
void program_advice_free(ProgramAdvice *advice);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(ProgramAdvice, program_advice_free)
