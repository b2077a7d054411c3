/* MCP's stdio transport: splits stdin into lines, and ends the server when the client has gone. */
#include "mcp/mcp.h"

#include "mcp/protocol.h"

#include <poll.h>

static constexpr gsize MAX_LINE_SIZE = (gsize)64 * 1024 * 1024;
/* For a client that closes its end and still reads, as a shell pipeline does. */
static constexpr gint64 LAST_CALLS_US = (gint64)10 * G_USEC_PER_SEC;
static constexpr int LAST_CALLS_CHECK_MS = 5;

typedef struct {
    Protocol *protocol;
    GString *line;
    bool too_long; /* the rest of this line is dropped */
} LineReader;

static void extend_line(LineReader *reader, const char *data, gsize size)
{
    if (reader->line->len + size > MAX_LINE_SIZE)
        reader->too_long = true;
    if (!reader->too_long)
        g_string_append_len(reader->line, data, (gssize)size);
}

static void end_line(LineReader *reader)
{
    GString *line = reader->line;
    if (reader->too_long)
        protocol_refuse_line(reader->protocol, "a message can have at most 64 MiB");
    else if (strspn(line->str, " \t\r") < line->len)
        protocol_serve_line(reader->protocol, line->str, line->len);
    g_string_truncate(line, 0);
    reader->too_long = false;
}

static void split_lines(LineReader *reader, const char *data, gsize size)
{
    const char *end = data + size;
    for (const char *stop; (stop = memchr(data, '\n', (gsize)(end - data))); data = stop + 1) {
        extend_line(reader, data, (gsize)(stop - data));
        end_line(reader);
    }
    extend_line(reader, data, (gsize)(end - data));
}

/* Returns when stdin ends, or nobody reads stdout any more. */
[[nodiscard]] static bool read_messages(Protocol *protocol, GError **error)
{
    g_autoptr(GString) line = g_string_new(nullptr);
    LineReader reader = {.protocol = protocol, .line = line};
    char chunk[65536];
    while (output_errno(protocol->output) == 0) {
        struct pollfd input = {.fd = STDIN_FILENO, .events = POLLIN};
        int ready = poll(&input, 1, calls_send_progress(protocol->calls));
        if (ready < 0 && errno != EINTR)
            return fail_errno(error, "cannot wait for the MCP client");
        if (ready <= 0)
            continue;
        ssize_t count = read(STDIN_FILENO, chunk, sizeof chunk);
        if (count > 0) {
            split_lines(&reader, chunk, (gsize)count);
        } else if (count == 0 || errno == ECONNRESET) {
            end_line(&reader);
            break;
        } else if (errno != EINTR && errno != EAGAIN) {
            return fail_errno(error, "cannot read from the MCP client");
        }
    }
    return true;
}

static void await_last_calls(Protocol *protocol)
{
    gint64 deadline = g_get_monotonic_time() + LAST_CALLS_US;
    while (calls_are_running(protocol->calls) && g_get_monotonic_time() < deadline) {
        /* With no events asked for, poll() reports only that the reader has gone. */
        struct pollfd output = {.fd = STDOUT_FILENO};
        if (output_errno(protocol->output) != 0 || poll(&output, 1, LAST_CALLS_CHECK_MS) > 0)
            return;
    }
}

[[nodiscard]] static bool serve(Output *output, LazyWorkspace *workspace, GError **error)
{
    g_autoptr(Elicitations) elicitations = elicitations_new(output);
    g_autoptr(Calls) calls = calls_new(output, workspace, elicitations);
    Protocol protocol = {
        .output = output,
        .workspace = workspace,
        .elicitations = elicitations,
        .calls = calls,
    };
    bool success = read_messages(&protocol, error);
    if (success)
        await_last_calls(&protocol);
    /* Or calls_free() would wait for a call that waits for the start. */
    lazy_workspace_cancel_start(workspace);
    return success;
}

bool mcp_serve(BerthWorkspace *workspace, BerthOptions *options, GError **error)
{
    g_autoptr(Output) output = output_new(STDOUT_FILENO);
    g_autoptr(LazyWorkspace) lazy = lazy_workspace_new(workspace, options);
    if (!serve(output, lazy, error))
        return false;
    errno = output_errno(output);
    /* A client may leave without reading its last answers. */
    if (errno == 0 || errno == EPIPE || errno == ECONNRESET)
        return true;
    return fail_errno(error, "cannot write to the MCP client");
}
