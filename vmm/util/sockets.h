/* Unix sockets that are named by a folder's descriptor, so that the folder's path may be of any length. */
#pragma once

#include "base/base.h"

/* Both return -1 with errno set. */
int listen_in_folder(int dir, const char *name);
/* Never waits: when the listener's queue is full it fails with EAGAIN. The socket that it returns is
 * blocking. */
int connect_in_folder(int dir, const char *name);
