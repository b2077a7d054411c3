#include "guest-agent/guest.h"

#include "base/mounts.h"
#include "guest-agent/inodes.h"
#include "wire/streams.h"

#include <malloc.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <time.h>

#include <linux/vm_sockets.h>

static constexpr int ANSWER_DEADLINE_MS = 60000;
/* The agent and its runner. */
static constexpr guint OWN_PROCESSES = 2;

static void enter_stage(const char *name)
{
    fprintf(stderr, GUEST_STAGE_PREFIX "%s\n", name);
}

static bool mount_at(const char *source, const char *path, const char *type, unsigned long flags,
                     GError **error)
{
    if (g_mkdir_with_parents(path, 0755) < 0)
        return fail_errno(error, "cannot make %s", path);
    if (mount(source, path, type, flags | MS_NOSUID, nullptr) < 0)
        return fail_errno(error, "cannot mount %s", path);
    return true;
}

/*
 * An emulated kernel measures its only timer once, over 100 ms. If the host holds it up just then, it goes on
 * with a wrong rate, or with no timer, and every sleep is late or endless. A timer that is early only costs
 * interrupts.
 */
static bool check_timer(GError **error)
{
    const char *given = g_getenv("berth_timer_rate");
    if (!given)
        return true;
    guint64 right = g_ascii_strtoull(given, nullptr, 10);
    guint64 rate = read_counter("/proc/timer_list", " mult:");
    if (rate <= right / 4 || rate >= right + right / 2)
        return fail(error, BERTH_ERROR_BROKEN, GUEST_BAD_TIMER);
    return true;
}

/* Kept open, because no path leads there once the sandbox's root is entered. */
static int modules_folder = -1;

/* A module's file is removed once it is loaded, which gives its memory back. One that is missing was loaded
 * before. */
static bool load_module(const char *name, GError **error)
{
    auto_fd module = openat(modules_folder, name, O_RDONLY | O_CLOEXEC);
    if (module < 0 && errno == ENOENT)
        return true;
    if (module < 0 || syscall(SYS_finit_module, module, "", 0) < 0)
        return fail_errno(error, "cannot load %s", name);
    if (unlinkat(modules_folder, name, 0) < 0)
        return fail_errno(error, "cannot remove %s", name);
    return true;
}

/* The image lists, for each group, its modules after those that they need. */
bool guest_load_modules(const char *group, GError **error)
{
    if (modules_folder < 0)
        return true;
    g_autofree char *list_name = g_strconcat(group, ".list", nullptr);
    auto_fd list_fd = openat(modules_folder, list_name, O_RDONLY | O_CLOEXEC);
    char list[1024] = "";
    if (list_fd < 0 || read(list_fd, list, sizeof list - 1) < 0)
        return fail_errno(error, "cannot read the image's %s", list_name);
    g_auto(GStrv) names = g_strsplit(g_strchomp(list), "\n", -1);
    for (char **name = names; *name; name++)
        if (!load_module(*name, error))
            return false;
    return true;
}

static bool make_devices(GError **error)
{
    static const char *const names[] = DEVICE_NAMES;
    if (!make_device_folder(AT_FDCWD, VIEW_PATH "/" VIEW_DEVICES))
        return fail_errno(error, "cannot make /dev");
    for (gsize i = 0; i < G_N_ELEMENTS(names); i++) {
        g_autofree char *source = path_join("/dev", names[i]);
        g_autofree char *copy = path_join(VIEW_PATH "/" VIEW_DEVICES, names[i]);
        struct stat status;
        if (stat(source, &status) < 0 || mknod(copy, S_IFCHR | 0666, status.st_rdev) < 0)
            return fail_errno(error, "cannot make %s", source);
    }
    return true;
}

static int connect_vsock(const char *port)
{
    struct sockaddr_vm host = {.svm_family = AF_VSOCK,
                               .svm_cid = VMADDR_CID_HOST,
                               .svm_port = (guint32)g_ascii_strtoull(port, nullptr, 10)};
    auto_fd fd = socket(AF_VSOCK, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0 || connect(fd, (struct sockaddr *)&host, sizeof host) < 0)
        return -1;
    return g_steal_fd(&fd);
}

/* The port appears a moment after its driver has loaded. The host's deadline bounds the wait. */
static int open_serial_port(void)
{
    for (;; g_usleep(1000)) {
        g_autoptr(GDir) ports = g_dir_open("/sys/class/virtio-ports", 0, nullptr);
        const char *name = ports ? g_dir_read_name(ports) : nullptr;
        if (!name)
            continue;
        g_autofree char *path = path_join("/dev", name);
        int fd = open(path, O_RDWR | O_CLOEXEC);
        if (fd >= 0)
            return fd;
    }
}

static bool exchange_secret(int host, const char *secret, gsize size, GError **error)
{
    if (size != (gsize)2 * SECRET_HALF_SIZE)
        return fail(error, BERTH_ERROR_PROTOCOL, "the secret has the wrong size");
    if (!write_all(host, secret, SECRET_HALF_SIZE))
        return fail_errno(error, "cannot write to the host");
    if (!secret_expect(host, (const guint8 *)secret + SECRET_HALF_SIZE, ANSWER_DEADLINE_MS))
        return fail(error, BERTH_ERROR_PROTOCOL, "the host did not prove the secret");
    return true;
}

static int connect_to_host(GError **error)
{
    /* The kernel hands init its unknown parameters as the environment. */
    const char *port = g_getenv("berth_vsock_port");
    if (!guest_load_modules(port ? "vsock" : "serial", error))
        return -1;
    g_autofree char *secret = nullptr;
    gsize size;
    if (!g_file_get_contents(VIEW_PATH "/" VIEW_EXPORT "/" EXPORT_SECRET, &secret, &size, error))
        return -1;
    auto_fd fd = port ? connect_vsock(port) : open_serial_port();
    if (fd < 0) {
        set_errno_error(error, "cannot connect to the host");
        return -1;
    }
    if (!exchange_secret(fd, secret, size, error))
        return -1;
    return g_steal_fd(&fd);
}

static bool set_up_process(GError **error)
{
    umask(0);
    if (setrlimit(RLIMIT_NOFILE, &(struct rlimit){MAX_OPEN_FILES, MAX_OPEN_FILES}) < 0)
        return fail_errno(error, "cannot raise the limit on open files");
    /* Frames of bulk data come and go all the time, and fresh pages are slow to get in a guest. */
    mallopt(M_MMAP_THRESHOLD, (int)STREAM_WINDOW * 2);
    mallopt(M_TRIM_THRESHOLD, (int)STREAM_WINDOW * 4);
    return true;
}

static bool load_drivers(GError **error)
{
    if (!mount_at("proc", "/proc", "proc", 0, error))
        return false;
    if (!check_timer(error))
        return false;
    if (!mount_at("sysfs", "/sys", "sysfs", 0, error))
        return false;
    if (!mount_at("devtmpfs", "/dev", "devtmpfs", 0, error))
        return false;
    modules_folder = open("/modules", O_PATH | O_CLOEXEC);
    if (modules_folder < 0)
        return fail_errno(error, "cannot open the image's modules");
    return guest_load_modules("base", error);
}

static bool mount_view(GError **error)
{
    if (!mount_at(VIEW_SYSTEM, VIEW_PATH "/" VIEW_SYSTEM, "virtiofs", MS_NODEV, error))
        return false;
    if (!mount_at(VIEW_EXPORT, VIEW_PATH "/" VIEW_EXPORT, "virtiofs", MS_NODEV, error))
        return false;
    if (symlink(SYSFS_PROCESSORS, VIEW_PATH "/" VIEW_PROCESSORS) < 0)
        return fail_errno(error, "cannot make the view");
    return make_devices(error);
}

int guest_boot(GError **error)
{
    if (!set_up_process(error))
        return -1;
    enter_stage("loading drivers");
    if (!load_drivers(error))
        return -1;
    enter_stage("mounting the view");
    if (!mount_view(error))
        return -1;
    enter_stage("connecting to the host");
    return connect_to_host(error);
}

static bool limit_processes(guint most, GError **error)
{
    g_autofree char *limit = g_strdup_printf("%" G_GUINT64_FORMAT, (guint64)most + OWN_PROCESSES);
    if (!mount_at("cgroup2", "/cgroup", "cgroup2", 0, error))
        return false;
    if (!write_control_file("/cgroup/cgroup.subtree_control", "+pids", error))
        return false;
    if (mkdir("/cgroup/workspace", 0755) < 0)
        return fail_errno(error, "cannot make a cgroup");
    if (!write_control_file("/cgroup/workspace/pids.max", limit, error))
        return false;
    return write_control_file("/cgroup/workspace/cgroup.procs", "0", error);
}

bool guest_configure(const Setup *setup, GError **error)
{
    if (setup->max_cached_inodes && !inodes_limit(setup->max_cached_inodes, error))
        return false;
    if (sethostname(SANDBOX_HOSTNAME, strlen(SANDBOX_HOSTNAME)) < 0)
        return fail_errno(error, "cannot set the host name");
    if (setup->max_processes)
        return limit_processes(setup->max_processes, error);
    return true;
}

void guest_set_clock(gint64 host_time)
{
    /* The host's time is as old as its message, so a guest that is a little ahead of it may be right. */
    gint64 lead = g_get_real_time() - host_time;
    if (lead >= 0 && lead <= G_USEC_PER_SEC)
        return;
    struct timespec now = {host_time / G_USEC_PER_SEC, host_time % G_USEC_PER_SEC * 1000};
    if (clock_settime(CLOCK_REALTIME, &now) < 0)
        fprintf(stderr, "berth-agent: cannot set the clock: %s\n", strerrordesc_np(errno));
}
