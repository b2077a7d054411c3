/* The reader of the dotenv files that --env-file names. */
#pragma once

#include "base/base.h"

/*
 * Appends KEY=VALUE for each variable of a dotenv file: KEY=VALUE or a bare KEY on each line, with comments,
 * `export`, and single or double quotes. Nothing is expanded. Errors name the line, never a value.
 */
[[nodiscard]] bool env_file_read(const char *path, GPtrArray *env, GError **error);
