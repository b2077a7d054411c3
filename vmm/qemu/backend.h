/*
 * The VM backend runs the agent as the init of a QEMU microVM, with the view served by virtiofsd. backend.c
 * decides whether a VM can be had, from the checks in checks.c and devices.c; boot.c starts it.
 */
#pragma once

#include "backend/backend.h"

extern const BackendType vm_backend;
