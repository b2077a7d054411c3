/* A guest keeps what it has seen of the system folders, and virtiofsd a descriptor for each. */
#include "guest-agent/agent.h"

/* More than a guest looks up in a millisecond. */
#define INODES_PER_MS 100

static struct {
    guint most; /* 0 when there is no limit */
    int count, drop;
    guint timer;
    bool (*is_idle)(gpointer);
    gpointer data;
} budget;

void inodes_limit(guint descriptors)
{
    budget.most = descriptors / 2;
    budget.count = open("/proc/sys/fs/dentry-state", O_RDONLY | O_CLOEXEC);
    budget.drop = open("/proc/sys/vm/drop_caches", O_WRONLY | O_CLOEXEC);
}

static gboolean trim(gpointer unused)
{
    char text[64] = "";
    bool idle = budget.is_idle(budget.data);
    /* The second number is that of the unused entries. */
    const char *spare = pread(budget.count, text, sizeof text - 1, 0) > 0 ? strchr(text, '\t') : nullptr;
    if (spare && g_ascii_strtoull(spare, nullptr, 10) > budget.most)
        g_warn_if_fail(pwrite(budget.drop, "2", 1, 0) == 1);
    if (idle)
        budget.timer = 0;
    return !idle;
}

void inodes_watch(bool (*is_idle)(gpointer), gpointer data)
{
    budget.is_idle = is_idle;
    budget.data = data;
    if (budget.most && !budget.timer)
        budget.timer = g_timeout_add(budget.most / INODES_PER_MS, trim, nullptr);
}
