/* The server's socket in the file system. */
#pragma once

#include "base/base.h"

typedef struct SocketFile SocketFile;

/* Replaces a stale socket, but no live one and no other file. `fd` gets the listening socket. */
[[nodiscard]] SocketFile *socket_file_claim(const char *path, int *fd, GError **error);
/* Removes the name, unless another file has taken it. Call it before the socket is closed. */
void socket_file_free(SocketFile *file);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(SocketFile, socket_file_free)
