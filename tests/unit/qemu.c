/* What the VM backend decides without a VM: admission, size, stalls, and who may connect as the guest. */
#include "support.h"

#include "gate/checks.h"
#include "qemu/backend.h"
#include "qemu/checks.h"
#include "qemu/guest-listener.h"
#include "qemu/kvm-history.h"
#include "qemu/size.h"
#include "qemu/stall.h"
#include "state/config-files.h"
#include "util/sockets.h"

#include <sched.h>

#include <signal.h>
#include <sys/wait.h>

/* A gate with the VM backend alone, on a host that has all that it needs. */
static Gate *new_gate(void)
{
    static const BackendRules *const backends[] = {&vm_backend.rules, nullptr};
    static const CheckType *const passing[] = {&bubblewrap_check, &seccomp_check,   &cpu_check,
                                               &kvm_check,        &vsock_check,     &qemu_check,
                                               &libvirt_check,    &virtiofsd_check, &image_check};
    Gate *gate = gate_load(backends, false, nullptr);
    g_assert_nonnull(gate);
    g_clear_pointer(&gate->policy, record_free);
    gate->policy = policy_load("/nonexistent/policy.conf", nullptr);
    gate->settings->accel = ACCEL_UNSET;
    for (gsize i = 0; i < G_N_ELEMENTS(passing); i++)
        check_set(gate_result(gate, passing[i]), STATUS_PASS, nullptr, "fine");
    return gate;
}

/* `expected` is part of "ACCEL TRANSPORT [may fall back]." or of the refusal. */
static void assert_decides(Gate *gate, BackendKind wanted, Accel accel, const char *expected)
{
    g_autoptr(GError) error = nullptr;
    g_auto(Verdict) verdict = {};
    g_autofree char *outcome = nullptr;
    if (gate_decide(gate, wanted, accel, &verdict, &error))
        outcome = g_strdup_printf("%s %s%s.", accel_names[verdict.accel], verdict.transport,
                                  verdict.may_fall_back ? " may fall back" : "");
    else
        outcome = g_strdup(error->message);
    if (!strstr(outcome, expected))
        g_test_fail_printf("no '%s' in: %s", expected, outcome);
}

static void test_emulation_is_only_had_by_name(void)
{
    g_autoptr(Gate) gate = new_gate();
    assert_decides(gate, BACKEND_VM, ACCEL_UNSET, "kvm vsock.");
    assert_decides(gate, BACKEND_AUTO, ACCEL_TCG, "never chosen automatically");
    gate->settings->accel = ACCEL_TCG;
    assert_decides(gate, BACKEND_AUTO, ACCEL_UNSET, "kvm vsock");
    assert_decides(gate, BACKEND_VM, ACCEL_UNSET, "tcg vsock.");

    check_set(gate_result(gate, &kvm_check), STATUS_FAIL, nullptr, "no KVM");
    check_set(gate_result(gate, &vsock_check), STATUS_WARN, nullptr, "no vsock");
    assert_decides(gate, BACKEND_VM, ACCEL_KVM, "cannot start a VM: no KVM");
    assert_decides(gate, BACKEND_VM, ACCEL_TCG, "tcg virtio-serial.");
    gate->policy->allow_emulation = false;
    assert_decides(gate, BACKEND_VM, ACCEL_TCG, "allow-emulation");
}

static void test_kvm_is_remembered(void)
{
    g_autoptr(Gate) untried = new_gate();
    assert_decides(untried, BACKEND_AUTO, ACCEL_UNSET, "kvm vsock may fall back.");
    g_assert_true(kvm_remember_failure(untried, "silence", nullptr));

    g_autoptr(Gate) failed = new_gate();
    assert_decides(failed, BACKEND_AUTO, ACCEL_UNSET, "a guest failed to start under KVM: silence");
    assert_decides(failed, BACKEND_VM, ACCEL_UNSET, "kvm vsock.");

    g_autoptr(Gate) upgraded = new_gate();
    gate_result(upgraded, &qemu_check)->path = file_with("another QEMU", -1);
    assert_decides(upgraded, BACKEND_AUTO, ACCEL_UNSET, "kvm vsock may fall back.");

    g_assert_true(kvm_remember_boot(nullptr));
    g_autoptr(Gate) proven = new_gate();
    assert_decides(proven, BACKEND_AUTO, ACCEL_UNSET, "kvm vsock.");
}

static void test_size(void)
{
    const Settings settings = {.vm_memory = 256 * MIB, .vm_cpus = 3};
    const struct {
        Limits asked, caps, expected; /* `expected` is zero for a refusal */
    } cases[] = {
        {{}, {}, {256 * MIB, 3}},
        {{128 * MIB, 128}, {}, {128 * MIB, 128}},
        {{}, {200 * MIB, 2}, {200 * MIB, 2}},
        {{}, {512 * MIB, 4}, {256 * MIB, 3}},
        {.asked.memory = 128 * MIB - 1},
        {.asked.memory = G_MAXUINT64},
        {.asked.cpus = 129},
    };
    for (gsize i = 0; i < G_N_ELEMENTS(cases); i++) {
        Machine machine = {.accel = ACCEL_KVM};
        bool chosen = size_choose(&machine, &cases[i].asked, &cases[i].caps, &settings, nullptr);
        g_assert_cmpuint(chosen ? machine.memory : 0, ==, cases[i].expected.memory);
        g_assert_cmpuint(chosen ? machine.cpus : 0, ==, cases[i].expected.cpus);
    }
}

static guint default_cpus(const char *qemu)
{
    Machine machine = {.accel = ACCEL_TCG, .qemu = qemu};
    g_assert_true(size_choose(&machine, &(Limits){128 * MIB}, &(Limits){}, &(Settings){}, nullptr));
    return machine.cpus;
}

static guint default_cpus_for_version(const char *version)
{
    g_autofree char *script = g_strdup_printf("#!/bin/sh\necho QEMU emulator version %s\n", version);
    g_autofree char *qemu = file_with(script, -1);
    g_assert_no_errno(chmod(qemu, 0700));
    return default_cpus(qemu);
}

static void test_only_a_new_emulator_gets_several_cpus(void)
{
    cpu_set_t usable;
    g_assert_no_errno(sched_getaffinity(0, sizeof usable, &usable));
    guint all = MIN((guint)CPU_COUNT(&usable), 8);
    g_assert_cmpuint(default_cpus_for_version("8.1.0"), ==, all);
    g_assert_cmpuint(default_cpus_for_version("10.0.2"), ==, all);
    g_assert_cmpuint(default_cpus_for_version("7.2.22"), ==, 1);
    g_assert_cmpuint(default_cpus_for_version("unknown"), ==, 1);
    g_assert_cmpuint(default_cpus("/nonexistent/qemu"), ==, 1);

    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET((unsigned)sched_getcpu(), &one);
    g_assert_no_errno(sched_setaffinity(0, sizeof one, &one));
    g_assert_cmpuint(default_cpus_for_version("10.0.2"), ==, 1);
    g_assert_no_errno(sched_setaffinity(0, sizeof usable, &usable));
}

/* The number of the report at which it is a stall, or 0 for none of many. */
static guint reports_until_stall(StallDetector *detector, ActivityKind kind, guint wakes_every)
{
    Activity activity = {kind, detector->context_switches + 1};
    for (guint report = 1; report < 100; report++) {
        activity.context_switches += wakes_every && report % wakes_every == 0;
        if (stall_judge(detector, activity))
            return report;
    }
    return 0;
}

static void test_only_a_server_at_rest_has_stalled(void)
{
    StallDetector detector = {};
    g_assert_cmpuint(reports_until_stall(&detector, ACTIVITY_IDLE, 0), ==, STALL_REPORTS + 1);
    g_assert_cmpuint(reports_until_stall(&detector, ACTIVITY_STOPPED, 0), ==, STALL_REPORTS + 1);
    g_assert_cmpuint(reports_until_stall(&detector, ACTIVITY_WORKING, 0), ==, 0);
    g_assert_cmpuint(reports_until_stall(&detector, ACTIVITY_UNKNOWN, 0), ==, 0);
    g_assert_cmpuint(reports_until_stall(&detector, ACTIVITY_IDLE, STALL_REPORTS), ==, 0);
}

static void test_reports_are_counted_and_not_time(void)
{
    const gint64 second = G_USEC_PER_SEC;
    StallDetector detector = {};
    g_assert_true(stall_accept_report(&detector, 100 * second));
    g_assert_true(stall_accept_report(&detector, 102 * second));
    /* The keeper was held up for an hour, and reads all the reports of that time. */
    g_assert_true(stall_accept_report(&detector, 3700 * second));
    for (gint64 i = 1; i < 1800; i++)
        g_assert_false(stall_accept_report(&detector, 3700 * second + i));
    g_assert_true(stall_accept_report(&detector, 3702 * second));
}

/* A process takes a moment to get where it stays. Returns the first of two equal samples of that kind. */
static Activity await_activity(GPtrArray *argv, ActivityKind kind)
{
    Activity before = {};
    for (guint tries = 0; tries < 1000; tries++) {
        g_usleep(20000);
        Activity now = activity_sample(argv);
        if (now.kind == kind && before.kind == kind && now.context_switches == before.context_switches)
            return now;
        before = now;
    }
    g_error("the activity is %d, and not %d", before.kind, kind);
}

static void test_activity(void)
{
    g_autofree char *file = file_with("", 0);
    g_autofree char *fifo = g_strconcat(file, ".fifo", nullptr);
    g_assert_no_errno(mkfifo(fifo, 0600));
    /* The shell waits throughout. Its child hangs in open(), and then waits in poll() for the end of the
     * input. */
    g_autoptr(GPtrArray) argv = strings_new();
    strings_add(argv, "/bin/sh", "-c",
                "python3 -c 'import select, sys; p = select.poll(); p.register(f := open(sys.argv[1])); "
                "p.poll()' \"$0\"; exit",
                fifo, nullptr);
    g_assert_cmpint(activity_sample(argv).kind, ==, ACTIVITY_UNKNOWN);
    GPid shell;
    g_assert_true(g_spawn_async(nullptr, strings_get(argv), nullptr, G_SPAWN_DO_NOT_REAP_CHILD, nullptr,
                                nullptr, &shell, nullptr));

    Activity opening = await_activity(argv, ACTIVITY_WORKING);
    int writer = open(fifo, O_WRONLY | O_CLOEXEC);
    Activity waiting = await_activity(argv, ACTIVITY_IDLE);
    g_assert_cmpuint(waiting.context_switches, >, opening.context_switches);
    g_assert_no_errno(kill(shell, SIGSTOP));
    await_activity(argv, ACTIVITY_STOPPED);
    g_assert_no_errno(kill(shell, SIGCONT));
    await_activity(argv, ACTIVITY_IDLE);

    close_fd(&writer);
    g_assert_cmpint(waitpid(shell, nullptr, 0), ==, shell);
}

typedef struct {
    bool done;
    int fd;
    GError *error;
} Admission;

static void note_admission(int fd, GError *error, gpointer data)
{
    *(Admission *)data = (Admission){true, fd, error};
}

static void test_secret(gconstpointer data)
{
    bool knows_it = data != nullptr;
    g_assert_no_errno(g_mkdir_with_parents(g_get_user_data_dir(), 0700));
    auto_fd folder = open(g_get_user_data_dir(), O_PATH | O_CLOEXEC);
    g_autofree char *file = path_through_fd(folder, EXPORT_SECRET);
    Admission admission = {};
    g_autoptr(GuestListener) listener = guest_listener_new(folder, folder, false, nullptr);
    guest_listener_accept(listener, 0, note_admission, &admission);
    g_autofree char *secret = nullptr;
    g_assert_true(g_file_get_contents(file, &secret, nullptr, nullptr));
    if (!knows_it)
        secret[SECRET_HALF_SIZE - 1] ^= 1;
    auto_fd guest = connect_in_folder(folder, VM_AGENT_SOCKET);
    g_assert_true(write_all(guest, secret, SECRET_HALF_SIZE));
    while (!admission.done)
        g_main_context_iteration(nullptr, true);

    g_assert_cmpint(admission.fd >= 0, ==, knows_it);
    g_assert_cmpint(admission.error == nullptr, ==, knows_it);
    g_assert_cmpint(secret_expect(guest, (guint8 *)secret + SECRET_HALF_SIZE, 0), ==, knows_it);
    g_assert_false(g_file_test(file, G_FILE_TEST_EXISTS));
    g_assert_cmpint(connect_in_folder(folder, VM_AGENT_SOCKET), ==, -1);
    close_fd(&admission.fd);
    g_clear_error(&admission.error);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, G_TEST_OPTION_ISOLATE_DIRS, nullptr);
    g_test_add_func("/admission/emulation", test_emulation_is_only_had_by_name);
    g_test_add_func("/admission/kvm-history", test_kvm_is_remembered);
    g_test_add_func("/size/limits", test_size);
    g_test_add_func("/size/emulated-cpus", test_only_a_new_emulator_gets_several_cpus);
    g_test_add_func("/stall/verdict", test_only_a_server_at_rest_has_stalled);
    g_test_add_func("/stall/bursts", test_reports_are_counted_and_not_time);
    g_test_add_func("/stall/activity", test_activity);
    g_test_add_data_func("/guest-listener/right-secret", "", test_secret);
    g_test_add_data_func("/guest-listener/wrong-secret", nullptr, test_secret);
    return g_test_run();
}
