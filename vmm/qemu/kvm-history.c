#include "qemu/kvm-history.h"

#include "gate/host.h"
#include "gate/notes.h"
#include "images/guest-image.h"
#include "qemu/checks.h"
#include "util/places.h"

static const char booted_note[] = "kvm-booted";
static const char failure_note[] = "kvm-failure";

bool kvm_has_booted(void)
{
    return !note_is_absent(booted_note);
}

bool kvm_remember_boot(GError **error)
{
    if (!note_remove(failure_note, error))
        return false;
    if (kvm_has_booted())
        return true;
    return note_write(booted_note, "", error);
}

/* One line that changes when the host restarts or anything that a boot uses is replaced. */
static char *fingerprint(Gate *gate)
{
    g_autofree char *boot = host_boot_id();
    g_autofree char *launcher = helper_path("berth-vmm");
    g_autofree char *kernel = guest_image_path(GUEST_KERNEL);
    const char *qemu = gate_check(gate, &qemu_check)->path;
    const char *virtiofsd = gate_check(gate, &virtiofsd_check)->path;
    const char *files[] = {qemu, virtiofsd, launcher, kernel};
    GString *text = g_string_new(boot);
    for (gsize i = 0; i < G_N_ELEMENTS(files); i++) {
        struct stat status;
        if (files[i] && stat(files[i], &status) == 0)
            g_string_append_printf(text, " %ld.%ld", status.st_ctim.tv_sec, status.st_ctim.tv_nsec);
    }
    g_string_append_c(text, '\n');
    return g_string_free(text, false);
}

bool kvm_remember_failure(Gate *gate, const char *cause, GError **error)
{
    g_autofree char *stamp = fingerprint(gate);
    g_autofree char *note = g_strconcat(stamp, cause, nullptr);
    return note_write(failure_note, note, error);
}

char *kvm_recall_failure(Gate *gate)
{
    g_autofree char *note = note_read(failure_note);
    if (!note)
        return nullptr;
    g_autofree char *stamp = fingerprint(gate);
    return g_str_has_prefix(note, stamp) ? g_strdup(note + strlen(stamp)) : nullptr;
}
