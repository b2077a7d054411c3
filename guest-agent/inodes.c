#include "guest-agent/inodes.h"

/* More than a guest looks up in a millisecond. */
static constexpr guint INODES_PER_MS = 100;

static struct {
    guint most; /* 0 when there is no limit */
    int dentry_state, drop_caches;
    guint timer;
    bool (*is_idle)(gpointer);
    gpointer data;
} budget;

bool inodes_limit(guint descriptors, GError **error)
{
    budget.dentry_state = open("/proc/sys/fs/dentry-state", O_RDONLY | O_CLOEXEC);
    if (budget.dentry_state < 0)
        return fail_errno(error, "cannot open /proc/sys/fs/dentry-state");
    budget.drop_caches = open("/proc/sys/vm/drop_caches", O_WRONLY | O_CLOEXEC);
    if (budget.drop_caches < 0)
        return fail_errno(error, "cannot open /proc/sys/vm/drop_caches");
    budget.most = descriptors / 2;
    return true;
}

/* True also when that cannot be told, since dropping the cache costs only time. */
static bool is_over_budget(void)
{
    char text[64] = "";
    if (pread(budget.dentry_state, text, sizeof text - 1, 0) < 0)
        return true;
    /* The second number is that of the unused entries. */
    const char *unused = strchr(text, '\t');
    return !unused || g_ascii_strtoull(unused, nullptr, 10) > budget.most;
}

static gboolean trim(gpointer unused)
{
    /* Asked first, so that the last count comes after the last command has ended. */
    bool idle = budget.is_idle(budget.data);
    if (is_over_budget() && pwrite(budget.drop_caches, "2", 1, 0) < 0)
        fprintf(stderr, "berth-agent: cannot drop cached files: %s\n", strerrordesc_np(errno));
    if (!idle)
        return G_SOURCE_CONTINUE;
    budget.timer = 0;
    return G_SOURCE_REMOVE;
}

void inodes_watch(bool (*is_idle)(gpointer), gpointer data)
{
    budget.is_idle = is_idle;
    budget.data = data;
    if (budget.most && !budget.timer)
        budget.timer = g_timeout_add(budget.most / INODES_PER_MS, trim, nullptr);
}
