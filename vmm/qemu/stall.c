#include "qemu/stall.h"

bool stall_accept_report(StallDetector *detector, gint64 now_us)
{
    if (now_us - detector->last_report_us < G_USEC_PER_SEC)
        return false;
    detector->last_report_us = now_us;
    return true;
}

const char *stall_judge(StallDetector *detector, Activity activity)
{
    /* In doubt the VM goes on, because ending it loses its commands' work. */
    bool is_at_rest = activity.kind == ACTIVITY_IDLE || activity.kind == ACTIVITY_STOPPED;
    bool has_woken = activity.context_switches != detector->context_switches;
    detector->context_switches = activity.context_switches;
    detector->unchanged = is_at_rest && !has_woken ? detector->unchanged + 1 : 0;
    if (detector->unchanged < STALL_REPORTS)
        return nullptr;
    if (activity.kind == ACTIVITY_STOPPED)
        return "virtiofsd was stopped by a signal";
    return "the guest waits for virtiofsd, which has nothing to do";
}
