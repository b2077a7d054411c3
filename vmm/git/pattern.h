/* Git's patterns for paths, as in the conditions of includeIf and in attribute files. */
#pragma once

#include "base/base.h"

/* No wildcard matches a slash, except that "**" between slashes stands for any number of folders. */
[[nodiscard]] bool git_pattern_matches(const char *pattern, const char *path, bool ignore_case);
/* The pattern that matches only `path`. */
char *git_pattern_escape(const char *path);
