/*
 * A cache of what libvirt has learnt about QEMU, which takes it seconds. Each VM gets a copy, and one is
 * saved only before the guest has run a command, so a QEMU that is broken into cannot mislead a later
 * libvirt.
 */
#pragma once

#include "model/spec.h"

/* From the cache into the VM's folder. */
void capabilities_restore(int vm_folder, Accel accel);
/* From the VM's folder into the cache. */
void capabilities_save(int vm_folder, Accel accel);
