/* A spawned process: its input, and its output and end as events. */
#include "desktop/desktop.h"

#include <signal.h>

#define READ_SIZE ((gsize)128 * 1024)
#define MAX_WAITING_INPUT ((gsize)64 * 1024 * 1024)
#define MAX_REMEMBERED 4096
#define MAX_LAST_READS 8

static void close_stream(Process *process, int number)
{
    watch_clear(&process->watches[number]);
    close_fd(&process->fds[number]);
    if (number == STDIN_FILENO)
        g_queue_clear_full(&process->input, (GDestroyNotify)g_bytes_unref);
}

static void process_clear(gpointer data)
{
    Process *process = data;
    g_queue_clear_full(&process->input, (GDestroyNotify)g_bytes_unref);
    g_string_free(process->partial[STDOUT_FILENO], true);
    g_string_free(process->partial[STDERR_FILENO], true);
    g_hash_table_unref(process->wanted);
    g_clear_error(&process->failure);
    g_free(process->id);
}

void process_release(gpointer process)
{
    g_atomic_rc_box_release_full(process, process_clear);
}

Process *process_new(Server *server, const char *id, Session *session)
{
    Process *process = g_atomic_rc_box_new(Process);
    *process = (Process){server,
                         g_strdup(id),
                         session,
                         mounts_new(),
                         .fds = {-1, -1, -1},
                         .partial = {nullptr, g_string_new(nullptr), g_string_new(nullptr)}};
    g_hash_table_replace(server->processes, process->id, g_atomic_rc_box_acquire(process));
    return process;
}

static void retire(Process *process)
{
    Server *server = process->server;
    process->over = true;
    close_stream(process, STDIN_FILENO);
    g_clear_object(&process->handle);
    g_mutex_lock(&server->lock);
    g_ptr_array_remove(process->session->live, process);
    g_mutex_unlock(&server->lock);
    g_queue_push_tail(&server->finished, g_strdup(process->id));
    g_autofree char *oldest =
        server->finished.length > MAX_REMEMBERED ? g_queue_pop_head(&server->finished) : nullptr;
    const Process *old = oldest ? g_hash_table_lookup(server->processes, oldest) : nullptr;
    if (old && old->over)
        g_hash_table_remove(server->processes, oldest);
}

static void emit_output(Process *process, int number, const char *data, gsize size)
{
    GString *event = g_string_sized_new(size + size / 8 + 128);
    json_append(event, "{'type':%s,'id':%s,'data':", number == STDOUT_FILENO ? "stdout" : "stderr",
                process->id);
    append_json_string(event, data, size);
    server_emit(process->server, g_string_append_c(event, '}'));
}

/* A command that is missing says so as a shell would. Anything else is a failure of the sandbox. */
static void emit_failure(Process *process)
{
    if (process->status != EXIT_BERTH_FAILED) {
        g_autofree char *line = g_strconcat(process->failure->message, "\n", nullptr);
        emit_output(process, STDERR_FILENO, line, strlen(line));
        return;
    }
    GString *event = g_string_new(nullptr);
    json_append(event, "{'type':'error','id':%s,'message':%s,'fatal':true}", process->id,
                process->failure->message);
    server_emit(process->server, event);
}

static void finish_if_drained(Process *process)
{
    if (!process->exited || process->fds[STDOUT_FILENO] >= 0 || process->fds[STDERR_FILENO] >= 0)
        return;
    if (process->failure)
        emit_failure(process);
    const char *signal_name = sigabbrev_np(berth_process_get_signal(process->handle));
    GString *event = g_string_new(nullptr);
    json_append(event, "{'type':'exit','id':%s,'exitCode':%d", process->id, (gint64)process->status);
    if (berth_process_get_signal(process->handle) && signal_name)
        json_append(event, ",'signal':'SIG%j'", signal_name);
    if (berth_process_ran_out_of_memory(process->handle))
        json_append(event, ",'oomKillCount':1");
    server_emit(process->server, g_string_append_c(event, '}'));
    retire(process);
}

/* How many bytes at the end begin a character that is not yet whole. */
static gsize split_tail(const char *data, gsize size)
{
    for (gsize length = 1; length <= MIN(size, 3); length++)
        if ((guchar)data[size - length] >= 0xc0)
            return (gsize)g_utf8_skip[(guchar)data[size - length]] > length ? length : 0;
    return 0;
}

static void read_output(Process *process, int number)
{
    static char chunk[READ_SIZE + 4];
    GString *partial = process->partial[number];
    ssize_t count = read(process->fds[number], chunk + partial->len, READ_SIZE);
    if (count < 0 && (errno == EAGAIN || errno == EINTR))
        return;
    gsize size = partial->len + (gsize)MAX(count, 0);
    memcpy(chunk, partial->str, partial->len);
    gsize held = count > 0 ? split_tail(chunk, size) : 0;
    g_string_append_len(g_string_truncate(partial, 0), chunk + size - held, (gssize)held);
    if (size > held)
        emit_output(process, number, chunk, size - held);
    if (count <= 0) {
        close_stream(process, number);
        finish_if_drained(process);
    }
}

static void on_stdout(gpointer process)
{
    read_output(process, STDOUT_FILENO);
}

static void on_stderr(gpointer process)
{
    read_output(process, STDERR_FILENO);
}

static void write_input(gpointer data)
{
    Process *process = data;
    for (GBytes *next; (next = g_queue_peek_head(&process->input));) {
        gsize size;
        const char *bytes = g_bytes_get_data(next, &size);
        ssize_t count =
            write(process->fds[STDIN_FILENO], bytes + process->input_sent, size - process->input_sent);
        if (count < 0 && (errno == EAGAIN || errno == EINTR))
            break;
        if (count < 0) {
            close_stream(process, STDIN_FILENO);
            return;
        }
        process->input_size -= (gsize)count;
        process->input_sent = (process->input_sent + (gsize)count) % size;
        if (process->input_sent == 0)
            g_bytes_unref(g_queue_pop_head(&process->input));
    }
    watch_set(process->watches[STDIN_FILENO], process->input.length > 0 ? G_IO_OUT : 0);
}

bool process_write(Process *process, GBytes *data, GError **error)
{
    g_autoptr(GBytes) owned = data;
    if (process->exited || process->over || (process->started && process->fds[STDIN_FILENO] < 0))
        return fail(error, BERTH_ERROR_NOT_FOUND, "the process has ended, or closed its input");
    if (process->input_size + g_bytes_get_size(data) > MAX_WAITING_INPUT)
        return fail(error, BERTH_ERROR_BUSY,
                    "the process has 64 MiB of input that it has not read; try again");
    process->input_size += g_bytes_get_size(data);
    if (g_bytes_get_size(data) > 0)
        g_queue_push_tail(&process->input, g_steal_pointer(&owned));
    if (process->started)
        write_input(process);
    return true;
}

void process_signal(Process *process, int number)
{
    if (!process->started)
        process->early_signal = number;
    else if (!process->exited)
        berth_process_send_signal(process->handle, number);
}

static void pace(gpointer id, gpointer value, gpointer unused)
{
    const Process *process = value;
    for (int number = STDOUT_FILENO; number <= STDERR_FILENO; number++)
        if (process->watches[number])
            watch_set(process->watches[number], process->server->congested ? 0 : G_IO_IN);
}

void processes_pace(Server *server)
{
    g_hash_table_foreach(server->processes, pace, nullptr);
}

static void on_exited(GObject *handle, GAsyncResult *result, gpointer data)
{
    Process *process = data;
    if (!berth_process_wait_finish(process->handle, result, &process->status, &process->failure))
        process->status = exit_status_of(process->failure);
    /* A sandbox that hangs never closes its ends of the pipes, so only what is there is read. */
    for (int number = STDOUT_FILENO; process->failure && number <= STDERR_FILENO; number++) {
        for (int reads = 0; reads < MAX_LAST_READS && process->fds[number] >= 0; reads++)
            read_output(process, number);
        close_stream(process, number);
    }
    process->exited = true;
    finish_if_drained(process);
}

void process_attach(Process *process)
{
    static const WatchFunc handlers[] = {write_input, on_stdout, on_stderr};
    if (!process->handle) {
        retire(process);
        g_hash_table_remove(process->server->processes, process->id);
        return;
    }
    process->started = true;
    for (int number = 0; number < 3; number++) {
        process->fds[number] = berth_process_take_fd(process->handle, number);
        set_nonblocking(process->fds[number]);
        process->watches[number] = watch_new(process->fds[number], 0, handlers[number], process);
    }
    pace(nullptr, process, nullptr);
    berth_process_wait_async(process->handle, nullptr, on_exited, process);
    write_input(process);
    if (process->early_signal)
        process_signal(process, process->early_signal);
}
