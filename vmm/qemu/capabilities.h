/*
 * What libvirt has learnt about QEMU, which takes it seconds. Each VM gets a copy, and one is taken back only
 * before the guest has run a command, so a QEMU that is broken into cannot mislead a later libvirt.
 */
#pragma once

#include "model/spec.h"

void capabilities_lend(int vm_folder, Accel accel);
void capabilities_keep(int vm_folder, Accel accel);
