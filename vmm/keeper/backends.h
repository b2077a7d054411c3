/* The list of backends. No other part of the keeper names one. */
#pragma once

#include "backend/backend.h"

/* A gate that chooses among them. */
Gate *backends_new_gate(bool thorough, GError **error);
/* The weakest, which needs only what all of them need. The doctor starts it to test that. */
const BackendType *backends_for_trial(void);
