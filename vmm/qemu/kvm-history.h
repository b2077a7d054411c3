/*
 * Remembers between launches whether KVM works. A /dev/kvm that opens may still not run a guest, and only a
 * boot shows that, which takes the whole boot timeout. Once a guest has come up, a later failure is an error
 * and never a reason to fall back to less isolation.
 */
#pragma once

#include "gate/gate.h"

/* True also when that cannot be told. */
[[nodiscard]] bool kvm_has_booted(void);
/* Also forgets a failure. */
[[nodiscard]] bool kvm_remember_boot(GError **error);
/* It holds until the host restarts or a program that a boot uses is replaced. */
[[nodiscard]] bool kvm_remember_failure(Gate *gate, const char *cause, GError **error);
/* The cause of a failure that still holds, or NULL. */
char *kvm_recall_failure(Gate *gate);
