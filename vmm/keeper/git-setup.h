/*
 * The system-wide git settings of a sandbox. They give commits the user's name, and keep git from recording
 * what only the sandbox sees: the empty cover of a hidden file, or a protected file that a checkout could not
 * replace. git-filter.sh does the latter part.
 */
#pragma once

#include "model/spec.h"
#include "view/layout.h"

/* Adds the files for /etc to `layout`. A stored workspace that has no identity gets the user's present one.
 */
void git_setup_add_files(const Spec *spec, const GPtrArray *rules, bool is_stored, Layout *layout);
/* Adds the variables that a command needs for them. */
void git_setup_add_variables(const Spec *spec, GPtrArray *variables);
