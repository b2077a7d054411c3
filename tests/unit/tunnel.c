/* A tunnel passes on how a connection ended, between TCP sockets and across a link that cannot carry
 * descriptors. */
#include "base/tunnel.h"

#include "wire/link.h"

#include <netinet/in.h>
#include <signal.h>

static constexpr gsize BODY_SIZE = 2'000'000;

/* client <-> berth <-> server */
typedef struct {
    int client, server;
    int to_server; /* until the host's side has the client's stand-in */
    Link *guest, *host;
} Fixture;

static void make_tcp_pair(int *outer, int *inner)
{
    auto_fd listener = tcp_listen("127.0.0.1", 0);
    struct sockaddr_in address = {};
    socklen_t size = sizeof address;
    g_assert_no_errno(getsockname(listener, (struct sockaddr *)&address, &size));
    *outer = tcp_connect("127.0.0.1", ntohs(address.sin_port), 0);
    *inner = accept(listener, nullptr, nullptr);
    g_assert_no_errno(*inner);
    set_nonblocking(*outer);
}

static void on_message(Link *link, Message *message, gpointer data)
{
    Fixture *fixture = data;
    g_assert_true(socket_is_connection(message->fds[0]));
    tunnel_start(g_steal_fd(&message->fds[0]), g_steal_fd(&fixture->to_server));
}

static void on_closed(Link *link, const GError *reason, gpointer data)
{
}

static void set_up(Fixture *fixture, gconstpointer across_link)
{
    static const LinkHandlers handlers = {on_message, on_closed};
    int to_client, ends[2];
    make_tcp_pair(&fixture->client, &to_client);
    make_tcp_pair(&fixture->server, &fixture->to_server);
    if (!across_link) {
        tunnel_start(to_client, g_steal_fd(&fixture->to_server));
        return;
    }
    g_assert_true(make_socket_pair(ends, nullptr));
    fixture->guest = link_new(channel_new(ends[0], false), &handlers, fixture);
    fixture->host = link_new(channel_new(ends[1], false), &handlers, fixture);
    tcp_reset_on_close(to_client);
    link_send_fds(fixture->guest, MSG_DONE, 0, nullptr, &to_client, 1);
    while (fixture->to_server >= 0)
        g_main_context_iteration(nullptr, true);
}

static void run_loop(void)
{
    if (!g_main_context_iteration(nullptr, false))
        g_usleep(200);
}

static guint count_descriptors(void)
{
    g_autoptr(GDir) entries = g_dir_open("/proc/self/fd", 0, nullptr);
    guint count = 0;
    while (g_dir_read_name(entries))
        count++;
    return count;
}

static guint descriptors_at_start;

/* However it ended, nothing of the connection may stay open. */
static void tear_down(Fixture *fixture, gconstpointer unused)
{
    close_fd(&fixture->client);
    close_fd(&fixture->server);
    while (count_descriptors() > descriptors_at_start + !!fixture->guest + !!fixture->host)
        run_loop();
    g_clear_pointer(&fixture->guest, link_free);
    g_clear_pointer(&fixture->host, link_free);
}

static char block[65536];

/* Returns once berth has all of it, reading at `receiver` only as much as that takes. Returns how much that
 * was. */
static gsize send_body(int sender, int receiver)
{
    gsize received = 0;
    for (gsize sent = 0; sent < BODY_SIZE || socket_has_undelivered_bytes(sender);) {
        ssize_t count = write(sender, block, MIN(sizeof block, BODY_SIZE - sent));
        if (count > 0)
            sent += (gsize)count;
        if (g_main_context_iteration(nullptr, false) || count > 0)
            continue;
        count = read(receiver, block, 4096);
        received += (gsize)MAX(count, 0);
    }
    return received;
}

/* Adds to `received`. Returns the errno with which it ends, or 0. */
static int receive_rest(int fd, gsize *received)
{
    for (;; run_loop()) {
        ssize_t count = read(fd, block, sizeof block);
        if (count == 0)
            return 0;
        if (count < 0 && errno != EAGAIN)
            return errno;
        *received += (gsize)MAX(count, 0);
    }
}

static void close_with_reset(int *fd)
{
    tcp_reset_on_close(*fd);
    close_fd(fd);
}

static void check_reset(int *sender, int receiver)
{
    gsize received = send_body(*sender, receiver);
    close_with_reset(sender);
    g_assert_cmpint(receive_rest(receiver, &received), ==, ECONNRESET);
    g_assert_cmpuint(received, ==, BODY_SIZE);
}

static void check_orderly_end(int sender, int receiver)
{
    gsize received = send_body(sender, receiver);
    g_assert_no_errno(shutdown(sender, SHUT_WR));
    g_assert_cmpint(receive_rest(receiver, &received), ==, 0);
    g_assert_cmpuint(received, ==, BODY_SIZE);
}

static void test_server_resets(Fixture *fixture, gconstpointer unused)
{
    check_reset(&fixture->server, fixture->client);
}

static void test_client_resets(Fixture *fixture, gconstpointer unused)
{
    check_reset(&fixture->client, fixture->server);
}

static void test_both_end_in_order(Fixture *fixture, gconstpointer unused)
{
    check_orderly_end(fixture->client, fixture->server);
    check_orderly_end(fixture->server, fixture->client);
}

static void test_reset_after_half_close(Fixture *fixture, gconstpointer unused)
{
    check_orderly_end(fixture->client, fixture->server);
    check_reset(&fixture->server, fixture->client);
}

/* The kernel reports ECONNRESET to the write, so the read of the server finds only an end. */
static void test_reset_found_by_a_write(Fixture *fixture, gconstpointer unused)
{
    gsize received = send_body(fixture->server, fixture->client);
    close_with_reset(&fixture->server);
    g_assert_cmpint(write(fixture->client, "x", 1), ==, 1);
    g_assert_cmpint(receive_rest(fixture->client, &received), ==, ECONNRESET);
    g_assert_cmpuint(received, ==, BODY_SIZE);
}

static void write_until_refused(int fd)
{
    while (write(fd, block, sizeof block) >= 0 || errno == EAGAIN)
        run_loop();
}

static void test_writer_learns_of_a_close(Fixture *fixture, gconstpointer unused)
{
    check_orderly_end(fixture->server, fixture->client);
    close_fd(&fixture->server);
    write_until_refused(fixture->client);
}

static void test_writer_that_never_reads(Fixture *fixture, gconstpointer unused)
{
    send_body(fixture->server, fixture->client);
    close_with_reset(&fixture->server);
    write_until_refused(fixture->client);
}

static void test_lost_link(Fixture *fixture, gconstpointer unused)
{
    gsize received = 0;
    g_clear_pointer(&fixture->guest, link_free);
    g_clear_pointer(&fixture->host, link_free);
    g_assert_cmpint(receive_rest(fixture->client, &received), ==, ECONNRESET);
    g_assert_cmpint(receive_rest(fixture->server, &received), ==, ECONNRESET);
}

static void test_consumed_error(void)
{
    auto_fd peer = -1;
    auto_fd own = -1;
    make_tcp_pair(&peer, &own);
    g_assert_false(socket_was_reset(own));
    close_with_reset(&peer);
    g_assert_cmpint(read(own, block, 1), ==, -1);
    g_assert_cmpint(read(own, block, 1), ==, 0);
    g_assert_true(socket_was_reset(own));
}

static void test_what_is_no_connection(void)
{
    int datagrams[2];
    g_assert_no_errno(socketpair(AF_UNIX, SOCK_DGRAM, 0, datagrams));
    int others[] = {datagrams[0], datagrams[1], socket(AF_UNIX, SOCK_STREAM, 0), open("/", O_RDONLY)};
    for (gsize i = 0; i < G_N_ELEMENTS(others); i++) {
        g_assert_false(socket_is_connection(others[i]));
        g_assert_no_errno(close(others[i]));
    }
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(Fixture *, gconstpointer);
    } tests[] = {
        {"server-resets", test_server_resets},
        {"client-resets", test_client_resets},
        {"both-end-in-order", test_both_end_in_order},
        {"reset-after-half-close", test_reset_after_half_close},
        {"reset-found-by-a-write", test_reset_found_by_a_write},
        {"writer-learns-of-a-close", test_writer_learns_of_a_close},
        {"writer-that-never-reads", test_writer_that_never_reads},
    };
    g_test_init(&argc, &argv, nullptr);
    g_assert_true(signal(SIGPIPE, SIG_IGN) != SIG_ERR);
    run_loop();
    descriptors_at_start = count_descriptors();
    for (gsize i = 0; i < G_N_ELEMENTS(tests); i++) {
        g_autofree char *direct = g_strconcat("/tunnel/", tests[i].name, nullptr);
        g_autofree char *linked = g_strconcat("/streams/", tests[i].name, nullptr);
        g_test_add(direct, Fixture, nullptr, set_up, tests[i].run, tear_down);
        g_test_add(linked, Fixture, "", set_up, tests[i].run, tear_down);
    }
    g_test_add("/streams/lost-link", Fixture, "", set_up, test_lost_link, tear_down);
    g_test_add_func("/socket/consumed-error", test_consumed_error);
    g_test_add_func("/socket/what-is-no-connection", test_what_is_no_connection);
    return g_test_run();
}
