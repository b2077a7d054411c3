/*
 * The triggers that a person has released with `berth apply`. Any workspace that shares the folder may be
 * running, and would hold such a file again, so the record is one for all of them. It names the exact
 * content: a command gains nothing by writing to the file as it arrives.
 */
#pragma once

#include "util/content.h"

/* Call before the file is written. */
[[nodiscard]] bool released_add(const char *path, const Version *version, GError **error);
/* Drops old records. */
void released_tidy(void);
/*
 * Whether the file at `path` is as it was released. A caller that acts on its bytes passes them as `content`,
 * since a command can change the file between two reads. Others pass NULL.
 */
[[nodiscard]] bool released_has(const char *path, GBytes *content);
