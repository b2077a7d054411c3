/* Finds the host's programs that berth itself runs, such as bubblewrap, and asks them short questions. */
#pragma once

#include "base/base.h"

/*
 * Looks in `extra` (full paths; may be NULL), then the system's folders, and on PATH last: a folder on PATH
 * can lie in a project that an earlier command wrote to. Appends each place to `tried` unless that is NULL.
 */
char *find_tool(const char *name, const char *const *extra, GString *tried);

/* Runs a program to its end, within a few seconds. Its output, or NULL when it cannot be run. */
char *tool_output(const char *const *argv, bool with_stderr);
