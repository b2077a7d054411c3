/* Where a guest's agent connects, and both ends prove the per-boot secret. It admits one connection. */
#pragma once

#include "base/watch.h"

typedef struct Doorway Doorway;

/* Takes the descriptor, or the error. */
typedef void (*DoorwayFunc)(int fd, GError *error, gpointer data);

/* Listens on vsock or in the VM's folder, and leaves the secret in the export for the guest to read. */
Doorway *doorway_new(int vm_folder, int export_folder, bool vsock, GError **error);
void doorway_free(Doorway *doorway);
/* 0 without vsock. */
guint doorway_vsock_port(const Doorway *doorway);
/* Starts to accept, and on vsock only from the guest with that address. */
void doorway_open(Doorway *doorway, guint vsock_address, DoorwayFunc done, gpointer data);
