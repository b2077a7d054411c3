#include "keeper/backends.h"

#include "fallback/backend.h"
#include "qemu/backend.h"

/* Strongest first. */
static const BackendRules *const backends[] = {
    &vm_backend.rules,
    &namespace_backend.rules,
    nullptr,
};

Gate *backends_new_gate(bool thorough, GError **error)
{
    return gate_load(backends, thorough, error);
}

const BackendType *backends_for_trial(void)
{
    return backend_type(&(Verdict){.rules = backends[G_N_ELEMENTS(backends) - 2]});
}
