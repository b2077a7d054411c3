#include "gate/cgroup.h"

#include <signal.h>

#define CGROUP_ROOT "/sys/fs/cgroup"
#define NAME_PREFIX "berth-"
#define CPU_PERIOD_US 100000
/* bubblewrap, the agent and its runner. */
#define OWN_PROCESSES 3

static bool hands_down(const char *cgroup, const Limits *limits)
{
    g_autofree char *file = path_join(cgroup, "cgroup.subtree_control");
    g_autofree char *members = path_join(cgroup, "cgroup.procs");
    g_autofree char *text = nullptr;
    /* Moving a process takes write access to the members of the cgroup above both ends of the move. */
    if (access(cgroup, W_OK) < 0 || access(members, W_OK) < 0 ||
        !g_file_get_contents(file, &text, nullptr, nullptr))
        return false;
    g_auto(GStrv) list = g_strsplit(g_strchomp(text), " ", -1);
    const char *const *names = (const char *const *)list;
    return (!limits->memory || g_strv_contains(names, "memory")) &&
           (!limits->cpus || g_strv_contains(names, "cpu")) &&
           (!limits->pids || g_strv_contains(names, "pids"));
}

char *cgroup_find_parent(const Limits *limits, GError **error)
{
    g_autofree char *own = nullptr;
    const char *line =
        g_file_get_contents("/proc/self/cgroup", &own, nullptr, nullptr) ? strstr(own, "0::") : nullptr;
    if (!line || access(CGROUP_ROOT "/cgroup.controllers", F_OK) < 0) {
        g_set_error(error, BERTH_ERROR, BERTH_ERROR_UNAVAILABLE, CGROUP_ROOT " is not cgroup v2");
        return nullptr;
    }
    line += strlen("0::");
    g_autofree char *path = g_strdup_printf(CGROUP_ROOT "%.*s", (int)strcspn(line, "\n"), line);
    for (; strlen(path) >= strlen(CGROUP_ROOT); *strrchr(path, '/') = '\0')
        if (hands_down(path, limits))
            return g_steal_pointer(&path);
    g_set_error(error, BERTH_ERROR, BERTH_ERROR_UNAVAILABLE,
                "no cgroup above this process is delegated to you with the controllers%s%s%s",
                limits->memory ? " memory" : "", limits->cpus ? " cpu" : "", limits->pids ? " pids" : "");
    return nullptr;
}

/* Those of keepers that were killed. One that still has members cannot be removed. */
static void sweep(const char *parent)
{
    g_autoptr(GDir) entries = g_dir_open(parent, 0, nullptr);
    for (const char *name; entries && (name = g_dir_read_name(entries));) {
        pid_t keeper = g_str_has_prefix(name, NAME_PREFIX)
                           ? (pid_t)g_ascii_strtoll(name + strlen(NAME_PREFIX), nullptr, 10)
                           : 0;
        g_autofree char *path = path_join(parent, name);
        if (keeper > 0 && (keeper == getpid() || (kill(keeper, 0) < 0 && errno == ESRCH)))
            rmdir(path);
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
    g_autofree char *swap = path_join(cgroup, "memory.swap.max");
    return set_limit(cgroup, "memory.max", memory, error) &&
           (access(swap, F_OK) < 0 || write_control_file(swap, "0", error));
}

char *cgroup_create(const Limits *limits, GError **error)
{
    g_autofree char *parent = cgroup_find_parent(limits, error);
    if (!parent)
        return nullptr;
    sweep(parent);
    g_autofree char *path = g_strdup_printf("%s/" NAME_PREFIX "%d", parent, getpid());
    if ((mkdir(path, 0755) == 0 || fail_errno(error, "cannot make %s", path)) &&
        (!limits->memory || limit_memory(path, limits->memory, error)) &&
        (!limits->cpus || set_limit(path, "cpu.max", (guint64)limits->cpus * CPU_PERIOD_US, error)) &&
        (!limits->pids || set_limit(path, "pids.max", limits->pids + OWN_PROCESSES, error)))
        return g_steal_pointer(&path);
    rmdir(path);
    return nullptr;
}
