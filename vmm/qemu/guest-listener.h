/*
 * The socket to which a guest's agent connects: on vsock, or a Unix socket that QEMU joins to a virtio-serial
 * port. Both ends then prove that they know a secret that is made for this boot, so that no other guest or
 * process can pose as either. The guest reads it from the export. One connection is admitted.
 */
#pragma once

#include "base/base.h"

typedef struct GuestListener GuestListener;

/* Takes the descriptor, or the error. */
typedef void (*GuestListenerFunc)(int fd, GError *error, gpointer data);

/* Listens on vsock or in the VM's folder, and writes the secret. `export_folder` must outlive the listener.
 */
GuestListener *guest_listener_new(int vm_folder, int export_folder, bool vsock, GError **error);
void guest_listener_free(GuestListener *listener);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(GuestListener, guest_listener_free)
/* 0 without vsock. */
guint guest_listener_vsock_port(const GuestListener *listener);
/* Starts to accept, and on vsock only from the guest with that address. */
void guest_listener_accept(GuestListener *listener, guint vsock_address, GuestListenerFunc done,
                           gpointer data);
