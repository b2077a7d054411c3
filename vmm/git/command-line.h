/*
 * Recognises git commands that write to their repository, and the status with which each fails where that is
 * read-only. It reads shell lines and scripts without running them, so it misses what they compute.
 */
#pragma once

#include "base/base.h"

/* The text of the script at an absolute path, or NULL. */
typedef char *(*GitScriptReader)(const char *path, gconstpointer data);

/*
 * The folders in which `argv`, started in `directory`, runs a git command that a read-only repository would
 * make fail with `status`. Commands after an init or a clone are left out: their repository may be the new
 * one.
 */
GPtrArray *git_folders_of_failed_writes(const char *const *argv, const char *directory, int status,
                                        GitScriptReader read_script, gconstpointer data);
