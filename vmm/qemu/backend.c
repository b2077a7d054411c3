/* The VM backend: two virtiofsds and berth-vmm, each under bubblewrap, and the boot from start to agent. */
#include "backend/backend.h"

#include "backend/output.h"
#include "gate/host.h"
#include "images/guest-image.h"
#include "qemu/capabilities.h"
#include "qemu/doorway.h"
#include "qemu/machine.h"
#include "util/places.h"
#include "util/sockets.h"
#include "util/tools.h"
#include "util/values.h"

#include <signal.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>

#define MIN_MEMORY (128 * MIB)
#define DEFAULT_MEMORY (4096 * MIB)
#define MAX_DEFAULT_CPUS 8
#define MAX_CPUS 128
#define KVM_DEADLINE_MS 15000
#define TCG_DEADLINE_MS 90000
/* libvirt's first look at a QEMU takes seconds. */
#define CONTROLLER_DEADLINE_MS 60000
#define BLAME_DELAY_MS 200
/* libvirt is slow to notice that QEMU has failed to start, and has the cause. */
#define STARTING_BLAME_DELAY_MS 10000
/* With fewer descriptors than this, virtiofsd cannot afford a guest that caches. */
#define MIN_FILES_FOR_CACHING 16384

typedef struct {
    Backend *backend;
    Machine machine;
    int vm_folder, export_folder, console_listener;
    Doorway *doorway;
    GPtrArray *outputs;
    pid_t builder;
    char *stage; /* NULL once the agent is connected */
    bool guest_started, guest_spoke, past_qemu_options;
    guint deadline, deadline_ms, blame_timer;
    guint64 first_tsc;
    gint64 first_time;
} State;

static void enter_stage(State *state, const char *next)
{
    state->backend->notify(BERTH_NOTICE_STAGE, state->stage, state->backend->data);
    g_free(state->stage);
    state->stage = g_strdup(next);
}

static GError *describe_failure(State *state, const char *what)
{
    g_autoptr(GString) text = g_string_new(nullptr);
    if (state->stage)
        g_string_printf(text, "the VM failed while %s: %s; 'berth doctor' checks this host", state->stage,
                        what);
    else
        g_string_printf(text, "the VM has ended: %s", what);
    FOR_EACH (Output, output, state->outputs)
        output_append_tail(output, text);
    return g_error_new_literal(BERTH_ERROR, BERTH_ERROR_BROKEN, text->str);
}

static GError *explain(Backend *backend)
{
    return describe_failure(backend->state, "its agent has gone");
}

static void on_controller_ended(Output *output, gpointer data)
{
    State *state = data;
    GError *error = describe_failure(state, "QEMU has exited");
    /* The words of QEMU and of libvirt for a KVM that opens and then does not work. */
    if (!state->guest_spoke &&
        g_regex_match_simple(
            "failed to initialize kvm|KVM: entry failed|KVM internal error|support virt type 'kvm'",
            error->message, G_REGEX_CASELESS, 0))
        state->backend->kvm_is_at_fault = true;
    backend_fail(state->backend, error);
}

static gboolean blame_file_server(gpointer data)
{
    State *state = data;
    state->blame_timer = 0;
    backend_fail(state->backend, describe_failure(state, "virtiofsd has exited"));
    return G_SOURCE_REMOVE;
}

/* It also exits when QEMU does, and is often the first to be noticed. */
static void on_file_server_ended(Output *output, gpointer data)
{
    State *state = data;
    if (!state->blame_timer)
        state->blame_timer = g_timeout_add(state->guest_started ? BLAME_DELAY_MS : STARTING_BLAME_DELAY_MS,
                                           blame_file_server, state);
}

static gboolean on_deadline(gpointer data)
{
    State *state = data;
    g_autofree char *what = g_strdup_printf("no answer within %g s", state->deadline_ms / 1000.0);
    state->deadline = 0;
    /* A guest that has said anything shows that KVM works, and that the host is merely slow. */
    state->backend->kvm_is_at_fault = state->guest_started && !state->guest_spoke;
    backend_fail(state->backend, describe_failure(state, what));
    return G_SOURCE_REMOVE;
}

static void set_deadline(State *state, guint milliseconds)
{
    g_clear_handle_id(&state->deadline, g_source_remove);
    state->deadline_ms = milliseconds;
    state->deadline = g_timeout_add(milliseconds, on_deadline, state);
}

static void add_output(State *state, int fd, const char *name, const OutputHandlers *handlers)
{
    g_ptr_array_add(state->outputs, output_new(fd, name, handlers, state));
}

static bool on_console_line(const char *text, gpointer data)
{
    State *state = data;
    state->guest_spoke = true;
    state->backend->wants_another_boot |=
        state->stage && state->machine.checks_timer && strstr(text, GUEST_BAD_TIMER);
    if (!g_str_has_prefix(text, GUEST_STAGE_PREFIX))
        return false;
    if (state->stage)
        enter_stage(state, text + strlen(GUEST_STAGE_PREFIX));
    return true;
}

/* libvirt's own lines are the command line, which ends with this option, and those with its form of the time.
 */
static bool on_log_line(const char *text, gpointer data)
{
    State *state = data;
    bool is_of_libvirt = !state->past_qemu_options || strstr(text, "+0000: ");
    state->past_qemu_options |= g_str_equal(text, "-msg timestamp=on");
    return is_of_libvirt;
}

static void on_agent_connected(int fd, GError *error, gpointer data)
{
    State *state = data;
    g_clear_handle_id(&state->deadline, g_source_remove);
    if (error) {
        backend_fail(state->backend, error);
        return;
    }
    enter_stage(state, nullptr);
    capabilities_keep(state->vm_folder, state->machine.accel);
    state->backend->agent_fd = fd;
}

static bool on_controller_line(const char *text, gpointer data)
{
    static const OutputHandlers console_handlers = {on_console_line}, log_handlers = {on_log_line};
    State *state = data;
    if (state->guest_started || !g_str_has_prefix(text, VM_STARTED_PREFIX))
        return false;
    guint configured = (guint)state->backend->gate->settings->boot_timeout_ms;
    state->guest_started = true;
    enter_stage(state, "booting the kernel");
    set_deadline(state, configured                          ? configured
                        : state->machine.accel == ACCEL_KVM ? KVM_DEADLINE_MS
                                                            : TCG_DEADLINE_MS);
    doorway_open(state->doorway, (guint)g_ascii_strtoull(text + strlen(VM_STARTED_PREFIX), nullptr, 10),
                 on_agent_connected, state);
    int console = accept4(state->console_listener, nullptr, nullptr, SOCK_CLOEXEC);
    if (console >= 0)
        add_output(state, console, "console", &console_handlers);
    /* Now, before the guest has had a command that could have broken into QEMU. */
    int log = open_no_links(state->vm_folder, VM_QEMU_LOG, O_RDONLY | O_NONBLOCK);
    if (log >= 0)
        add_output(state, log, "QEMU", &log_handlers);
    return true;
}

static bool write_vm_file(const State *state, const char *name, const char *text, GError **error)
{
    g_autofree char *path = path_through_fd(state->vm_folder, name);
    return g_file_set_contents(path, text, -1, error);
}

/* An emulated guest reads the host's own counter, so this is its true rate. */
static guint measure_tsc_khz(const State *state)
{
    g_usleep((gulong)MAX(0, state->first_time + 5000 - g_get_monotonic_time()));
    return (guint)((read_tsc() - state->first_tsc) * 1000 /
                   (guint64)(g_get_monotonic_time() - state->first_time));
}

static bool start_controller(State *state, GError **error)
{
    static const OutputHandlers handlers = {on_controller_line, on_controller_ended};
    g_autofree char *controller = helper_path("berth-vmm");
    g_autofree char *kernel = guest_image_path(GUEST_KERNEL);
    g_autofree char *initramfs = kernel ? guest_initramfs_path(kernel) : nullptr;
    Machine machine = state->machine;
    machine.controller = controller;
    machine.kernel = kernel;
    machine.initramfs = initramfs;
    capabilities_lend(state->vm_folder, machine.accel);
    machine.tsc_khz = machine.accel == ACCEL_TCG ? measure_tsc_khz(state) : 0;

    g_autofree char *xml = machine_domain_xml(&machine);
    g_autoptr(Launch) launch = record_new(&launch_type);
    machine_controller_args(&machine, launch->argv);
    if (!write_vm_file(state, VM_DOMAIN_FILE, xml, error) ||
        !write_vm_file(state, "passwd", "nobody:x:65534:65534::/tmp:/bin/false\n", error))
        return false;
    int output = view_launch(state->backend->view, launch, -1, nullptr, error);
    if (output < 0)
        return false;
    add_output(state, output, "QEMU", &handlers);
    set_deadline(state, MAX(CONTROLLER_DEADLINE_MS, (guint)state->backend->gate->settings->boot_timeout_ms));
    return true;
}

static bool on_builder_line(const char *text, gpointer data)
{
    const State *state = data;
    return builder_relay(text, state->backend->notify, state->backend->data);
}

static void on_builder_ended(Output *output, gpointer data)
{
    State *state = data;
    GError *error = nullptr;
    bool built = builder_finish(&state->builder, output_last_line(output), &error) &&
                 (guest_image_is_ready() || fail(&error, BERTH_ERROR_FAILED, "it was removed meanwhile"));
    g_prefix_error(&error, "cannot build the guest: ");
    state->backend->notify(BERTH_NOTICE_PROGRESS, "", state->backend->data);
    if (built)
        enter_stage(state, "starting QEMU");
    if (!built || !start_controller(state, &error))
        backend_fail(state->backend, error);
}

static bool start_builder(State *state, GError **error)
{
    static const OutputHandlers handlers = {on_builder_line, on_builder_ended};
    int output = builder_start((const char *[]){nullptr}, &state->builder, error);
    if (output >= 0)
        add_output(state, output, "berth-image", &handlers);
    return output >= 0;
}

static bool start_file_server(State *state, const char *tag, bool cached, bool guarded, GError **error)
{
    static const OutputHandlers handlers = {.ended = on_file_server_ended};
    int listener = listen_in_folder(state->vm_folder, tag);
    if (listener < 0)
        return fail_errno(error, "cannot make virtiofsd's socket");
    g_autoptr(Launch) launch = record_new(&launch_type);
    machine_file_server_args(&state->machine, tag, cached, launch->argv);
    launch->file_server = true;
    launch->guarded = guarded;
    int output = view_launch(state->backend->view, launch, listener, &state->backend->guard_listener, error);
    if (output >= 0)
        add_output(state, output, "virtiofsd", &handlers);
    return output >= 0;
}

/* A guest's memory is a file that QEMU and virtiofsd map. */
static bool check_ulimit(int resource, char option, guint64 memory, GError **error)
{
    struct rlimit limit = {RLIM_INFINITY};
    getrlimit(resource, &limit);
    g_autofree char *needed = format_size(memory);
    return limit.rlim_cur >= memory ||
           fail(error, BERTH_ERROR_INVALID,
                "'ulimit -%c' is less than the VM's %s of memory; raise it, or lower --memory", option,
                needed);
}

/*
 * Before QEMU 8.1, an emulated processor can keep its translation of code that another has just changed. The
 * kernel changes its own code, and then hangs.
 */
static guint default_cpus(const Machine *machine)
{
    g_autofree char *text = machine->accel == ACCEL_TCG
                                ? tool_output((const char *[]){machine->qemu, "--version", nullptr}, false)
                                : nullptr;
    bool needs_one = text && strverscmp(text + strcspn(text, G_CSET_DIGITS), "8.1") < 0;
    return needs_one ? 1 : MIN(g_get_num_processors(), MAX_DEFAULT_CPUS);
}

static bool choose_size(const Backend *backend, Machine *machine, GError **error)
{
    const Settings *settings = backend->gate->settings;
    const Limits *caps = &backend->caps;
    guint64 memory = settings->vm_memory ? settings->vm_memory : MIN(DEFAULT_MEMORY, host_memory() / 2);
    guint cpus = backend->limits.cpus ? backend->limits.cpus : settings->vm_cpus;
    cpus = cpus ? cpus : default_cpus(machine);
    machine->memory = backend->limits.memory ? backend->limits.memory
                      : caps->memory         ? MIN(memory, caps->memory)
                                             : memory;
    machine->cpus = caps->cpus ? MIN(cpus, caps->cpus) : cpus;
    g_autofree char *most = format_size(host_memory());
    if (machine->memory < MIN_MEMORY || machine->memory > host_memory())
        return fail(error, BERTH_ERROR_INVALID,
                    "a VM here can have from 128M to %s of memory; change --memory", most);
    if (machine->cpus > MAX_CPUS)
        return fail(error, BERTH_ERROR_INVALID, "a VM can have at most %d CPUs; change --cpus", MAX_CPUS);
    return check_ulimit(RLIMIT_FSIZE, 'f', machine->memory, error) &&
           check_ulimit(RLIMIT_AS, 'v', machine->memory, error);
}

static bool open_sockets(State *state, GError **error)
{
    Backend *backend = state->backend;
    if (!view_open_folders(backend->view, &state->vm_folder, &state->export_folder, error) ||
        !(state->doorway =
              doorway_new(state->vm_folder, state->export_folder, backend->verdict->vsock, error)))
        return false;
    state->machine.vsock_port = doorway_vsock_port(state->doorway);
    state->console_listener = listen_in_folder(state->vm_folder, VM_CONSOLE_SOCKET);
    if (state->console_listener < 0)
        return fail_errno(error, "cannot make the console's socket");
    set_nonblocking(state->console_listener);
    return true;
}

static bool start(Backend *backend, GError **error)
{
    const Gate *gate = backend->gate;
    bool image_ready = guest_image_is_ready();
    State *state = backend->state = g_new(State, 1);
    *state = (State){
        .backend = backend,
        .machine = {.bwrap = gate->bwrap,
                    .qemu = gate->qemu,
                    .virtiofsd = gate->virtiofsd,
                    .rust_virtiofsd = gate->rust_virtiofsd,
                    .architecture = host_architecture,
                    .accel = backend->verdict->accel,
                    .checks_timer = backend->may_boot_again},
        .vm_folder = -1,
        .export_folder = -1,
        .console_listener = -1,
        .outputs = g_ptr_array_new_with_free_func((GDestroyNotify)output_free),
        .stage = g_strdup(image_ready ? "starting QEMU" : "building the guest"),
        .first_time = g_get_monotonic_time(),
        .first_tsc = read_tsc(),
    };
    guint64 files = raise_file_limit();
    /* A file of an image gets another inode when it is first changed, and the C virtiofsd must then look it
     * up again. */
    bool cache_system = files >= MIN_FILES_FOR_CACHING && (!backend->has_image || gate->rust_virtiofsd);
    backend->limits_memory = true;
    backend->transport = backend->verdict->vsock ? "vsock" : "virtio-serial";
    backend->setup->max_processes = backend->limits.pids;
    backend->setup->max_cached_inodes = cache_system ? (guint)files : 0;
    return choose_size(backend, &state->machine, error) && open_sockets(state, error) &&
           start_file_server(state, VIEW_SYSTEM, cache_system, false, error) &&
           start_file_server(state, VIEW_EXPORT, false, backend->guarded, error) &&
           (image_ready ? start_controller(state, error) : start_builder(state, error));
}

static void clean_up(Backend *backend)
{
    State *state = backend->state;
    if (state->builder) {
        kill(state->builder, SIGKILL);
        waitpid(state->builder, nullptr, 0);
    }
    g_clear_handle_id(&state->deadline, g_source_remove);
    g_clear_handle_id(&state->blame_timer, g_source_remove);
    g_clear_pointer(&state->doorway, doorway_free);
    g_ptr_array_unref(state->outputs);
    close_fd(&state->vm_folder);
    close_fd(&state->export_folder);
    close_fd(&state->console_listener);
    g_free(state->stage);
    g_free(state);
}

const BackendType vm_backend = {start, explain, clean_up};
