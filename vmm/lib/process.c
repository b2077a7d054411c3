#include "lib/private.h"

#include "policy/values.h"
#include "workspace/places.h"

struct _BerthProcess {
    GObject parent;
    BerthWorkspace *workspace;
    Channel *channel;
    GMutex sending; /* a channel's two directions share nothing */
    int fds[3];
    char *program;
};

G_DEFINE_FINAL_TYPE(BerthProcess, berth_process, G_TYPE_OBJECT)

static void finalize(GObject *object)
{
    BerthProcess *process = BERTH_PROCESS(object);
    for (int number = 0; number < 3; number++)
        close_fd(&process->fds[number]);
    channel_free(process->channel);
    g_object_unref(process->workspace);
    g_mutex_clear(&process->sending);
    g_free(process->program);
    G_OBJECT_CLASS(berth_process_parent_class)->finalize(object);
}

static void berth_process_class_init(BerthProcessClass *class)
{
    G_OBJECT_CLASS(class)->finalize = finalize;
}

static void berth_process_init(BerthProcess *process)
{
    process->fds[0] = process->fds[1] = process->fds[2] = -1;
}

static const char *const terminal_variables[] = {"TERM", "COLORTERM", NULL};

/* umask() can be read only by setting it, which other threads would see. */
static guint current_umask(void)
{
    g_autofree char *status = NULL;
    const char *line =
        g_file_get_contents("/proc/self/status", &status, NULL, NULL) ? strstr(status, "\nUmask:") : NULL;
    return line ? (guint)g_ascii_strtoull(line + strlen("\nUmask:"), NULL, 8) : 022;
}

/* Only pipes go in: through /proc a command could reopen a file with more rights, and type into a terminal.
 */
static gboolean send_command(BerthProcess *process, const Command *command, GError **error)
{
    g_autoptr(GVariant) packed = g_variant_ref_sink(record_pack(command));
    if (g_variant_get_size(packed) > FRAME_MAX_SIZE)
        return fail(error, BERTH_ERROR_INVALID, TOO_LARGE_MESSAGE);
    guint count = command_stream_count(command);
    g_auto(Message) far_ends = {0};
    for (int ends[2]; far_ends.n_fds < count; far_ends.n_fds++) {
        if (!make_pipe(ends, error))
            return FALSE;
        process->fds[far_ends.n_fds] = ends[far_ends.n_fds == STDIN_FILENO];
        far_ends.fds[far_ends.n_fds] = ends[far_ends.n_fds != STDIN_FILENO];
    }
    far_ends.n_fds = 0;
    /* When this fails, waiting tells why. */
    channel_send(process->channel, MSG_SPAWN, packed, far_ends.fds, count, NULL);
    return TRUE;
}

BerthProcess *process_start(BerthWorkspace *workspace, Channel *channel, const Command *settings,
                            const char *const *argv, GError **error)
{
    g_autoptr(BerthProcess) process = g_object_new(BERTH_TYPE_PROCESS, NULL);
    process->workspace = g_object_ref(workspace);
    process->channel = channel;
    process->program = g_strdup(argv[0]);
    g_autoptr(Command) command = record_copy(settings);
    for (; *argv; argv++)
        strings_add(command->argv, *argv, NULL);
    for (const char *const *name = terminal_variables; command->flags & COMMAND_TERMINAL && *name; name++)
        if (g_getenv(*name))
            g_ptr_array_insert(command->env, 0, g_strconcat(*name, "=", g_getenv(*name), NULL));
    command->umask = current_umask();
    command->host_directory = getcwd(NULL, 0);
    command->host_path = g_strdup(g_getenv("PATH"));
    if (command->flags & COMMAND_DETACH)
        command->flags = COMMAND_DETACH;
    return send_command(process, command, error) ? g_steal_pointer(&process) : NULL;
}

int berth_process_take_fd(BerthProcess *process, int number)
{
    g_return_val_if_fail(number >= 0 && number < 3, -1);
    return g_steal_fd(&process->fds[number]);
}

static void send_control(BerthProcess *process, MessageType type, GVariant *body)
{
    g_mutex_lock(&process->sending);
    channel_send(process->channel, type, body, NULL, 0, NULL);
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
    g_autofree char *absolute = found ? g_canonicalize_filename(found, NULL) : NULL;
    g_autofree char *real = found ? path_resolve(found) : NULL;
    g_autoptr(GString) options = g_string_new(NULL);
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

gboolean berth_process_wait(BerthProcess *process, int *status, GCancellable *cancellable, GError **error)
{
    g_auto(Message) answer = {0};
    GError *failure = NULL;
    if (!keeper_receive(process->workspace, process->channel, &answer, cancellable, &failure)) {
        if (g_error_matches(failure, BERTH_ERROR, BERTH_ERROR_COMMAND_NOT_FOUND))
            suggest_share(process->program, failure);
        g_propagate_error(error, failure);
        return FALSE;
    }
    guint8 code = 0;
    guint32 flags = 0;
    if (answer.type == MSG_EXITED)
        g_variant_get(answer.body, "(yu)", &code, &flags);
    if (flags & EXIT_OUT_OF_MEMORY)
        workspace_notify(process->workspace, BERTH_NOTICE_WARNING,
                         "the command ran out of memory and was killed; raise --memory");
    if (flags & EXIT_TIMED_OUT)
        workspace_notify(process->workspace, BERTH_NOTICE_WARNING, "the command timed out; raise --timeout");
    *status = code;
    return TRUE;
}
