/* What a guest's agent sends, as far as the keeper reads it. */
#include "fuzz.h"

#include "net/allowlist.h"
#include "wire/link.h"

#include <signal.h>
#include <sys/socket.h>

static void read_message(Link *link, Message *message, gpointer closed)
{
    G_GNUC_UNUSED g_autofree char *shown = message->body ? g_variant_print(message->body, FALSE) : NULL;
    g_autoptr(GError) error = message->type == MSG_ERROR ? error_from_body(message->body) : NULL;
    const char *name = error ? error->message : "";
    if (message->type == MSG_LOOK_UP)
        g_variant_get(message->body, "(u^&ay)", NULL, &name);
    g_autofree char *host = host_canonical(name);
    g_autofree char *safe = printable(name);
    g_assert_null(strpbrk(safe, "\033\n\r"));
    g_assert_null(strpbrk(host ? host : "", "\033\n\r /"));
}

static void note_closing(Link *link, const GError *reason, gpointer closed)
{
    *(gboolean *)closed = TRUE;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const LinkHandlers handlers = {read_message, note_closing};
    int ends[2], output[2];
    gboolean closed = FALSE;
    signal(SIGPIPE, SIG_IGN);
    g_assert_true(make_socket_pair(ends, NULL) && make_pipe(output, NULL));
    auto_fd peer = ends[1];
    G_GNUC_UNUSED auto_fd reader = output[0];
    Link *link = link_new(channel_new(ends[0], FALSE), &handlers, &closed);
    link_send_fds(link, MSG_DONE, 1, NULL, &output[1], 1);
    g_assert_true(write_all(peer, data, MIN(size, 65536)));
    shutdown(peer, SHUT_WR);
    while (!closed)
        g_main_context_iteration(NULL, TRUE);
    link_free(link);
    return 0;
}
