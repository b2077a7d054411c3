/* `./dev fuzz` links each target with libFuzzer. Any other build links it with replay.c, and runs its seeds.
 */
#pragma once

#include "base/base.h"

#include <stdint.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
