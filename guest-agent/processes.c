#include "guest-agent/agent.h"

void processes_foreach(ProcessFunc func, gpointer data)
{
    g_autoptr(GDir) entries = g_dir_open("/proc", 0, nullptr);
    for (const char *name; entries && (name = g_dir_read_name(entries));) {
        int pid = (int)g_ascii_strtoll(name, nullptr, 10);
        g_autofree char *path = path_join("/proc", name);
        auto_fd dir = pid > 1 ? open(path, O_DIRECTORY | O_CLOEXEC) : -1;
        if (dir >= 0)
            func(pid, dir, data);
    }
}
