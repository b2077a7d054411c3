/*
 * Tells from /proc whether a program is at work or only waits for work. A thread that sleeps in poll() or
 * futex() waits for work. One that sleeps in fsync() or open(), or waits for a processor, is at work, however
 * long it takes.
 */
#pragma once

#include "base/base.h"

/* Of several threads, the one with the highest value counts. */
typedef enum : guint8 {
    ACTIVITY_IDLE,
    ACTIVITY_UNKNOWN,
    ACTIVITY_STOPPED, /* by a signal or a debugger */
    ACTIVITY_WORKING,
} ActivityKind;

typedef struct {
    ActivityKind kind;
    guint64 context_switches; /* it stays the same for as long as no thread wakes */
} Activity;

/* Of the descendant of this process that has exactly this command line, together with its own descendants. */
Activity activity_sample(GPtrArray *argv);
