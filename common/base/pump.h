/*
 * Copies one descriptor into another from the thread's main context. It holds at most one buffer, so a slow
 * reader slows the writer down, and it uses splice() where that is faster.
 */
#pragma once

#include "base/base.h"

typedef struct Pump Pump;
/* `failure` is the errno of a failed write, else 0. The sink is still open during the call. */
typedef void (*PumpDone)(Pump *pump, int sink, int failure, gpointer data);

/* Takes both descriptors, and frees itself at the source's end or when the sink's reader has gone. */
Pump *pump_new(int source, int sink, PumpDone done, gpointer data);
/*
 * Delivers what the source holds now and closes the sink. Whatever comes later is read and dropped, so that a
 * background process which shares the source is not killed by SIGPIPE. `done` is not called after this.
 */
void pump_finish(Pump *pump);
/* Stops at once, without calling `done`. */
void pump_free(Pump *pump);
