/* The listener accepts, and waits without spinning while there is no descriptor to accept into. */
#include "base/listener.h"

#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/un.h>

typedef struct {
    Listener *listener;
    struct sockaddr_un address;
    socklen_t address_size;
    guint accepted;
    bool free_on_accept;
} Fixture;

static void on_accepted(int fd, gpointer data)
{
    Fixture *fixture = data;
    g_assert_cmpint(fcntl(fd, F_GETFD), ==, FD_CLOEXEC);
    close(fd);
    fixture->accepted++;
    if (fixture->free_on_accept)
        g_clear_pointer(&fixture->listener, listener_free);
}

static void set_up(Fixture *fixture, gconstpointer unused)
{
    int fd = socket(AF_UNIX, SOCK_STREAM, 0);
    g_assert(fd >= 0);
    fixture->address.sun_family = AF_UNIX;
    fixture->address_size = sizeof fixture->address;
    /* The kernel chooses a free abstract name. */
    g_assert_no_errno(bind(fd, (struct sockaddr *)&fixture->address, sizeof(sa_family_t)));
    g_assert_no_errno(getsockname(fd, (struct sockaddr *)&fixture->address, &fixture->address_size));
    g_assert_no_errno(listen(fd, 8));
    fixture->listener = listener_new(fd, on_accepted, fixture);
}

static void tear_down(Fixture *fixture, gconstpointer unused)
{
    g_clear_pointer(&fixture->listener, listener_free);
}

static void connect_once(const Fixture *fixture)
{
    auto_fd fd = socket(AF_UNIX, SOCK_STREAM, 0);
    g_assert(fd >= 0);
    g_assert_no_errno(connect(fd, (const struct sockaddr *)&fixture->address, fixture->address_size));
}

static void test_queued(Fixture *fixture, gconstpointer unused)
{
    for (int i = 0; i < 3; i++)
        connect_once(fixture);
    listener_accept_queued(fixture->listener);
    g_assert_cmpuint(fixture->accepted, ==, 3);
}

static void test_freed_by_callback(Fixture *fixture, gconstpointer unused)
{
    connect_once(fixture);
    connect_once(fixture);
    fixture->free_on_accept = true;
    listener_accept_queued(fixture->listener);
    g_assert_cmpuint(fixture->accepted, ==, 1);
}

static void test_out_of_descriptors(Fixture *fixture, gconstpointer unused)
{
    struct rlimit usual;
    connect_once(fixture);
    g_assert_no_errno(getrlimit(RLIMIT_NOFILE, &usual));
    g_assert_no_errno(setrlimit(RLIMIT_NOFILE, &(struct rlimit){3, usual.rlim_max}));
    /* A loop that spins has something to dispatch at every turn. */
    guint busy_turns = 0;
    while (busy_turns < 1000 && g_main_context_iteration(nullptr, false))
        busy_turns++;
    g_assert_no_errno(setrlimit(RLIMIT_NOFILE, &usual));
    g_assert_cmpuint(busy_turns, >, 0);
    g_assert_cmpuint(busy_turns, <, 1000);
    g_assert_cmpuint(fixture->accepted, ==, 0);

    while (fixture->accepted == 0)
        g_main_context_iteration(nullptr, true);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, nullptr);
    g_test_add("/listener/queued", Fixture, nullptr, set_up, test_queued, tear_down);
    g_test_add("/listener/freed-by-callback", Fixture, nullptr, set_up, test_freed_by_callback, tear_down);
    g_test_add("/listener/out-of-descriptors", Fixture, nullptr, set_up, test_out_of_descriptors, tear_down);
    return g_test_run();
}
