/*
 * Chooses which system calls of a sandbox are reported to its guard. Each costs a round trip to the keeper,
 * and a filter cannot be added later, so a workspace gets the lowest level that will do for as long as it
 * runs.
 */
#pragma once

#include "view/plan.h"

GuardLevel guard_level_needed(const Spec *spec, const GPtrArray *rules, bool is_lasting);
