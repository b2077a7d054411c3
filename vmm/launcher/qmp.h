/*
 * A minimal client of QMP, the protocol of QEMU's monitor. QEMU writes one JSON object a line: a greeting,
 * events at any time, and for each command an answer that carries the command's id and either "return" or
 * "error".
 */
#pragma once

#include "base/base.h"

/*
 * Sends commands that take no arguments, all at once, and waits for their answers. The list ends with NULL.
 * The error is BERTH_ERROR_BROKEN if QEMU has gone, BERTH_ERROR_FAILED if it refused one, and
 * BERTH_ERROR_PROTOCOL if it does not speak QMP. The monitor is of no further use, since this may have read
 * ahead.
 */
[[nodiscard]] bool qmp_execute(int monitor, const char *const *commands, GError **error);
