#include "lib/private.h"

#include "util/places.h"
#include "util/values.h"

#include <gio/gunixinputstream.h>
#include <gio/gunixoutputstream.h>
#include <glib-unix.h>
#include <poll.h>
#include <signal.h>
#include <sys/socket.h>

G_DEFINE_FINAL_TYPE(BerthProcess, berth_process, G_TYPE_OBJECT)

static void finalize(GObject *object)
{
    BerthProcess *process = BERTH_PROCESS(object);
    if (process->watch)
        g_source_destroy(process->watch);
    g_clear_pointer(&process->watch, g_source_unref);
    /* First, so that the command is known to be abandoned before its input ends. */
    channel_free(process->channel);
    for (int number = 0; number < 3; number++) {
        close_fd(&process->fds[number]);
        g_clear_object(&process->streams[number]);
    }
    g_clear_error(&process->failure);
    g_mutex_clear(&process->receiving);
    g_object_unref(process->workspace);
    g_mutex_clear(&process->sending);
    g_free(process->program);
    G_OBJECT_CLASS(berth_process_parent_class)->finalize(object);
}

static void berth_process_class_init(BerthProcessClass *class)
{
    G_OBJECT_CLASS(class)->finalize = finalize;
    g_signal_new("exited", BERTH_TYPE_PROCESS, G_SIGNAL_RUN_LAST, 0, nullptr, nullptr, nullptr, G_TYPE_NONE,
                 1, G_TYPE_INT);
}

static void berth_process_init(BerthProcess *process)
{
    process->fds[0] = process->fds[1] = process->fds[2] = -1;
}

/* Only pipes go in: through /proc a command could reopen a file with more rights, and type into a terminal.
 */
static bool send_command(BerthProcess *process, const Command *command, GError **error)
{

    guint count = command_stream_count(command);
    g_auto(Message) far_ends = {0};
    for (int ends[2]; far_ends.n_fds < count; far_ends.n_fds++) {
        if (!make_pipe(ends, error))
            return false;
        process->fds[far_ends.n_fds] = ends[far_ends.n_fds == STDIN_FILENO];
        far_ends.fds[far_ends.n_fds] = ends[far_ends.n_fds != STDIN_FILENO];
    }
    far_ends.n_fds = 0;
    /* When this fails, waiting tells why. */
    channel_send(process->channel, MSG_SPAWN, record_pack(command), far_ends.fds, count, nullptr);
    return true;
}

BerthProcess *process_start(BerthWorkspace *workspace, Channel *channel, const Command *command,
                            GError **error)
{
    g_autoptr(BerthProcess) process = g_object_new(BERTH_TYPE_PROCESS, nullptr);
    process->workspace = g_object_ref(workspace);
    process->channel = channel;
    process->program = g_strdup(command->argv->pdata[0]);
    return send_command(process, command, error) ? g_steal_pointer(&process) : nullptr;
}

static gpointer get_stream(BerthProcess *process, int number)
{
    int fd = g_steal_fd(&process->fds[number]);
    /* Or a large asynchronous write would block. */
    if (fd >= 0)
        set_nonblocking(fd);
    if (fd >= 0)
        process->streams[number] = number == STDIN_FILENO ? G_OBJECT(g_unix_output_stream_new(fd, true))
                                                          : G_OBJECT(g_unix_input_stream_new(fd, true));
    return process->streams[number];
}

GOutputStream *berth_process_get_stdin(BerthProcess *process)
{
    return get_stream(process, STDIN_FILENO);
}

GInputStream *berth_process_get_stdout(BerthProcess *process)
{
    return get_stream(process, STDOUT_FILENO);
}

GInputStream *berth_process_get_stderr(BerthProcess *process)
{
    return get_stream(process, STDERR_FILENO);
}

int berth_process_take_fd(BerthProcess *process, int number)
{
    g_return_val_if_fail(number >= 0 && number < 3, -1);
    return g_steal_fd(&process->fds[number]);
}

static void send_control(BerthProcess *process, MessageType type, GVariant *body)
{
    g_mutex_lock(&process->sending);
    channel_send(process->channel, type, body, nullptr, 0, nullptr);
    g_mutex_unlock(&process->sending);
}

void berth_process_send_signal(BerthProcess *process, int number)
{
    send_control(process, MSG_SIGNAL, g_variant_new_int32(number));
}

void berth_process_resize(BerthProcess *process, guint rows, guint columns)
{
    send_control(process, MSG_RESIZE, g_variant_new("(qq)", rows, columns));
}

static void append_share_option(GString *text, const char *file)
{
    g_autofree char *folder = g_path_get_dirname(file);
    g_autofree char *word = shell_word(folder);
    if (!is_system_path(folder))
        g_string_append_printf(text, " -v %s:ro", word);
}

/* A program on PATH is often a link into the folder that holds the rest of it. */
static void suggest_share(const char *program, GError *error)
{
    g_autofree char *found = g_find_program_in_path(program);
    g_autofree char *absolute = found ? g_canonicalize_filename(found, nullptr) : nullptr;
    g_autofree char *real = found ? path_resolve(found) : nullptr;
    g_autoptr(GString) options = g_string_new(nullptr);
    if (!real)
        return;
    append_share_option(options, absolute);
    if (strncmp(absolute, real, (gsize)(strrchr(absolute, '/') - absolute) + 1) != 0)
        append_share_option(options, real);
    if (options->len == 0)
        return;
    g_autofree char *message = error->message;
    error->message = g_strdup_printf("%s in the sandbox; the host has it at %s, so add%s", message, absolute,
                                     options->str);
}

/* False when the command goes on. */
static bool take_outcome(BerthProcess *process, const Message *message)
{
    guint8 status = 0;
    if (message->type == MSG_EXITED)
        g_variant_get(message->body, "(yu)", &status, &process->flags);
    if (message->type == MSG_ERROR)
        process->failure = error_from_body(message->body);
    if (g_error_matches(process->failure, BERTH_ERROR, BERTH_ERROR_COMMAND_NOT_FOUND))
        suggest_share(process->program, process->failure);
    process->status = process->failure ? exit_status_of(process->failure) : status;
    return message->type != MSG_NOTICE && message->type != MSG_INPUT_ENDED;
}

/* False when there is nothing more for now. Sets `last` for the one thread that gets the outcome. */
static bool next_message(BerthProcess *process, Message *message, bool *last)
{
    [[maybe_unused]] g_autoptr(GMutexLocker) lock = g_mutex_locker_new(&process->receiving);
    g_autoptr(GError) lost = nullptr;
    if (process->over)
        return false;
    if (!channel_next(process->channel, message, &lost) && !lost &&
        !(channel_fill(process->channel, &lost) && channel_next(process->channel, message, &lost)) && !lost)
        return false;
    if (lost) {
        g_autoptr(GError) error = g_error_new(BERTH_ERROR, BERTH_ERROR_BROKEN, KEEPER_ENDED_MESSAGE);
        *message = (Message){.type = MSG_ERROR, .body = g_variant_ref_sink(error_to_body(error))};
    }
    *last = take_outcome(process, message);
    g_atomic_int_set(&process->over, *last);
    return true;
}

static void announce_exit(BerthProcess *process)
{
    /* From now on the socket is readable, which wakes whoever else waits. */
    shutdown(channel_fd(process->channel), SHUT_RD);
    if (process->flags & EXIT_OUT_OF_MEMORY)
        notify(process->workspace, BERTH_NOTICE_WARNING,
               "the command ran out of memory and was killed; raise --memory");
    if (process->flags & EXIT_TIMED_OUT)
        notify(process->workspace, BERTH_NOTICE_WARNING, "the command timed out; raise --timeout");
}

bool process_advance(BerthProcess *process)
{
    bool last = false;
    for (g_auto(Message) message = {0}; next_message(process, &message, &last); message_clear(&message)) {
        if (message.type == MSG_INPUT_ENDED)
            berth_process_send_signal(process, SIGNAL_GO_AHEAD);
        keeper_relay_notice(process->workspace, &message);
    }
    if (last)
        announce_exit(process);
    if (last && !process->watch)
        g_signal_emit_by_name(process, "exited", process->status);
    return g_atomic_int_get(&process->over);
}

static gboolean on_watched(int fd, GIOCondition condition, gpointer reference)
{
    g_autoptr(BerthProcess) process = g_weak_ref_get(reference);
    if (process && !process_advance(process))
        return G_SOURCE_CONTINUE;
    if (process)
        g_signal_emit_by_name(process, "exited", process->status);
    return G_SOURCE_REMOVE;
}

static void free_reference(gpointer reference)
{
    g_weak_ref_clear(reference);
    g_free(reference);
}

void process_watch(BerthProcess *process)
{
    GWeakRef *reference = g_new(GWeakRef, 1);
    g_weak_ref_init(reference, process);
    process->watch = g_unix_fd_source_new(channel_fd(process->channel), G_IO_IN);
    g_source_set_callback(process->watch, G_SOURCE_FUNC(on_watched), reference, free_reference);
    g_source_attach(process->watch, g_main_context_get_thread_default());
}

static bool give_outcome(const BerthProcess *process, int *status, GError **error)
{
    if (process->failure)
        g_propagate_error(error, g_error_copy(process->failure));
    else if (status)
        *status = process->status;
    return !process->failure;
}

gboolean berth_process_wait(BerthProcess *process, int *status, GCancellable *cancellable, GError **error)
{
    struct pollfd fds[] = {{channel_fd(process->channel), POLLIN, 0},
                           {g_cancellable_get_fd(cancellable), POLLIN, 0}};
    bool over;
    while (!(over = process_advance(process)) && !g_cancellable_set_error_if_cancelled(cancellable, error))
        poll(fds, G_N_ELEMENTS(fds), -1);
    if (fds[1].fd >= 0)
        g_cancellable_release_fd(cancellable);
    return over && give_outcome(process, status, error);
}

static gboolean on_awaited(int fd, GIOCondition condition, gpointer task)
{
    if (process_advance(g_task_get_source_object(task)))
        g_task_return_boolean(task, true);
    else if (!g_task_return_error_if_cancelled(task))
        return G_SOURCE_CONTINUE;
    return G_SOURCE_REMOVE;
}

void berth_process_wait_async(BerthProcess *process, GCancellable *cancellable, GAsyncReadyCallback callback,
                              gpointer user_data)
{
    g_autoptr(GTask) task = g_task_new(process, cancellable, callback, user_data);
    g_autoptr(GSource) source = g_unix_fd_source_new(channel_fd(process->channel), G_IO_IN);
    g_autoptr(GSource) cancelled = g_cancellable_source_new(cancellable);
    g_source_set_dummy_callback(cancelled);
    g_source_add_child_source(source, cancelled);
    g_task_attach_source(task, source, G_SOURCE_FUNC(on_awaited));
}

gboolean berth_process_wait_finish(BerthProcess *process, GAsyncResult *result, int *status, GError **error)
{
    return g_task_propagate_boolean(G_TASK(result), error) && give_outcome(process, status, error);
}

int berth_process_get_signal(BerthProcess *process)
{
    return process->flags & EXIT_SIGNALLED ? MAX(process->status - 128, 0) : 0;
}

gboolean berth_process_was_cut(BerthProcess *process)
{
    return (process->flags & EXIT_CUT) != 0;
}

gboolean berth_process_ran_out_of_memory(BerthProcess *process)
{
    return (process->flags & EXIT_OUT_OF_MEMORY) != 0;
}
