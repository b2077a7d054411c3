/*
 * Boots a VM. Three programs run in the view, each under bubblewrap: a virtiofsd for the system folders, one
 * for the shares, and berth-vmm, which starts QEMU. Before them berth-image builds the guest, if that is
 * needed. The boot is followed through their output and the guest's console, so that a failure can name its
 * stage and show their last lines. These are the functions of a BackendType.
 */
#pragma once

#include "backend/backend.h"

[[nodiscard]] bool boot_start(Backend *backend, GError **error);
GError *boot_explain(Backend *backend);
void boot_clean_up(Backend *backend);
/* Whether the boot failed in the way of a KVM that opens and does not work. */
[[nodiscard]] bool boot_blames_kvm(const Backend *backend);
