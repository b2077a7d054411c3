/*
 * BerthProcess: one command, as its caller sees it. It has a connection to the keeper, over which go the
 * command, signals and the outcome, and a pipe for each stream. Closing the connection kills the command.
 * There is no thread: whoever waits, in whichever way, calls process_advance().
 */
#include "lib/private.h"

#include <gio/gunixinputstream.h>
#include <gio/gunixoutputstream.h>
#include <glib-unix.h>
#include <poll.h>
#include <signal.h>
#include <sys/socket.h>

static constexpr int STATUS_TIMED_OUT = 124;
static constexpr int STATUS_SIGNAL_BASE = 128;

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
    watchdog_free(process->watchdog);
    g_object_unref(process->workspace);
    g_mutex_clear(&process->lock);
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
    g_mutex_init(&process->lock);
    process->fds[0] = process->fds[1] = process->fds[2] = -1;
}

/* Only pipes go in: through /proc a command could reopen a file with more rights, and type into a terminal.
 */
static bool queue_command(BerthProcess *process, const Command *command, GError **error)
{
    guint count = command_stream_count(command);
    g_auto(Message) far_ends = {};
    for (guint number = 0; number < count; number++) {
        int ends[2];
        if (!make_pipe(ends, error))
            return false;
        bool caller_writes = number == STDIN_FILENO;
        process->fds[number] = ends[caller_writes ? 1 : 0];
        far_ends.fds[far_ends.n_fds++] = ends[caller_writes ? 0 : 1];
    }
    channel_queue(process->channel, MSG_SPAWN, 0, record_pack(command), far_ends.fds, count);
    far_ends.n_fds = 0;
    return true;
}

/* If the keeper has gone or is given up, the wait says so. */
static bool send_queued(BerthProcess *process, GCancellable *cancellable, GError **error)
{
    keeper_flush(process->channel);
    while (channel_backlog(process->channel) > 0) {
        if (!keeper_poll(process->channel, false, watchdog_fd(process->watchdog), cancellable, error))
            return false;
        if (!watchdog_check(process->watchdog, process->channel))
            break;
        keeper_flush(process->channel);
    }
    return true;
}

BerthProcess *process_start(BerthWorkspace *workspace, Channel *channel, Watchdog *watchdog,
                            const Command *command, GCancellable *cancellable, GError **error)
{
    g_autoptr(BerthProcess) process = g_object_new(BERTH_TYPE_PROCESS, nullptr);
    process->workspace = g_object_ref(workspace);
    process->channel = channel;
    process->watchdog = watchdog;
    if (g_cancellable_set_error_if_cancelled(cancellable, error))
        return nullptr;
    /* Arguments and values may be secrets. */
    g_debug("asking the keeper to run %s, with %u arguments and %u variables",
            (char *)command->argv->pdata[0], command->argv->len - 1, command->env->len);
    if (!queue_command(process, command, error) || !send_queued(process, cancellable, error))
        return nullptr;
    return g_steal_pointer(&process);
}

static gpointer get_stream(BerthProcess *process, int number)
{
    int fd = g_steal_fd(&process->fds[number]);
    if (fd < 0)
        return process->streams[number];
    /* Or a large asynchronous write would block. */
    set_nonblocking(fd);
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

/* Neither of these two waits: what the keeper does not take now is sent while the caller waits for the exit.
 */
void berth_process_send_signal(BerthProcess *process, int number)
{
    g_mutex_lock(&process->lock);
    channel_queue(process->channel, MSG_SIGNAL, 0, g_variant_new_int32(number), nullptr, 0);
    keeper_flush(process->channel);
    watchdog_note_signal(process->watchdog, number);
    g_mutex_unlock(&process->lock);
}

void berth_process_resize(BerthProcess *process, guint rows, guint columns)
{
    g_mutex_lock(&process->lock);
    channel_queue(process->channel, MSG_RESIZE, 0, g_variant_new("(qq)", rows, columns), nullptr, 0);
    keeper_flush(process->channel);
    g_mutex_unlock(&process->lock);
}

typedef enum : guint8 {
    EVENT_NONE,    /* nothing more for now */
    EVENT_MESSAGE, /* the command goes on */
    EVENT_OUTCOME, /* only one thread gets this */
} Event;

/* Takes `failure`. */
static Event end_with_failure(BerthProcess *process, GError *failure)
{
    process->failure = failure;
    process->status = exit_status_of(failure);
    return EVENT_OUTCOME;
}

static Event abandon(BerthProcess *process)
{
    int number = watchdog_signal(process->watchdog);
    process->abandoned = true;
    process->status = number ? STATUS_SIGNAL_BASE + number : STATUS_TIMED_OUT;
    process->flags |= number ? EXIT_SIGNALLED : EXIT_TIMED_OUT;
    return EVENT_OUTCOME;
}

static Event take_message(BerthProcess *process, const Message *message)
{
    if (watchdog_take_answer(process->watchdog, message) || message->type == MSG_NOTICE ||
        message->type == MSG_INPUT_ENDED)
        return EVENT_MESSAGE;
    if (message->type == MSG_ERROR)
        return end_with_failure(process, error_from_body(message->body));
    /* Any other answer means that a detached command has started, or that a folder is shared. */
    guint8 status = 0;
    if (message->type == MSG_EXITED)
        g_variant_get(message->body, "(yu)", &status, &process->flags);
    process->status = status;
    return EVENT_OUTCOME;
}

static Event read_event(BerthProcess *process, Message *message)
{
    g_autoptr(GError) lost = nullptr;
    if (keeper_next(process->channel, message, &lost))
        return take_message(process, message);
    if (!watchdog_check(process->watchdog, process->channel))
        return abandon(process);
    if (lost)
        return end_with_failure(process, g_steal_pointer(&lost));
    keeper_flush(process->channel);
    return EVENT_NONE;
}

static Event next_event(BerthProcess *process, Message *message)
{
    g_mutex_lock(&process->lock);
    Event event = process->over ? EVENT_NONE : read_event(process, message);
    if (event == EVENT_OUTCOME)
        process->over = true;
    g_mutex_unlock(&process->lock);
    return event;
}

static void announce_exit(BerthProcess *process)
{
    /* From now on the socket is readable, which wakes whoever else waits. */
    shutdown(channel_fd(process->channel), SHUT_RD);
    debug_relay_flush();
    if (process->flags & EXIT_OUT_OF_MEMORY)
        notify(process->workspace, BERTH_NOTICE_WARNING,
               "the command ran out of memory and was killed; raise --memory");
    if (process->abandoned)
        notify(process->workspace, BERTH_NOTICE_WARNING,
               "the command %s, and may still be running: " KEEPER_SILENT_MESSAGE "%s",
               process->flags & EXIT_TIMED_OUT ? "timed out" : "was told to end",
               process->workspace->name ? KEEPER_SILENT_REMEDY : "");
    else if (process->flags & EXIT_TIMED_OUT)
        notify(process->workspace, BERTH_NOTICE_WARNING, "the command timed out; raise --timeout");
    if (!process->watch)
        g_signal_emit_by_name(process, "exited", process->status);
}

/* Signals are emitted without the lock, since their handlers may call back. */
bool process_advance(BerthProcess *process)
{
    while (true) {
        g_auto(Message) message = {};
        Event event = next_event(process, &message);
        if (event == EVENT_OUTCOME)
            announce_exit(process);
        if (event != EVENT_MESSAGE)
            return process->over;
        if (!keeper_relay_notice(process->workspace, &message) && message.type == MSG_INPUT_ENDED)
            berth_process_send_signal(process, SIGNAL_GO_AHEAD);
    }
}

/* Takes `child`. */
static void wake_also_for(GSource *source, GSource *child)
{
    g_source_set_dummy_callback(child);
    g_source_add_child_source(source, child);
    g_source_unref(child);
}

/* Is ready whenever process_advance() has something to do. */
static GSource *process_source_new(const BerthProcess *process)
{
    GSource *source = g_unix_fd_source_new(channel_fd(process->channel), G_IO_IN);
    wake_also_for(source, g_unix_fd_source_new(watchdog_fd(process->watchdog), G_IO_IN));
    return source;
}

static gboolean on_watched(int fd, GIOCondition condition, gpointer reference)
{
    g_autoptr(BerthProcess) process = g_weak_ref_get(reference);
    if (!process)
        return G_SOURCE_REMOVE;
    if (!process_advance(process))
        return G_SOURCE_CONTINUE;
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
    process->watch = process_source_new(process);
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
    int cancel_fd = g_cancellable_get_fd(cancellable);
    struct pollfd fds[] = {
        {channel_fd(process->channel), POLLIN, 0},
        {watchdog_fd(process->watchdog), POLLIN, 0},
        {cancel_fd, POLLIN, 0},
    };
    bool over = process_advance(process);
    while (!over && !g_cancellable_set_error_if_cancelled(cancellable, error)) {
        /* An interruption only causes another look. */
        (void)poll(fds, G_N_ELEMENTS(fds), -1);
        over = process_advance(process);
    }
    if (cancel_fd >= 0)
        g_cancellable_release_fd(cancellable);
    if (!over)
        return false;
    return give_outcome(process, status, error);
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
    g_autoptr(GSource) source = process_source_new(process);
    wake_also_for(source, g_cancellable_source_new(cancellable));
    g_task_attach_source(task, source, G_SOURCE_FUNC(on_awaited));
}

gboolean berth_process_wait_finish(BerthProcess *process, GAsyncResult *result, int *status, GError **error)
{
    if (!g_task_propagate_boolean(G_TASK(result), error))
        return false;
    return give_outcome(process, status, error);
}

int berth_process_get_signal(BerthProcess *process)
{
    return process->flags & EXIT_SIGNALLED ? MAX(process->status - STATUS_SIGNAL_BASE, 0) : 0;
}

gboolean berth_process_was_abandoned(BerthProcess *process)
{
    return process->abandoned;
}

gboolean berth_process_was_cut(BerthProcess *process)
{
    return (process->flags & EXIT_CUT) != 0;
}

gboolean berth_process_ran_out_of_memory(BerthProcess *process)
{
    return (process->flags & EXIT_OUT_OF_MEMORY) != 0;
}
