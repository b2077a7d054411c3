/* Finds out whether a repository's attributes, which outrank the system's, say how a file is converted. */
#pragma once

#include "base/base.h"

/* Whether they may set or unset a filter or an encoding for the absolute `path`. In doubt they do. */
[[nodiscard]] bool git_attributes_convert(const char *path);
