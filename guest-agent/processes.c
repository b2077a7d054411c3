#include "guest-agent/processes.h"

#include "base/mounts.h"

bool processes_foreach(ProcessFunc func, gpointer data)
{
    auto_fd proc = open("/proc", O_PATH | O_CLOEXEC);
    g_autoptr(GPtrArray) names = proc < 0 ? nullptr : folder_names(proc);
    if (!names)
        return false;
    FOR_EACH (const char, name, names) {
        int pid = (int)g_ascii_strtoll(name, nullptr, 10);
        if (pid <= 1)
            continue;
        auto_fd dir = openat(proc, name, O_DIRECTORY | O_CLOEXEC);
        if (dir >= 0)
            func(pid, dir, data);
        else if (errno != ENOENT && errno != ESRCH)
            return false;
    }
    return true;
}
