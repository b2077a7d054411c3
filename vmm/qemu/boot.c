#include "qemu/boot.h"

#include "backend/output.h"
#include "images/guest-image.h"
#include "qemu/capabilities.h"
#include "qemu/checks.h"
#include "qemu/guest-listener.h"
#include "qemu/size.h"
#include "qemu/stall.h"
#include "util/places.h"
#include "util/sockets.h"
#include "view/software.h"

#include <signal.h>
#include <sys/socket.h>
#include <sys/wait.h>

static constexpr guint KVM_DEADLINE_MS = 15000;
static constexpr guint TCG_DEADLINE_MS = 90000;
/* libvirt's first look at a QEMU takes seconds. */
static constexpr guint LAUNCHER_DEADLINE_MS = 60000;
static constexpr guint BLAME_DELAY_MS = 200;
/* libvirt is slow to notice that QEMU has failed to start, and has the cause. */
static constexpr guint STARTING_BLAME_DELAY_MS = 10000;
/* With fewer descriptors than this, virtiofsd cannot afford a guest that caches. */
static constexpr guint64 MIN_FILES_FOR_CACHING = 16384;
static constexpr guint LOG_INTERVAL_S = 2;
static constexpr gint64 TSC_MEASUREMENT_US = 5000;

typedef struct {
    const char *tag;    /* the part of the view that it serves */
    const char *serves; /* the same for a person */
    Launch *launch;     /* NULL until it is started */
    StallDetector stall;
} FileServer;

typedef struct {
    Backend *backend;
    FileServer system_server, share_server;
    Machine machine;
    int vm_folder, export_folder, console_listener;
    GuestListener *listener;
    GPtrArray *outputs;
    pid_t builder;
    char *stage; /* NULL once the agent is connected */
    bool guest_started, guest_spoke, past_qemu_options, blames_kvm, kvm_has_paused;
    guint deadline, deadline_ms, blame_timer, log_timer, progress_timer;
    Output *log;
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

GError *boot_explain(Backend *backend)
{
    return describe_failure(backend->state, "its agent has gone");
}

bool boot_blames_kvm(const Backend *backend)
{
    const State *state = backend->state;
    return state->blames_kvm;
}

static void on_launcher_ended(Output *output, gpointer data)
{
    State *state = data;
    GError *error = describe_failure(state, "QEMU has exited");
    /* The words of QEMU and of libvirt for a KVM that opens and then does not work. */
    if (!state->guest_spoke &&
        g_regex_match_simple(
            "failed to initialize kvm|KVM: entry failed|KVM internal error|support virt type 'kvm'",
            error->message, G_REGEX_CASELESS, 0))
        state->blames_kvm = true;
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
    state->blames_kvm = state->guest_started && !state->guest_spoke;
    backend_fail(state->backend, describe_failure(state, what));
    return G_SOURCE_REMOVE;
}

static void set_deadline(State *state, guint milliseconds)
{
    g_clear_handle_id(&state->deadline, g_source_remove);
    state->deadline_ms = milliseconds;
    state->deadline = g_timeout_add(milliseconds, on_deadline, state);
}

static Output *add_output(State *state, int fd, const char *name, const OutputHandlers *handlers)
{
    Output *output = output_new(fd, name, handlers, state);
    g_ptr_array_add(state->outputs, output);
    return output;
}

static void check_for_stall(State *state, FileServer *server)
{
    if (!stall_accept_report(&server->stall, g_get_monotonic_time()))
        return;
    Activity activity = activity_sample(server->launch->argv);
    g_debug("no answer from the virtiofsd of the %s: activity %d, %" G_GUINT64_FORMAT " context switches",
            server->serves, activity.kind, activity.context_switches);
    const char *cause = stall_judge(&server->stall, activity);
    if (!cause)
        return;
    g_autofree char *what = g_strdup_printf("its %s have stalled: %s; start it again", server->serves, cause);
    backend_fail(state->backend, describe_failure(state, what));
}

static bool on_console_line(const char *text, gpointer data)
{
    State *state = data;
    state->guest_spoke = true;
    if (state->stage && state->machine.checks_timer && strstr(text, GUEST_BAD_TIMER))
        state->backend->wants_another_boot = true;
    if (g_str_has_prefix(text, GUEST_NO_ANSWER_PREFIX)) {
        bool is_system = g_str_equal(text + strlen(GUEST_NO_ANSWER_PREFIX), state->system_server.tag);
        check_for_stall(state, is_system ? &state->system_server : &state->share_server);
        return true;
    }
    if (!g_str_has_prefix(text, GUEST_STAGE_PREFIX))
        return false;
    if (state->stage)
        enter_stage(state, text + strlen(GUEST_STAGE_PREFIX));
    return true;
}

/*
 * Keeps only QEMU's lines of the log. libvirt writes the command line first, which ends with the option
 * below, and later lines that carry its own form of the time.
 */
static bool on_log_line(const char *text, gpointer data)
{
    State *state = data;
    bool is_of_libvirt = !state->past_qemu_options || strstr(text, "+0000: ");
    state->past_qemu_options |= g_str_equal(text, "-msg timestamp=on");
    state->kvm_has_paused |= strstr(text, "KVM internal error") || strstr(text, "KVM: entry failed");
    return is_of_libvirt;
}

/* After such an error QEMU lives on with the guest paused, and says so only in its log, which is a file. */
static gboolean check_log(gpointer data)
{
    State *state = data;
    output_last_line(state->log);
    if (!state->kvm_has_paused)
        return G_SOURCE_CONTINUE;
    state->log_timer = 0;
    state->blames_kvm = !state->guest_spoke;
    backend_fail(state->backend,
                 describe_failure(state, "KVM has stopped the guest after an internal error"));
    return G_SOURCE_REMOVE;
}

/* The image builder tells of its own progress. */
static gboolean show_progress(gpointer data)
{
    const State *state = data;
    gint64 seconds = (g_get_monotonic_time() - state->first_time) / G_USEC_PER_SEC;
    g_autofree char *text = g_strdup_printf("%s (%" G_GINT64_FORMAT " s)", state->stage, seconds);
    if (!state->builder)
        state->backend->notify(BERTH_NOTICE_PROGRESS, text, state->backend->data);
    return G_SOURCE_CONTINUE;
}

static void on_agent_connected(int fd, GError *error, gpointer data)
{
    State *state = data;
    g_clear_handle_id(&state->deadline, g_source_remove);
    g_clear_handle_id(&state->progress_timer, g_source_remove);
    if (g_get_monotonic_time() - state->first_time >= G_USEC_PER_SEC)
        state->backend->notify(BERTH_NOTICE_PROGRESS, "", state->backend->data);
    if (error) {
        backend_fail(state->backend, error);
        return;
    }
    enter_stage(state, nullptr);
    capabilities_save(state->vm_folder, state->machine.accel);
    backend_set_agent(state->backend, fd);
}

static guint guest_deadline_ms(const State *state)
{
    guint configured = (guint)state->backend->gate->settings->boot_timeout_ms;
    if (configured)
        return configured;
    return state->machine.accel == ACCEL_KVM ? KVM_DEADLINE_MS : TCG_DEADLINE_MS;
}

static bool follow_guest(State *state, guint vsock_address, GError **error)
{
    static const OutputHandlers console_handlers = {on_console_line};
    static const OutputHandlers log_handlers = {on_log_line};
    /* QEMU connected before it let the guest run. */
    int console = accept4(state->console_listener, nullptr, nullptr, SOCK_CLOEXEC);
    if (console < 0)
        return fail_errno(error, "cannot connect to the VM's console");
    add_output(state, console, "console", &console_handlers);
    /* Now, before the guest has had a command that could have broken into QEMU. It serves only to explain a
     * failure. */
    int log = open_no_links(state->vm_folder, VM_QEMU_LOG, O_RDONLY | O_NONBLOCK);
    if (log >= 0) {
        state->log = add_output(state, log, "QEMU", &log_handlers);
        state->log_timer = g_timeout_add_seconds(LOG_INTERVAL_S, check_log, state);
    }

    state->guest_started = true;
    enter_stage(state, "booting the kernel");
    set_deadline(state, guest_deadline_ms(state));
    guest_listener_accept(state->listener, vsock_address, on_agent_connected, state);
    return true;
}

static bool on_launcher_line(const char *text, gpointer data)
{
    State *state = data;
    if (state->guest_started)
        return false;
    if (g_str_has_prefix(text, VM_FAILED_PREFIX)) {
        backend_fail(state->backend, describe_failure(state, text + strlen(VM_FAILED_PREFIX)));
        return true;
    }
    if (!g_str_has_prefix(text, VM_STARTED_PREFIX))
        return false;
    guint vsock_address = (guint)g_ascii_strtoull(text + strlen(VM_STARTED_PREFIX), nullptr, 10);
    GError *error = nullptr;
    if (!follow_guest(state, vsock_address, &error))
        backend_fail(state->backend, error);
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
    g_usleep((gulong)MAX(0, state->first_time + TSC_MEASUREMENT_US - g_get_monotonic_time()));
    return (guint)((read_tsc() - state->first_tsc) * 1000 /
                   (guint64)(g_get_monotonic_time() - state->first_time));
}

static bool start_launcher(State *state, GError **error)
{
    static const OutputHandlers handlers = {on_launcher_line, on_launcher_ended};
    g_autofree char *launcher = helper_path("berth-vmm");
    g_autofree char *kernel = guest_image_path(GUEST_KERNEL);
    if (!kernel)
        return fail(error, BERTH_ERROR_FAILED, "the guest was removed during the start; try again");
    g_autofree char *initramfs = guest_initramfs_path(kernel);
    Machine machine = state->machine;
    machine.launcher = launcher;
    machine.kernel = kernel;
    machine.initramfs = initramfs;
    capabilities_restore(state->vm_folder, machine.accel);
    if (machine.accel == ACCEL_TCG)
        machine.tsc_khz = measure_tsc_khz(state);

    g_autofree char *xml = machine_domain_xml(&machine);
    g_autoptr(Launch) launch = record_new(&launch_type);
    machine_launcher_args(&machine, launch->argv);
    g_debug("the VM's domain:\n%s", xml);
    if (!write_vm_file(state, VM_DOMAIN_FILE, xml, error))
        return false;
    if (!write_vm_file(state, "passwd", "nobody:x:65534:65534::/tmp:/bin/false\n", error))
        return false;
    int output = backend_launch(state->backend, launch, -1, error);
    if (output < 0)
        return false;
    add_output(state, output, "QEMU", &handlers);
    set_deadline(state, MAX(LAUNCHER_DEADLINE_MS, (guint)state->backend->gate->settings->boot_timeout_ms));
    return true;
}

static bool on_builder_line(const char *text, gpointer data)
{
    const State *state = data;
    return builder_relay(text, state->backend->notify, state->backend->data);
}

static bool finish_building(State *state, Output *output, GError **error)
{
    if (!builder_finish(&state->builder, output_last_line(output), error))
        return false;
    if (!guest_image_is_ready())
        return fail(error, BERTH_ERROR_FAILED, "it was removed meanwhile");
    return true;
}

static void on_builder_ended(Output *output, gpointer data)
{
    State *state = data;
    GError *error = nullptr;
    bool built = finish_building(state, output, &error);
    state->backend->notify(BERTH_NOTICE_PROGRESS, "", state->backend->data);
    if (!built) {
        g_prefix_error(&error, "cannot build the guest: ");
        backend_fail(state->backend, error);
        return;
    }
    enter_stage(state, "starting QEMU");
    if (!start_launcher(state, &error))
        backend_fail(state->backend, error);
}

static bool start_builder(State *state, GError **error)
{
    static const OutputHandlers handlers = {on_builder_line, on_builder_ended};
    int output = builder_start((const char *[]){nullptr}, &state->builder, error);
    if (output < 0)
        return false;
    add_output(state, output, "berth-image", &handlers);
    return true;
}

static bool start_file_server(State *state, FileServer *server, bool cached, GuardLevel guard, GError **error)
{
    static const OutputHandlers handlers = {.ended = on_file_server_ended};
    int listener = listen_in_folder(state->vm_folder, server->tag);
    if (listener < 0)
        return fail_errno(error, "cannot make virtiofsd's socket");
    Launch *launch = record_new(&launch_type);
    server->launch = launch;
    machine_file_server_args(&state->machine, server->tag, cached, launch->argv);
    launch->file_server = true;
    launch->guard = guard;
    int output = backend_launch(state->backend, launch, listener, error);
    if (output < 0)
        return false;
    add_output(state, output, "virtiofsd", &handlers);
    return true;
}

static bool open_sockets(State *state, GError **error)
{
    Backend *backend = state->backend;
    if (!view_open_folders(backend->view, &state->vm_folder, &state->export_folder, error))
        return false;
    state->listener =
        guest_listener_new(state->vm_folder, state->export_folder, vsock_is_usable(backend->gate), error);
    if (!state->listener)
        return false;
    state->machine.vsock_port = guest_listener_vsock_port(state->listener);
    state->console_listener = listen_in_folder(state->vm_folder, VM_CONSOLE_SOCKET);
    if (state->console_listener < 0)
        return fail_errno(error, "cannot make the console's socket");
    set_nonblocking(state->console_listener);
    return true;
}

bool boot_start(Backend *backend, GError **error)
{
    Gate *gate = backend->gate;
    const Check *virtiofsd = gate_check(gate, &virtiofsd_check);
    bool image_ready = guest_image_is_ready();
    State *state = g_new(State, 1);
    backend->state = state;
    *state = (State){
        .backend = backend,
        .system_server = {VIEW_SYSTEM, "system folders"},
        .share_server = {VIEW_EXPORT, "shares"},
        .machine = {.bwrap = gate_bwrap(gate),
                    .qemu = gate_check(gate, &qemu_check)->path,
                    .virtiofsd = virtiofsd->path,
                    .rust_virtiofsd = virtiofsd->variant != VIRTIOFSD_C,
                    .virtiofsd_lacks_mmap = virtiofsd->variant == VIRTIOFSD_RUST_WITHOUT_MMAP,
                    .caller_is_root = geteuid() == 0,
                    .software = software_find(g_getenv("PATH")),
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
    bool cache_system =
        files >= MIN_FILES_FOR_CACHING && (!backend->has_image || state->machine.rust_virtiofsd);
    backend->limits_memory = true;
    backend->shares_root = SERVED_FOLDER EXPORT_SHARES;
    backend->transport = backend->verdict->transport;
    backend->setup->max_processes = backend->limits.pids;
    backend->setup->max_cached_inodes = cache_system ? (guint)files : 0;

    if (!size_choose(&state->machine, &backend->limits, &backend->caps, gate->settings, error))
        return false;
    if (!open_sockets(state, error))
        return false;
    if (!start_file_server(state, &state->system_server, cache_system, GUARD_NONE, error))
        return false;
    /* A socket or a pipe in a share joins only processes of one kernel, so none of the host's is in reach. */
    GuardLevel guard = backend->guard_level == GUARD_SPECIAL_FILES ? GUARD_NONE : backend->guard_level;
    if (!start_file_server(state, &state->share_server, false, guard, error))
        return false;
    state->progress_timer = g_timeout_add(1000, show_progress, state);
    if (!image_ready)
        return start_builder(state, error);
    return start_launcher(state, error);
}

void boot_clean_up(Backend *backend)
{
    State *state = backend->state;
    if (state->builder) {
        kill(state->builder, SIGKILL);
        waitpid(state->builder, nullptr, 0);
    }
    g_clear_handle_id(&state->deadline, g_source_remove);
    g_clear_handle_id(&state->blame_timer, g_source_remove);
    g_clear_handle_id(&state->log_timer, g_source_remove);
    g_clear_handle_id(&state->progress_timer, g_source_remove);
    g_clear_pointer(&state->listener, guest_listener_free);
    g_ptr_array_unref(state->outputs);
    g_ptr_array_unref(state->machine.software);
    g_clear_pointer(&state->system_server.launch, record_free);
    g_clear_pointer(&state->share_server.launch, record_free);
    close_fd(&state->vm_folder);
    close_fd(&state->export_folder);
    close_fd(&state->console_listener);
    g_free(state->stage);
    g_free(state);
}
