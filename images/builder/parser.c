/*
 * Runs the parsing of foreign bytes in a child under parser_filter, where a fault in libarchive or json-glib
 * reaches no file, no network and no other process. The child can only send messages to its parent.
 *
 * Landlock or a mount namespace would let the child write the image by itself. But many supported kernels
 * lack the first, and Ubuntu refuses the second to every program of berth's except the keeper.
 */
#include "builder/builder.h"

#include "seccomp/confine.h"

#include <signal.h>
#include <stdckdint.h>
#include <sys/wait.h>

static constexpr gsize WRITE_SIZE = (gsize)128 * 1024;
static constexpr guint MAX_RESULT_SIZE = 1U << 30;

bool parser_send(Channel *parent, MessageType type, GVariant *body, GError **error)
{
    channel_queue(parent, type, 0, body, nullptr, 0);
    if (channel_backlog(parent) < WRITE_SIZE)
        return true;
    return channel_drain(parent, error);
}

bool parser_send_data(Channel *parent, gint64 offset, const void *data, gsize size, GError **error)
{
    for (gsize sent = 0; sent < size; sent += WRITE_SIZE) {
        gint64 place;
        if (ckd_add(&place, offset, sent))
            return fail(error, BERTH_ERROR_INVALID, "a file in it is impossibly large");
        GVariant *bytes = g_variant_new_from_data(G_VARIANT_TYPE_BYTESTRING, (const char *)data + sent,
                                                  MIN(size - sent, WRITE_SIZE), true, nullptr, nullptr);
        if (!parser_send(parent, MSG_IMAGE_DATA, g_variant_new("(x@ay)", place, bytes), error))
            return false;
    }
    return true;
}

void parser_report_progress(Channel *parent, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    g_autofree char *text = g_strdup_vprintf(format, args);
    va_end(args);
    /* If the parent has gone, the next message finds that out too. */
    (void)channel_send(parent, MSG_NOTICE, g_variant_new("(us)", 0, text), nullptr, 0, nullptr);
}

/* The standard streams are replaced too, since they may be the user's terminal. */
static bool confine_child(int channel, int input, GError **error)
{
    int null = open("/dev/null", O_RDWR);
    if (null < 0)
        return fail_errno(error, "cannot open /dev/null");
    const int streams[] = {input >= 0 ? input : null, null, null};
    for (int fd = 0; fd < (int)G_N_ELEMENTS(streams); fd++)
        if (dup2(streams[fd], fd) < 0)
            return fail_errno(error, "cannot set up the parser's descriptors");
    close_other_fds(channel);
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0)
        return fail_errno(error, "cannot tie the parser's life to its parent's");
    return confine_helper(&parser_filter, nullptr, error);
}

static int run_child(const Parser *parser, int fd, int input, gpointer data)
{
    g_autoptr(GError) error = nullptr;
    g_autoptr(Channel) parent = channel_new(fd, true);
    if (confine_child(fd, input, &error) && parser->parse(parent, data, &error))
        channel_queue(parent, MSG_DONE, 0, nullptr, nullptr, 0);
    else
        channel_queue(parent, MSG_ERROR, 0, error_to_body(error), nullptr, 0);
    return channel_drain(parent, nullptr) ? EXIT_SUCCESS : EXIT_FAILURE;
}

static bool serve_child(const Parser *parser, Channel *child, gpointer data, GError **error)
{
    for (;;) {
        g_auto(Message) message = {};
        if (!channel_receive(child, &message, -1, nullptr))
            return fail(error, BERTH_ERROR_FAILED,
                        "the parser crashed on it; it may be damaged or malicious");
        if (message.type == MSG_DONE)
            return true;
        if (message.type == MSG_ERROR) {
            g_propagate_error(error, error_from_body(message.body));
            return false;
        }
        if (message.type == MSG_NOTICE) {
            const char *text;
            g_variant_get(message.body, "(u&s)", nullptr, &text);
            say(BUILD_PROGRESS_PREFIX, "%.200s", text);
        } else if (!parser->serve(child, &message, data, error)) {
            return false;
        }
    }
}

bool parser_run(const Parser *parser, int input, gpointer data, GError **error)
{
    int ends[2];
    if (!make_socket_pair(ends, error))
        return false;
    g_autoptr(Channel) child = channel_new(ends[0], true);
    auto_fd far_end = ends[1];
    pid_t pid = fork();
    if (pid < 0)
        return fail_errno(error, "cannot start the parser");
    if (pid == 0)
        exit(run_child(parser, far_end, input, data));
    close_fd(&far_end);
    g_debug("the confined parser is process %d", pid);

    bool parsed = serve_child(parser, child, data, error);
    /* Its verdict has been heard, so neither of these has anything to add. */
    if (!parsed)
        (void)kill(pid, SIGKILL);
    (void)TEMP_FAILURE_RETRY(waitpid(pid, nullptr, 0));
    return parsed;
}

typedef struct {
    GBytes *(*compute)(gpointer data, GError **error);
    gpointer data;
    GByteArray *result;
} Computation;

static bool compute_and_send(Channel *parent, gpointer data, GError **error)
{
    const Computation *computation = data;
    g_autoptr(GBytes) result = computation->compute(computation->data, error);
    if (!result)
        return false;
    return parser_send_data(parent, 0, g_bytes_get_data(result, nullptr), g_bytes_get_size(result), error);
}

static bool receive_result(Channel *child, Message *message, gpointer data, GError **error)
{
    const Computation *computation = data;
    if (message->type != MSG_IMAGE_DATA)
        return fail(error, BERTH_ERROR_PROTOCOL, "the parser sent an unexpected message");
    g_autoptr(GVariant) bytes = g_variant_get_child_value(message->body, 1);
    guint total;
    if (ckd_add(&total, computation->result->len, g_variant_get_size(bytes)) || total > MAX_RESULT_SIZE)
        return fail(error, BERTH_ERROR_TOO_LARGE, "it unpacks to more than 1 GiB");
    g_byte_array_append(computation->result, g_variant_get_data(bytes), (guint)g_variant_get_size(bytes));
    return true;
}

GBytes *parser_compute(GBytes *(*compute)(gpointer data, GError **error), gpointer data, GError **error)
{
    static const Parser parser = {compute_and_send, receive_result};
    g_autoptr(GByteArray) result = g_byte_array_new();
    if (!parser_run(&parser, -1, &(Computation){compute, data, result}, error))
        return nullptr;
    return g_byte_array_free_to_bytes(g_steal_pointer(&result));
}
