#include "qemu/size.h"

#include "gate/checks.h"
#include "util/values.h"

#include <sched.h>
#include <sys/resource.h>

static constexpr guint64 MIN_MEMORY = 128 * MIB;
static constexpr guint64 DEFAULT_MEMORY = 4096 * MIB;
static constexpr guint MAX_DEFAULT_CPUS = 8;
static constexpr guint MAX_CPUS = 128;

/*
 * Before QEMU 8.1, an emulated processor can keep its translation of code that another has just changed. The
 * kernel changes its own code, and then hangs. A QEMU that does not tell its version counts as old.
 */
static bool can_emulate_several_cpus(const char *qemu)
{
    g_autofree char *text = tool_version(qemu);
    if (!text)
        return false;
    return strverscmp(text + strcspn(text, G_CSET_DIGITS), "8.1") >= 0;
}

/* GLib counts all that are online, whatever taskset or a batch system has given the caller. */
static guint usable_processors(void)
{
    cpu_set_t usable;
    if (sched_getaffinity(0, sizeof usable, &usable) < 0)
        return g_get_num_processors();
    return (guint)CPU_COUNT(&usable);
}

static guint wanted_cpus(const Machine *machine, const Limits *asked, const Settings *settings)
{
    if (asked->cpus)
        return asked->cpus;
    if (settings->vm_cpus)
        return settings->vm_cpus;
    if (machine->accel == ACCEL_TCG && !can_emulate_several_cpus(machine->qemu))
        return 1;
    return MIN(usable_processors(), MAX_DEFAULT_CPUS);
}

static guint64 wanted_memory(const Limits *asked, const Settings *settings)
{
    if (asked->memory)
        return asked->memory;
    if (settings->vm_memory)
        return settings->vm_memory;
    return MIN(DEFAULT_MEMORY, host_memory() / 2);
}

/* A guest's memory is a file that QEMU and virtiofsd map. */
static bool check_ulimit(int resource, char option, guint64 memory, GError **error)
{
    struct rlimit limit;
    if (getrlimit(resource, &limit) < 0)
        return fail_errno(error, "cannot read 'ulimit -%c'", option);
    if (limit.rlim_cur >= memory)
        return true;
    g_autofree char *needed = format_size(memory);
    return fail(error, BERTH_ERROR_INVALID,
                "'ulimit -%c' is less than the VM's %s of memory; raise it, or lower --memory", option,
                needed);
}

bool size_choose(Machine *machine, const Limits *asked, const Limits *caps, const Settings *settings,
                 GError **error)
{
    machine->memory = wanted_memory(asked, settings);
    machine->cpus = wanted_cpus(machine, asked, settings);
    /* The policy has already refused a request above its caps, so these lower only a default. */
    if (caps->memory)
        machine->memory = MIN(machine->memory, caps->memory);
    if (caps->cpus)
        machine->cpus = MIN(machine->cpus, caps->cpus);

    if (machine->memory < MIN_MEMORY || machine->memory > host_memory()) {
        g_autofree char *most = format_size(host_memory());
        return fail(error, BERTH_ERROR_INVALID,
                    "a VM here can have from 128M to %s of memory; change --memory", most);
    }
    if (machine->cpus > MAX_CPUS)
        return fail(error, BERTH_ERROR_INVALID, "a VM can have at most %u CPUs; change --cpus", MAX_CPUS);
    if (!check_ulimit(RLIMIT_FSIZE, 'f', machine->memory, error))
        return false;
    return check_ulimit(RLIMIT_AS, 'v', machine->memory, error);
}
