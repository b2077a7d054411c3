/* The processes that the app has spawned, by the ids that it chose. For the main loop, except where noted. */
#pragma once

#include "desktop/server.h"

/* Their events go to `connections`. */
Processes *processes_new(Connections *connections);
/* Also finds the last 4,096 that have ended. The table keeps the reference. */
Process *processes_find(Processes *processes, const char *id);
/* Adds one that has not started yet, and returns a reference. Fails if a running process has the id. */
[[nodiscard]] Process *processes_add(Processes *processes, const char *id, Session *session, GError **error);
/* While paused, no output is read, so a process that writes more has to wait. */
void processes_pause_output(Processes *processes, bool paused);

/* For any thread. */
Process *process_ref(Process *process);
void process_unref(gpointer process);
const char *process_id(const Process *process);
Session *process_session(const Process *process);
/* The mounts that it was given, by target. The caller must hold the session's `busy`. */
GHashTable *process_mounts(Process *process);
/* For the thread of its spawn. Takes `handle`, and counts the process among the session's live ones. */
void process_set_handle(Process *process, BerthProcess *handle);

/* Begins its events, which must follow the reply to its spawn. One without a handle is forgotten. */
void process_attach(Process *process);
/* Input and a signal that come before process_attach() are kept until then. */
[[nodiscard]] bool process_write(Process *process, GBytes *data, GError **error);
void process_signal(Process *process, int number);
[[nodiscard]] bool process_has_exited(const Process *process, int *status);

/* How many bytes at the end of `data` begin a UTF-8 character that is not whole yet. */
gsize utf8_incomplete_tail(const char *data, gsize size);
