/*
 * Decides whether a virtiofsd has stalled. While one leaves a question unanswered, the guest's watchdog
 * reports that every two seconds (guest-agent/watchdog.h). That alone proves nothing, because a virtiofsd
 * serves one request at a time, and an fsync can take minutes. It has stalled only if, over several reports
 * in a row, none of its threads has woken and none is at work: it was stopped, or a notification between it
 * and the guest was lost.
 *
 * Reports are counted, and not seconds. A guest that gets no processor, or whose host sleeps, makes none.
 */
#pragma once

#include "qemu/activity.h"

/* How many reports must follow the first without a change. */
constexpr guint STALL_REPORTS = 7;

/* Starts zeroed. */
typedef struct {
    gint64 last_report_us;
    guint64 context_switches;
    guint unchanged;
} StallDetector;

/*
 * Whether a report at this monotonic time counts. Those that come in a burst, as after the keeper was held
 * up, count as one, since what virtiofsd does now says nothing about them.
 */
[[nodiscard]] bool stall_accept_report(StallDetector *detector, gint64 now_us);
/* Takes what virtiofsd was doing at a report that counts. Returns the cause of a stall, or NULL. */
const char *stall_judge(StallDetector *detector, Activity activity);
