/*
 * Answers the calls that name a hidden or protected file, as its mask would. The kernel never gets to carry
 * such a call out, because the host could replace the file between the verdict and the kernel's own lookup.
 */
#pragma once

#include "view/call.h"
#include "view/masked-files.h"

/* The weakest kind of mask that stands in this call's way. False if none can. */
[[nodiscard]] bool masked_call_concerns(const Call *call, MaskKind *kind);
Answer masked_call_judge(const MaskedFiles *files, const Call *call);
