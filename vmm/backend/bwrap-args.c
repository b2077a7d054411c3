#include "backend/bwrap-args.h"

#include "util/places.h"
#include "view/layout.h"
#include "view/software.h"

/*
 * Each namespace is named, because --unshare-all goes on without some. Every option is in bubblewrap 0.4.
 * There is no --die-with-parent: all ends with the view helper's PID namespace, and QEMU must outlive
 * berth-vmm.
 */
static void add_isolation(GPtrArray *argv, const char *bwrap)
{
    strings_add(argv, bwrap, "--unshare-user", "--unshare-ipc", "--unshare-pid", "--unshare-net",
                "--unshare-uts", "--unshare-cgroup", "--new-session", "--proc", "/proc", nullptr);
}

void bwrap_args_for_agent(GPtrArray *argv, const char *bwrap, const char *agent)
{
    add_isolation(argv, bwrap);
    /*
     * The capabilities count only inside the sandbox's own user namespace, where the view's flags are locked,
     * and only the agent keeps them. The view has set nodev on all but its few devices.
     */
    strings_add(argv, "--as-pid-1", "--hostname", SANDBOX_HOSTNAME, "--cap-add", "ALL", "--dev-bind",
                HELPER_VIEW, VIEW_PATH, "--ro-bind", agent, "/berth-agent", "/berth-agent", nullptr);
}

bool bwrap_tool_sees(const char *path, const GPtrArray *software)
{
    return is_system_path(path) || software_holds(software, path);
}

void bwrap_args_for_tool(GPtrArray *argv, const char *bwrap, const char *tool, const GPtrArray *software)
{
    add_isolation(argv, bwrap);
    for (const char *const *folder = system_folders; *folder; folder++)
        strings_add(argv, "--ro-bind-try", *folder, *folder, nullptr);
    FOR_EACH (const Software, item, software) {
        if (item->link)
            strings_add(argv, "--symlink", item->link, item->path, nullptr);
        else
            strings_add(argv, "--ro-bind-try", item->path, item->path, nullptr);
    }
    strings_add(argv, "--ro-bind-try", "/etc/ld.so.cache", "/etc/ld.so.cache", "--dev", "/dev", "--dir",
                "/tmp", nullptr);
    if (!bwrap_tool_sees(tool, software))
        strings_add(argv, "--ro-bind", tool, tool, nullptr);
}
