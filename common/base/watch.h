/*
 * Calls a function when a descriptor is ready, in the thread's main context. Unlike with g_unix_fd_add(), the
 * events of interest can change without making a new source, which flow control does for every buffer.
 */
#pragma once

#include "base/base.h"

typedef struct Watch Watch;
typedef void (*WatchFunc)(gpointer data);

/* The descriptor stays the caller's. A watch may be freed from its own callback. */
Watch *watch_new(int fd, GIOCondition events, WatchFunc ready, gpointer data);
/* With no events the descriptor is not polled at all, so a hang-up cannot make the loop spin. */
void watch_set(Watch *watch, GIOCondition events);
void watch_clear(Watch **watch);

/* A watch for signals, which are blocked and read from the returned descriptor. The list ends with 0. Returns
 * -1 with errno set. */
int signals_open(const int *numbers);
/* The next pending signal, or 0. */
int signals_next(int fd);
