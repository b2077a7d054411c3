#include "gate/gate.h"

#include "gate/host.h"
#include "images/guest-image.h"
#include "util/places.h"

#define KVM_BOOTED "kvm-booted"
#define KVM_FAILURE "kvm-failure"
#define FALLBACK_TOLD "fallback-told"

/* A home folder can be shared between hosts. */
static char *note_path(const char *name)
{
    return g_strdup_printf("%s/%s.%s", state_folder(), name, g_get_host_name());
}

static char *read_note(const char *name)
{
    g_autofree char *path = note_path(name);
    char *text = nullptr;
    g_file_get_contents(path, &text, nullptr, nullptr);
    return text;
}

static void write_note(const char *name, const char *text)
{
    g_autofree char *path = note_path(name);
    g_mkdir_with_parents(state_folder(), 0700);
    g_file_set_contents(path, text, -1, nullptr);
}

bool kvm_has_booted(void)
{
    g_autofree char *note = read_note(KVM_BOOTED);
    return note != nullptr;
}

void remember_kvm_booted(void)
{
    g_autofree char *failure = note_path(KVM_FAILURE);
    unlink(failure);
    if (!kvm_has_booted())
        write_note(KVM_BOOTED, "");
}

/* One line that changes when the host restarts or anything that a boot uses is replaced. */
static char *fingerprint(Gate *gate)
{
    g_autofree char *boot = host_boot_id();
    g_autofree char *controller = helper_path("berth-vmm");
    g_autofree char *kernel = guest_image_path(GUEST_KERNEL);
    gate_check(gate, CHECK_QEMU);
    gate_check(gate, CHECK_VIRTIOFSD);
    const char *files[] = {gate->qemu, gate->virtiofsd, controller, kernel};
    GString *text = g_string_new(boot);
    for (gsize i = 0; i < G_N_ELEMENTS(files); i++) {
        struct stat status;
        if (files[i] && stat(files[i], &status) == 0)
            g_string_append_printf(text, " %ld.%ld", status.st_ctim.tv_sec, status.st_ctim.tv_nsec);
    }
    return g_string_free(g_string_append_c(text, '\n'), false);
}

void remember_kvm_failure(Gate *gate, const char *cause)
{
    g_autofree char *stamp = fingerprint(gate);
    g_autofree char *note = g_strconcat(stamp, cause, nullptr);
    write_note(KVM_FAILURE, note);
}

char *recall_kvm_failure(Gate *gate)
{
    g_autofree char *note = read_note(KVM_FAILURE);
    g_autofree char *stamp = note ? fingerprint(gate) : nullptr;
    return note && g_str_has_prefix(note, stamp) ? g_strdup(note + strlen(stamp)) : nullptr;
}

bool fallback_was_announced(void)
{
    g_autofree char *boot = host_boot_id();
    g_autofree char *told = read_note(FALLBACK_TOLD);
    return g_strcmp0(told, boot) == 0;
}

void remember_fallback_announced(void)
{
    g_autofree char *boot = host_boot_id();
    write_note(FALLBACK_TOLD, boot);
}
