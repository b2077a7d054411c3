/* The methods of the protocol. */
#pragma once

#include "desktop/server.h"

/* The handler of a connection's requests. `data` is the Server. */
void methods_serve(Connection *connection, JsonNode *message, gpointer data);
/* The function of the server's thread pool. `data` is a Request. */
void methods_work(gpointer data, gpointer unused);

/* These run in the main loop. One that has to wait sets the request's `work`. */

/* vm.c */
[[nodiscard]] bool method_subscribe_events(Request *request, GError **error);
[[nodiscard]] bool method_start_vm(Request *request, GError **error);
[[nodiscard]] bool method_stop_vm(Request *request, GError **error);
[[nodiscard]] bool method_is_running(Request *request, GError **error);
[[nodiscard]] bool method_is_guest_connected(Request *request, GError **error);
[[nodiscard]] bool method_install_sdk(Request *request, GError **error);

/* spawn.c */
[[nodiscard]] bool method_spawn(Request *request, GError **error);
[[nodiscard]] bool method_mount_path(Request *request, GError **error);

/* These run in a thread. */

/* read-file.c */
[[nodiscard]] bool method_read_file(Request *request, GError **error);

/* disk.c */
[[nodiscard]] bool method_get_disk_info(Request *request, GError **error);
[[nodiscard]] bool method_delete_sessions(Request *request, GError **error);
[[nodiscard]] bool method_prune_caches(Request *request, GError **error);
