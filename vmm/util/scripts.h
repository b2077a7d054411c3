/*
 * Reads which programs a script or a line of shell starts, without running it. It does not parse the shell's
 * grammar, so it misses what is computed; it is meant for wrappers and one-liners, which name their programs.
 */
#pragma once

#include "base/base.h"

/* The text of a small regular file that starts with "#!", or NULL for any other. */
char *script_read(const char *path);
/* The words after "#!". */
GStrv script_interpreter(const char *text);
/* The absolute paths outside its comments. Of a path that goes on with a variable or a pattern, its folder.
 */
GPtrArray *script_paths(const char *text);
/* Whether it hands over to another program, by `exec` or by passing its arguments on. */
[[nodiscard]] bool script_is_wrapper(const char *text);
/*
 * The names that a command looks up on PATH: its own, the one behind `env` or `timeout`, and those at the
 * start of each command of `sh -c`. The command's own comes first, even if it is a path.
 */
GPtrArray *command_line_programs(const char *const *argv);
