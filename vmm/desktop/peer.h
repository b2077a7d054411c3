/* Decides who may use the server's socket. */
#pragma once

#include "base/base.h"

#include <sys/socket.h>

/* Fails, with the reason, unless the peer is shown to be this user's and not sandboxed. `proc` is "/proc". */
[[nodiscard]] bool peer_check(const char *proc, const struct ucred *peer, GError **error);
