/* What a guest's agent sends, as far as the keeper reads it. */
#include "fuzz.h"

#include "net/allowlist.h"
#include "wire/link.h"

#include <signal.h>
#include <sys/socket.h>

static void read_message(Link *link, Message *message, gpointer closed)
{
    [[maybe_unused]] g_autofree char *shown = message->body ? g_variant_print(message->body, false) : nullptr;
    g_autoptr(GError) error = message->type == MSG_ERROR ? error_from_body(message->body) : nullptr;
    const char *name = error ? error->message : "";
    if (message->type == MSG_LOOK_UP)
        g_variant_get(message->body, "(u^&ay)", nullptr, &name);
    g_autofree char *host = host_canonical(name);
    g_autofree char *safe = printable(name);
    g_assert_null(strpbrk(safe, "\033\n\r"));
    g_assert_null(strpbrk(host ? host : "", "\033\n\r /"));
}

static void note_closing(Link *link, const GError *reason, gpointer closed)
{
    *(bool *)closed = true;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const LinkHandlers handlers = {read_message, note_closing};
    int ends[2], output[2];
    bool closed = false;
    g_assert_true(signal(SIGPIPE, SIG_IGN) != SIG_ERR);
    g_assert_true(make_socket_pair(ends, nullptr));
    g_assert_true(make_pipe(output, nullptr));
    auto_fd peer = ends[1];
    [[maybe_unused]] auto_fd reader = output[0];
    Link *link = link_new(channel_new(ends[0], false), &handlers, &closed);
    link_send_fds(link, MSG_DONE, 1, nullptr, &output[1], 1);
    g_assert_true(write_all(peer, data, MIN(size, 65536)));
    g_assert_no_errno(shutdown(peer, SHUT_WR));
    while (!closed)
        g_main_context_iteration(nullptr, true);
    link_free(link);
    return 0;
}
