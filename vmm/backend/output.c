#include "backend/output.h"

#include "base/watch.h"

static constexpr gsize MAX_LINE_LENGTH = 500;
static constexpr guint TAIL_LINES = 30;

struct Output {
    int fd;
    Watch *watch;
    const char *name;
    const OutputHandlers *handlers;
    gpointer data;
    GString *partial;
    GQueue tail;
};

static void finish_line(Output *output)
{
    g_autofree char *line = printable(g_strchomp(output->partial->str));
    g_string_truncate(output->partial, 0);
    if (!*line)
        return;
    if (output->handlers->line && output->handlers->line(line, output->data))
        return;
    g_queue_push_tail(&output->tail, g_steal_pointer(&line));
    if (output->tail.length > TAIL_LINES)
        g_free(g_queue_pop_head(&output->tail));
}

/* False at the end. */
static bool read_available(Output *output)
{
    char chunk[16384];
    ssize_t count = read(output->fd, chunk, sizeof chunk);
    for (ssize_t i = 0; i < count; i++) {
        if (chunk[i] == '\n')
            finish_line(output);
        else if (output->partial->len < MAX_LINE_LENGTH)
            g_string_append_c(output->partial, chunk[i]);
    }
    if (count > 0 || (count < 0 && (errno == EAGAIN || errno == EINTR)))
        return true;
    finish_line(output);
    return false;
}

static void on_readable(gpointer data)
{
    Output *output = data;
    if (read_available(output))
        return;
    watch_clear(&output->watch);
    if (output->handlers->ended)
        output->handlers->ended(output, output->data);
}

Output *output_new(int fd, const char *name, const OutputHandlers *handlers, gpointer data)
{
    Output *output = g_new(Output, 1);
    set_nonblocking(fd);
    *output = (Output){
        .fd = fd, .name = name, .handlers = handlers, .data = data, .partial = g_string_new(nullptr)};
    output->watch = watch_new(fd, G_IO_IN, on_readable, output);
    return output;
}

void output_free(Output *output)
{
    watch_clear(&output->watch);
    close_fd(&output->fd);
    g_string_free(output->partial, true);
    g_queue_clear_full(&output->tail, g_free);
    g_free(output);
}

const char *output_last_line(Output *output)
{
    read_available(output);
    return output->tail.tail ? output->tail.tail->data : "";
}

void output_append_tail(Output *output, GString *message)
{
    read_available(output);
    for (const GList *item = output->tail.head; item; item = item->next)
        g_string_append_printf(message, BERTH_ERROR_DETAIL "%s: %s", output->name, (char *)item->data);
}
