/*
 * hold-review WORKSPACE TARGET: has a running workspace unmount a review share, as `berth discard` does, and
 * holds it for as long as a test needs. Prints "held", and lets go at the next line of its input.
 */
#include "state/store.h"
#include "wire/channel.h"

#include <signal.h>

static bool call(Channel *channel, MessageType type, GVariant *body, GError **error)
{
    g_auto(Message) answer = {};
    /* A keeper that has stopped has left its answer. */
    (void)channel_send(channel, type, body, nullptr, 0, nullptr);
    if (!channel_receive(channel, &answer, -1, error))
        return false;
    if (answer.type == MSG_ERROR)
        g_propagate_error(error, error_from_body(answer.body));
    return answer.type != MSG_ERROR;
}

static bool hold(const char *name, const char *target, GError **error)
{
    g_autoptr(Store) store = store_open(name, error);
    if (!store)
        return false;
    int fd = store_connect(store);
    if (fd < 0)
        return fail_errno(error, "cannot connect");
    g_autoptr(Channel) channel = channel_new(fd, true);
    channel_queue(channel, MSG_HELLO, 0, g_variant_new_uint32(PROTOCOL_VERSION), nullptr, 0);
    if (!call(channel, MSG_HOLD_REVIEW, g_variant_new("(^ayb)", target, FALSE), error))
        return false;
    g_print("held\n");
    getchar();
    return call(channel, MSG_DONE, nullptr, error);
}

int main(int argc, char **argv)
{
    g_autoptr(GError) error = nullptr;
    signal(SIGPIPE, SIG_IGN);
    if (argc == 3 && hold(argv[1], argv[2], &error))
        return EXIT_SUCCESS;
    g_printerr("hold-review: %s\n", error ? error->message : "give a workspace and a target");
    return EXIT_FAILURE;
}
