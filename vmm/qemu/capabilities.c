#include "qemu/capabilities.h"

#include "qemu/machine.h"
#include "util/places.h"

static void copy_changed_files(const char *from, const char *to)
{
    g_autoptr(GDir) entries = g_dir_open(from, 0, nullptr);
    for (const char *name; entries && (name = g_dir_read_name(entries));) {
        g_autofree char *source = path_join(from, name);
        g_autofree char *copy = path_join(to, name);
        g_autofree char *text = nullptr;
        g_autofree char *old = nullptr;
        g_file_get_contents(copy, &old, nullptr, nullptr);
        if (g_str_has_suffix(name, ".xml") && g_file_get_contents(source, &text, nullptr, nullptr) &&
            g_strcmp0(text, old) != 0 && g_mkdir_with_parents(to, 0700) == 0)
            g_file_set_contents(copy, text, -1, nullptr);
    }
}

static void copy(int vm_folder, Accel accel, bool into_vm)
{
    /* Apart for each accelerator, because libvirt probes again whenever /dev/kvm comes or goes. */
    g_autofree char *kept = g_build_filename(cache_folder(), "qemu", accel_names[accel], nullptr);
    g_autofree char *lent = path_through_fd(vm_folder, VM_LIBVIRT_ROOT "/cache/qemu/capabilities");
    copy_changed_files(into_vm ? kept : lent, into_vm ? lent : kept);
}

void capabilities_lend(int vm_folder, Accel accel)
{
    copy(vm_folder, accel, true);
}

void capabilities_keep(int vm_folder, Accel accel)
{
    copy(vm_folder, accel, false);
}
