/* Domain XML and command lines against golden files. UPDATE_GOLDEN=1 writes them anew. */
#include "backend/bwrap-args.h"
#include "qemu/machine.h"
#include "view/software.h"

static const Machine accelerated = {
    .architecture = &architectures[ARCHITECTURE_X86_64],
    .bwrap = "/usr/bin/bwrap",
    .launcher = "/usr/libexec/berth/berth-vmm",
    .qemu = "/usr/bin/qemu-system-x86_64",
    .virtiofsd = "/usr/libexec/virtiofsd",
    .rust_virtiofsd = true,
    .kernel = "/cache/vmlinux",
    .initramfs = "/cache/initramfs",
    .accel = ACCEL_KVM,
    .memory = (guint64)4 << 30,
    .cpus = 4,
    .vsock_port = 1234,
};

static const Machine emulated = {
    .architecture = &architectures[ARCHITECTURE_X86_64],
    .bwrap = "/usr/bin/bwrap",
    .launcher = "/a,b/berth-vmm",
    .qemu = "/opt/<q&'a>/bin/qemu",
    .virtiofsd = "/usr/lib/qemu/virtiofsd",
    .kernel = "/c,d/vmlinux",
    .initramfs = "/c,d/initramfs",
    .accel = ACCEL_TCG,
    .memory = (guint64)512 << 20,
    .cpus = 1,
    .tsc_khz = 2000000,
};

static void assert_golden(const char *name, const char *text)
{
    const char *path = g_test_get_filename(G_TEST_DIST, "golden", name, nullptr);
    g_autofree char *expected = nullptr;
    if (g_getenv("UPDATE_GOLDEN"))
        g_assert_true(g_file_set_contents(path, text, -1, nullptr));
    g_assert_true(g_file_get_contents(path, &expected, nullptr, nullptr));
    g_assert_cmpstr(text, ==, expected);
}

/* A line for each option. Empties `argv`. */
static void append_command(GString *text, GPtrArray *argv)
{
    g_string_append(text, argv->pdata[0]);
    for (guint i = 1; i < argv->len; i++) {
        const char *word = argv->pdata[i];
        g_string_append_printf(text, "%s%s", *word == '-' ? "\n  " : " ", word);
    }
    g_string_append(text, "\n");
    g_ptr_array_set_size(argv, 0);
}

static void test_machine(gconstpointer data)
{
    g_autoptr(GPtrArray) software = g_ptr_array_new();
    Machine with_software = *(const Machine *)data;
    with_software.software = software;
    const Machine *machine = &with_software;
    Software folder = {.path = "/opt/gcc-16"};
    Software link = {.path = "/opt/gcc", .link = "gcc-16"};
    if (data == &accelerated) {
        g_ptr_array_add(software, &folder);
        g_ptr_array_add(software, &link);
    }
    g_autofree char *xml = machine_domain_xml(machine);
    g_autoptr(GString) text = g_string_new(xml);
    g_autoptr(GPtrArray) argv = strings_new();
    machine_launcher_args(machine, argv);
    append_command(text, argv);
    machine_file_server_args(machine, VIEW_SYSTEM, true, argv);
    append_command(text, argv);
    machine_file_server_args(machine, VIEW_EXPORT, false, argv);
    append_command(text, argv);
    assert_golden(data == &emulated ? "emulated.txt" : "accelerated.txt", text->str);
}

static void test_namespace(void)
{
    g_autoptr(GString) text = g_string_new(nullptr);
    g_autoptr(GPtrArray) argv = strings_new();
    bwrap_args_for_agent(argv, "/usr/bin/bwrap", "/usr/libexec/berth/berth-agent");
    append_command(text, argv);
    assert_golden("namespace.txt", text->str);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, nullptr);
    g_test_add_data_func("/builders/accelerated", &accelerated, test_machine);
    g_test_add_data_func("/builders/emulated", &emulated, test_machine);
    g_test_add_func("/builders/namespace", test_namespace);
    return g_test_run();
}
