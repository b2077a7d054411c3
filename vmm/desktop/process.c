/* Feeds a spawned process its input, and turns its output and its end into events. `exit` is always the last.
 */
#include "desktop/process.h"

#include "base/watch.h"
#include "desktop/connection.h"
#include "desktop/mount.h"
#include "desktop/session.h"

#include <signal.h>

static constexpr gsize READ_SIZE = (gsize)128 * 1024;
static constexpr gsize MAX_UTF8_TAIL = 3;
static constexpr gsize MAX_WAITING_INPUT = (gsize)64 * 1024 * 1024;
static constexpr gsize MAX_ID_SIZE = 256;
static constexpr guint MAX_REMEMBERED = 4096;
/* Enough to empty the largest pipe. */
static constexpr int MAX_LAST_READS = 8;

struct Processes {
    Connections *connections;
    GHashTable *by_id;
    GQueue finished; /* ids, oldest first */
    bool paused;
};

typedef enum {
    PROCESS_STARTING,
    PROCESS_RUNNING,
    PROCESS_EXITED, /* some of its output may be unread */
    PROCESS_FINISHED,
} ProcessState;

typedef struct {
    Process *process;
    const char *type; /* of its events */
    int fd;
    Watch *watch;
    char tail[MAX_UTF8_TAIL]; /* the start of a character that a read has split */
    gsize tail_size;
} Output;

typedef struct {
    int fd;
    Watch *watch;
    GQueue queue; /* of GBytes */
    gsize size;   /* that is not written yet */
    gsize sent;   /* of the first in the queue */
} Input;

struct Process {
    Processes *owner;
    char *id;
    Session *session;
    GHashTable *mounts;
    BerthProcess *handle; /* nullptr until it has started, and after its end */
    ProcessState state;
    Input input;
    Output out, err;
    int early_signal;
    int status;
    GError *failure;
};

Processes *processes_new(Connections *connections)
{
    Processes *processes = g_new(Processes, 1);
    *processes = (Processes){
        .connections = connections,
        .by_id = g_hash_table_new_full(g_str_hash, g_str_equal, nullptr, process_unref),
    };
    return processes;
}

Process *processes_find(Processes *processes, const char *id)
{
    return g_hash_table_lookup(processes->by_id, id);
}

Process *processes_add(Processes *processes, const char *id, Session *session, GError **error)
{
    if (strlen(id) > MAX_ID_SIZE) {
        g_set_error(error, BERTH_ERROR, BERTH_ERROR_INVALID, "a process's id can have at most %zu bytes",
                    MAX_ID_SIZE);
        return nullptr;
    }
    const Process *older = processes_find(processes, id);
    if (older && older->state != PROCESS_FINISHED) {
        g_set_error(error, BERTH_ERROR, BERTH_ERROR_EXISTS, "a process with this id is running");
        return nullptr;
    }
    Process *process = g_atomic_rc_box_new(Process);
    *process = (Process){
        .owner = processes,
        .id = g_strdup(id),
        .session = session,
        .mounts = mount_table_new(),
        .input = {.fd = -1},
        .out = {.process = process, .type = "stdout", .fd = -1},
        .err = {.process = process, .type = "stderr", .fd = -1},
    };
    g_hash_table_replace(processes->by_id, process->id, process_ref(process));
    return process;
}

Process *process_ref(Process *process)
{
    return g_atomic_rc_box_acquire(process);
}

/* The table holds a process until it is finished, and by then its streams are closed. */
static void process_clear(gpointer data)
{
    Process *process = data;
    g_hash_table_unref(process->mounts);
    g_clear_error(&process->failure);
    g_free(process->id);
}

void process_unref(gpointer process)
{
    g_atomic_rc_box_release_full(process, process_clear);
}

const char *process_id(const Process *process)
{
    return process->id;
}

Session *process_session(const Process *process)
{
    return process->session;
}

GHashTable *process_mounts(Process *process)
{
    return process->mounts;
}

void process_set_handle(Process *process, BerthProcess *handle)
{
    process->handle = handle;
    session_add_process(process->session, process);
}

bool process_has_exited(const Process *process, int *status)
{
    *status = process->status;
    return process->state >= PROCESS_EXITED;
}

static void close_input(Input *input)
{
    watch_clear(&input->watch);
    close_fd(&input->fd);
    g_queue_clear_full(&input->queue, (GDestroyNotify)g_bytes_unref);
}

static void close_output(Output *output)
{
    watch_clear(&output->watch);
    close_fd(&output->fd);
}

static void forget_oldest(Processes *processes)
{
    g_autofree char *id = g_queue_pop_head(&processes->finished);
    const Process *process = processes_find(processes, id);
    /* A newer process may have the id by now. */
    if (process && process->state == PROCESS_FINISHED)
        g_hash_table_remove(processes->by_id, id);
}

/* It may free the process. */
static void retire(Process *process)
{
    Processes *processes = process->owner;
    process->state = PROCESS_FINISHED;
    close_input(&process->input);
    g_clear_object(&process->handle);
    session_remove_process(process->session, process);
    g_queue_push_tail(&processes->finished, g_strdup(process->id));
    if (processes->finished.length > MAX_REMEMBERED)
        forget_oldest(processes);
}

/*
 * The one event that json-glib does not write. All output passes here, and its generator takes over three
 * times as long as append_json_string(), which is already most of the server's work.
 */
static void emit_output(const Output *output, const char *data, gsize size)
{
    const Process *process = output->process;
    GString *event = g_string_sized_new(size + size / 8 + 128);
    g_string_append_printf(event, "{\"type\":\"%s\",\"id\":", output->type);
    append_json_string(event, process->id, strlen(process->id));
    g_string_append(event, ",\"data\":");
    append_json_string(event, data, size);
    g_string_append_c(event, '}');
    connections_emit_json(process->owner->connections, event);
}

static JsonObject *process_event_new(const Process *process, const char *type)
{
    JsonObject *event = event_new(type);
    object_set_text(event, "id", process->id);
    return event;
}

/* A command that is missing says so as a shell would. Anything else is a failure of the sandbox. */
static void emit_failure(const Process *process)
{
    if (process->status != EXIT_BERTH_FAILED) {
        g_autofree char *line = g_strconcat(process->failure->message, "\n", nullptr);
        emit_output(&process->err, line, strlen(line));
        return;
    }
    g_autoptr(JsonObject) event = process_event_new(process, "error");
    object_set_text(event, "message", process->failure->message);
    json_object_set_boolean_member(event, "fatal", true);
    connections_emit(process->owner->connections, event);
}

static void emit_exit(const Process *process)
{
    g_autoptr(JsonObject) event = process_event_new(process, "exit");
    json_object_set_int_member(event, "exitCode", process->status);
    int number = berth_process_get_signal(process->handle);
    /* Real-time signals have no name. */
    if (number != 0 && sigabbrev_np(number)) {
        g_autofree char *name = g_strconcat("SIG", sigabbrev_np(number), nullptr);
        object_set_text(event, "signal", name);
    }
    if (berth_process_ran_out_of_memory(process->handle))
        json_object_set_int_member(event, "oomKillCount", 1);
    connections_emit(process->owner->connections, event);
}

static void finish_if_drained(Process *process)
{
    if (process->state != PROCESS_EXITED || process->out.fd >= 0 || process->err.fd >= 0)
        return;
    if (process->failure)
        emit_failure(process);
    emit_exit(process);
    retire(process);
}

gsize utf8_incomplete_tail(const char *data, gsize size)
{
    for (gsize length = 1; length <= MIN(size, MAX_UTF8_TAIL); length++) {
        guchar byte = data[size - length];
        if (byte < 0x80)
            return 0;
        if (byte >= 0xc0)
            return (gsize)g_utf8_skip[byte] > length ? length : 0;
    }
    return 0;
}

/* Sends one read as an event, and closes the stream at its end. */
static void read_output(Output *output)
{
    static char chunk[MAX_UTF8_TAIL + READ_SIZE];
    ssize_t count = read(output->fd, chunk + output->tail_size, READ_SIZE);
    if (count < 0 && (errno == EAGAIN || errno == EINTR))
        return;
    if (count < 0 && !output->process->failure)
        server_log("cannot read a process's output", g_strerror(errno));
    memcpy(chunk, output->tail, output->tail_size);
    gsize size = output->tail_size + (gsize)MAX(count, 0);
    output->tail_size = count > 0 ? utf8_incomplete_tail(chunk, size) : 0;
    size -= output->tail_size;
    memcpy(output->tail, chunk + size, output->tail_size);
    if (size > 0)
        emit_output(output, chunk, size);
    if (count <= 0)
        close_output(output);
}

static void on_output(gpointer data)
{
    Output *output = data;
    read_output(output);
    finish_if_drained(output->process);
}

static void write_input(gpointer data)
{
    Input *input = data;
    for (GBytes *next; (next = g_queue_peek_head(&input->queue));) {
        gsize size;
        const char *bytes = g_bytes_get_data(next, &size);
        ssize_t count = write(input->fd, bytes + input->sent, size - input->sent);
        if (count < 0 && (errno == EAGAIN || errno == EINTR))
            break;
        /* The process has closed its input. The next writeStdin says so. */
        if (count < 0) {
            close_input(input);
            return;
        }
        input->size -= (gsize)count;
        input->sent += (gsize)count;
        if (input->sent < size)
            continue;
        input->sent = 0;
        g_bytes_unref(g_queue_pop_head(&input->queue));
    }
    watch_set(input->watch, input->queue.length > 0 ? G_IO_OUT : 0);
}

bool process_write(Process *process, GBytes *data, GError **error)
{
    Input *input = &process->input;
    bool is_open = process->state == PROCESS_RUNNING && input->fd >= 0;
    if (!is_open && process->state != PROCESS_STARTING)
        return fail(error, BERTH_ERROR_NOT_FOUND, "the process has ended, or closed its input");
    gsize size = g_bytes_get_size(data);
    if (size > MAX_WAITING_INPUT - input->size)
        return fail(error, BERTH_ERROR_BUSY,
                    "the process has 64 MiB of input that it has not read; try again");
    if (size == 0)
        return true;
    input->size += size;
    g_queue_push_tail(&input->queue, g_bytes_ref(data));
    if (is_open)
        write_input(input);
    return true;
}

void process_signal(Process *process, int number)
{
    if (process->state == PROCESS_RUNNING)
        berth_process_send_signal(process->handle, number);
    else if (process->state == PROCESS_STARTING && process->early_signal != SIGKILL)
        process->early_signal = number;
}

static void update_output_watch(Output *output)
{
    if (output->watch)
        watch_set(output->watch, output->process->owner->paused ? 0 : G_IO_IN);
}

static void update_output_watches(gpointer id, gpointer value, gpointer unused)
{
    Process *process = value;
    update_output_watch(&process->out);
    update_output_watch(&process->err);
}

void processes_pause_output(Processes *processes, bool paused)
{
    processes->paused = paused;
    g_hash_table_foreach(processes->by_id, update_output_watches, nullptr);
}

/* A sandbox or a keeper that hangs never closes its ends of the pipes, so only what is there is read. */
static void drain_output(Output *output)
{
    for (int reads = 0; reads < MAX_LAST_READS && output->fd >= 0; reads++)
        read_output(output);
    close_output(output);
}

static void on_exited(GObject *handle, GAsyncResult *result, gpointer data)
{
    Process *process = data;
    if (!berth_process_wait_finish(process->handle, result, &process->status, &process->failure))
        process->status = exit_status_of(process->failure);
    if (process->failure || berth_process_was_abandoned(process->handle)) {
        drain_output(&process->out);
        drain_output(&process->err);
    }
    process->state = PROCESS_EXITED;
    finish_if_drained(process);
}

static int take_stream(Process *process, int number)
{
    int fd = berth_process_take_fd(process->handle, number);
    set_nonblocking(fd);
    return fd;
}

static void attach_output(Output *output, int number)
{
    output->fd = take_stream(output->process, number);
    output->watch = watch_new(output->fd, 0, on_output, output);
    update_output_watch(output);
}

void process_attach(Process *process)
{
    if (!process->handle) {
        close_input(&process->input);
        g_hash_table_remove(process->owner->by_id, process->id);
        return;
    }
    process->state = PROCESS_RUNNING;
    process->input.fd = take_stream(process, STDIN_FILENO);
    process->input.watch = watch_new(process->input.fd, 0, write_input, &process->input);
    attach_output(&process->out, STDOUT_FILENO);
    attach_output(&process->err, STDERR_FILENO);
    berth_process_wait_async(process->handle, nullptr, on_exited, process);
    write_input(&process->input);
    if (process->early_signal)
        process_signal(process, process->early_signal);
}
