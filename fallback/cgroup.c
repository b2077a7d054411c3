#include "fallback/cgroup.h"

#include <signal.h>

#define CGROUP_ROOT "/sys/fs/cgroup"
#define NAME_PREFIX "berth-"
static constexpr guint64 CPU_PERIOD_US = 100000;
/* bubblewrap, the agent and its runner. */
static constexpr guint64 OWN_PROCESSES = 3;

static bool delegates_controllers(const char *cgroup, const Limits *limits)
{
    g_autofree char *file = path_join(cgroup, "cgroup.subtree_control");
    g_autofree char *members = path_join(cgroup, "cgroup.procs");
    g_autofree char *text = nullptr;
    /* Moving a process takes write access to the members of the cgroup above both ends of the move. */
    if (access(cgroup, W_OK) < 0 || access(members, W_OK) < 0)
        return false;
    if (!g_file_get_contents(file, &text, nullptr, nullptr))
        return false;
    g_auto(GStrv) list = g_strsplit(g_strchomp(text), " ", -1);
    const char *const *names = (const char *const *)list;
    return (!limits->memory || g_strv_contains(names, "memory")) &&
           (!limits->cpus || g_strv_contains(names, "cpu")) &&
           (!limits->pids || g_strv_contains(names, "pids"));
}

/* NULL on a host without cgroup v2. */
static char *own_cgroup(void)
{
    g_autofree char *own = nullptr;
    if (access(CGROUP_ROOT "/cgroup.controllers", F_OK) < 0)
        return nullptr;
    if (!g_file_get_contents("/proc/self/cgroup", &own, nullptr, nullptr))
        return nullptr;
    g_auto(GStrv) lines = g_strsplit(own, "\n", -1);
    for (char **line = lines; *line; line++)
        if (g_str_has_prefix(*line, "0::"))
            return g_strconcat(CGROUP_ROOT, *line + strlen("0::"), nullptr);
    return nullptr;
}

char *cgroup_find_parent(const Limits *limits, GError **error)
{
    g_autofree char *path = own_cgroup();
    if (!path) {
        g_set_error(error, BERTH_ERROR, BERTH_ERROR_UNAVAILABLE, CGROUP_ROOT " is not cgroup v2");
        return nullptr;
    }
    for (; strlen(path) >= strlen(CGROUP_ROOT); *strrchr(path, '/') = '\0')
        if (delegates_controllers(path, limits))
            return g_steal_pointer(&path);
    g_set_error(error, BERTH_ERROR, BERTH_ERROR_UNAVAILABLE,
                "no cgroup above this process is delegated to you with the controllers%s%s%s",
                limits->memory ? " memory" : "", limits->cpus ? " cpu" : "", limits->pids ? " pids" : "");
    return nullptr;
}

void cgroup_remove(const char *path)
{
    if (rmdir(path) < 0)
        g_debug("cannot remove %s: %s", path, strerrordesc_np(errno));
}

static bool is_of_dead_keeper(const char *name)
{
    if (!g_str_has_prefix(name, NAME_PREFIX))
        return false;
    pid_t keeper = (pid_t)g_ascii_strtoll(name + strlen(NAME_PREFIX), nullptr, 10);
    if (keeper <= 0)
        return false;
    if (keeper == getpid())
        return true;
    return kill(keeper, 0) < 0 && errno == ESRCH;
}

/* A keeper that was killed has left its cgroup behind. */
static void remove_stale_cgroups(const char *parent)
{
    g_autoptr(GDir) entries = g_dir_open(parent, 0, nullptr);
    for (const char *name; entries && (name = g_dir_read_name(entries));) {
        g_autofree char *path = path_join(parent, name);
        if (is_of_dead_keeper(name))
            cgroup_remove(path);
    }
}

static bool set_limit(const char *cgroup, const char *name, guint64 value, GError **error)
{
    g_autofree char *path = path_join(cgroup, name);
    g_autofree char *text = g_strdup_printf("%" G_GUINT64_FORMAT, value);
    return write_control_file(path, text, error);
}

static bool limit_memory(const char *cgroup, guint64 memory, GError **error)
{
    if (!set_limit(cgroup, "memory.max", memory, error))
        return false;
    /* A kernel that does not account for swap has no such file. */
    g_autofree char *swap = path_join(cgroup, "memory.swap.max");
    if (access(swap, F_OK) < 0 && errno == ENOENT)
        return true;
    return write_control_file(swap, "0", error);
}

static bool set_limits(const char *cgroup, const Limits *limits, GError **error)
{
    if (limits->memory && !limit_memory(cgroup, limits->memory, error))
        return false;
    if (limits->cpus && !set_limit(cgroup, "cpu.max", limits->cpus * CPU_PERIOD_US, error))
        return false;
    if (limits->pids && !set_limit(cgroup, "pids.max", limits->pids + OWN_PROCESSES, error))
        return false;
    return true;
}

char *cgroup_create(const Limits *limits, GError **error)
{
    g_autofree char *parent = cgroup_find_parent(limits, error);
    if (!parent)
        return nullptr;
    remove_stale_cgroups(parent);
    g_autofree char *path = g_strdup_printf("%s/" NAME_PREFIX "%d", parent, getpid());
    if (mkdir(path, 0755) < 0) {
        set_errno_error(error, "cannot make %s", path);
        return nullptr;
    }
    if (!set_limits(path, limits, error)) {
        cgroup_remove(path);
        return nullptr;
    }
    return g_steal_pointer(&path);
}
