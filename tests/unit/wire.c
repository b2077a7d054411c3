/* The host's end of the wire against a peer that misbehaves. */
#include "support.h"

#include "wire/link.h"
#include "wire/streams.h"

#include <signal.h>
#include <sys/socket.h>

static constexpr guint32 PEERS_OWN_STREAM = 1;
static constexpr guint32 HOSTS_FIRST_STREAM = 0x80000001U;

typedef struct {
    Link *link;
    int peer;
    GError *closed;
    GArray *kept_fds;
} Fixture;

static void keep_descriptors(Link *link, Message *message, gpointer data)
{
    Fixture *fixture = data;
    g_array_append_vals(fixture->kept_fds, message->fds, message->n_fds);
    message->n_fds = 0;
}

static void note_closing(Link *link, const GError *reason, gpointer data)
{
    ((Fixture *)data)->closed = g_error_copy(reason);
}

static void set_up(Fixture *fixture, gconstpointer unused)
{
    static const LinkHandlers handlers = {keep_descriptors, note_closing};
    int ends[2];
    g_assert_true(make_socket_pair(ends, nullptr));
    set_nonblocking(ends[1]);
    *fixture = (Fixture){link_new(channel_new(ends[0], false), &handlers, fixture), ends[1], nullptr,
                         g_array_new(false, false, sizeof(int))};
}

static void tear_down(Fixture *fixture, gconstpointer unused)
{
    for (guint i = 0; i < fixture->kept_fds->len; i++)
        close(g_array_index(fixture->kept_fds, int, i));
    g_array_unref(fixture->kept_fds);
    link_free(fixture->link);
    close(fixture->peer);
    g_clear_error(&fixture->closed);
}

static void run_until_idle(void)
{
    while (g_main_context_iteration(nullptr, false))
        continue;
}

static void send_bytes(Fixture *fixture, const void *data, gsize size)
{
    for (const char *next = data; size > 0 && !fixture->closed; run_until_idle()) {
        ssize_t count = write(fixture->peer, next, size);
        next += MAX(count, 0);
        size -= (gsize)MAX(count, 0);
    }
}

static void send_frame(Fixture *fixture, MessageType type, guint32 id, guint32 n_fds, const void *payload,
                       guint32 size)
{
    send_bytes(fixture, (guint32[]){size, id, type, n_fds}, 4 * sizeof(guint32));
    if (payload)
        send_bytes(fixture, payload, size);
}

static void open_stream(Fixture *fixture, guint32 id)
{
    send_frame(fixture, MSG_STREAM_OPEN, id, 0, &(gint32){O_RDONLY}, sizeof(gint32));
}

static void test_oversized_frame(Fixture *fixture, gconstpointer unused)
{
    send_frame(fixture, MSG_DONE, 1, 0, nullptr, FRAME_MAX_SIZE + 1);
    assert_error_says(fixture->closed, BERTH_ERROR_PROTOCOL, "oversized");
}

static void test_missing_descriptors(Fixture *fixture, gconstpointer unused)
{
    send_frame(fixture, MSG_DONE, 1, 2, nullptr, 0);
    assert_error_says(fixture->closed, BERTH_ERROR_PROTOCOL, "lost its descriptors");
}

static void test_unclaimed_streams(Fixture *fixture, gconstpointer unused)
{
    for (guint32 id = 1; id < 100; id++)
        open_stream(fixture, id);
    assert_error_says(fixture->closed, BERTH_ERROR_PROTOCOL, "belong to no message");
}

static void test_window(Fixture *fixture, gconstpointer unused)
{
    static const char block[4096];
    gsize sent = 0;
    open_stream(fixture, PEERS_OWN_STREAM);
    send_frame(fixture, MSG_DONE, 1, 1, nullptr, 0);
    for (; !fixture->closed && sent < 10 * STREAM_WINDOW; sent += sizeof block)
        send_frame(fixture, MSG_STREAM_DATA, PEERS_OWN_STREAM, 0, block, sizeof block);
    assert_error_says(fixture->closed, BERTH_ERROR_PROTOCOL, "window");
    g_assert_cmpuint(sent, >, STREAM_WINDOW);
    g_assert_cmpuint(sent, <=, 2 * STREAM_WINDOW + sizeof block);
}

static void test_credit_without_reading(Fixture *fixture, gconstpointer unused)
{
    static const char block[65536];
    int ends[2];
    gsize taken = 0;
    g_assert_true(make_pipe(ends, nullptr));
    auto_fd source = ends[1];
    set_nonblocking(source);
    link_send_fds(fixture->link, MSG_DONE, 1, nullptr, ends, 1);
    for (int round = 0; round < 1000; round++) {
        send_frame(fixture, MSG_STREAM_CREDIT, HOSTS_FIRST_STREAM, 0, &(guint32){G_MAXUINT32},
                   sizeof(guint32));
        ssize_t count = write(source, block, sizeof block);
        taken += (gsize)MAX(count, 0);
    }
    g_assert_no_error(fixture->closed);
    g_assert_cmpuint(taken, >, sizeof block);
    g_assert_cmpuint(taken, <, 4 * STREAM_WINDOW);
}

static void test_malformed_bodies(Fixture *fixture, gconstpointer unused)
{
    guint8 noise[64];
    for (guint32 round = 0; round < 2000; round++) {
        for (gsize i = 0; i < sizeof noise; i++)
            noise[i] = (guint8)g_test_rand_int_range(0, round % 2 ? 256 : 8);
        send_frame(fixture, MSG_STREAM_DATA + round % (N_MESSAGE_TYPES - 1), round, 0, noise,
                   round % sizeof noise);
    }
    g_assert_no_error(fixture->closed);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, G_TEST_OPTION_ISOLATE_DIRS, nullptr);
    g_assert_true(signal(SIGPIPE, SIG_IGN) != SIG_ERR);
    static const struct {
        const char *name;
        void (*run)(Fixture *, gconstpointer);
    } tests[] = {
        {"/link/oversized-frame", test_oversized_frame},
        {"/link/missing-descriptors", test_missing_descriptors},
        {"/link/unclaimed-streams", test_unclaimed_streams},
        {"/link/window", test_window},
        {"/link/credit-without-reading", test_credit_without_reading},
        {"/link/malformed-bodies", test_malformed_bodies},
    };
    for (gsize i = 0; i < G_N_ELEMENTS(tests); i++)
        g_test_add(tests[i].name, Fixture, nullptr, set_up, tests[i].run, tear_down);
    return g_test_run();
}
