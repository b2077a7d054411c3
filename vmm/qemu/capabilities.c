#include "qemu/capabilities.h"

#include "qemu/machine.h"
#include "util/places.h"

static bool copy_if_changed(const char *from_folder, const char *to_folder, const char *name, GError **error)
{
    g_autofree char *source = path_join(from_folder, name);
    g_autofree char *copy = path_join(to_folder, name);
    g_autofree char *text = nullptr;
    g_autofree char *old = nullptr;
    if (!g_file_get_contents(source, &text, nullptr, error))
        return false;
    if (g_file_get_contents(copy, &old, nullptr, nullptr) && g_str_equal(text, old))
        return true;
    if (g_mkdir_with_parents(to_folder, 0700) < 0)
        return fail_errno(error, "cannot make %s", to_folder);
    return g_file_set_contents(copy, text, -1, error);
}

/* A failure costs only time: libvirt probes QEMU again. */
static void copy_folder(const char *from, const char *to)
{
    g_autoptr(GDir) entries = g_dir_open(from, 0, nullptr);
    for (const char *name; entries && (name = g_dir_read_name(entries));) {
        g_autoptr(GError) error = nullptr;
        if (g_str_has_suffix(name, ".xml") && !copy_if_changed(from, to, name, &error))
            g_debug("cannot copy QEMU's capabilities: %s", error->message);
    }
}

/* One for each accelerator, because libvirt probes again whenever /dev/kvm comes or goes. */
static char *folder_in_cache(Accel accel)
{
    return g_build_filename(cache_folder(), "qemu", accel_names[accel], nullptr);
}

static char *folder_in_vm(int vm_folder)
{
    return path_through_fd(vm_folder, VM_LIBVIRT_ROOT "/cache/qemu/capabilities");
}

void capabilities_restore(int vm_folder, Accel accel)
{
    g_autofree char *cached = folder_in_cache(accel);
    g_autofree char *used = folder_in_vm(vm_folder);
    copy_folder(cached, used);
}

void capabilities_save(int vm_folder, Accel accel)
{
    g_autofree char *cached = folder_in_cache(accel);
    g_autofree char *used = folder_in_vm(vm_folder);
    copy_folder(used, cached);
}
