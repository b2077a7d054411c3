/* Takes the agent's place, and misbehaves as the name of the workspace's share says. */
#include "wire/channel.h"

#include <signal.h>

static constexpr guint32 ROUNDS = 300'000;

static void flood(Channel *channel)
{
    g_autofree char *long_name = g_strnfill((gsize)1024 * 1024, 'a');
    for (guint32 round = 0; round < ROUNDS && channel_drain(channel, nullptr); round++) {
        channel_queue(channel, MSG_LOOK_UP, round,
                      g_variant_new("(u^ay)", 0, "\033[2J\n{\"event\":\"forged\"}"), nullptr, 0);
        channel_queue(channel, MSG_CONNECT, round,
                      g_variant_new("(u^ayq)", 0, round < 200 ? long_name : "a.test", 80), nullptr, 0);
    }
}

static GVariant *body_with_path(MessageType type, const char *path)
{
    const char *signature = message_body_type(type);
    if (g_strcmp0(signature, "(ayb)") == 0)
        return g_variant_new("(^ayb)", path, true);
    if (g_strcmp0(signature, "(a{sv}b)") == 0)
        return g_variant_new_parsed("({'source': <%^ay>, 'target': <b'/taken'>}, true)", path);
    return g_strcmp0(signature, "a{sv}") == 0
               ? g_variant_new_parsed("{'source': <%^ay>, 'path': <b'/shares/taken'>}", path)
               : g_variant_new_bytestring(path);
}

static void say_everything(Channel *channel, guint32 command, const char *path)
{
    for (guint32 id = 0; id < 20; id++)
        for (MessageType type = MSG_HELLO; type < N_MESSAGE_TYPES; type++)
            if (type != MSG_STREAM_RESET && (id != command || (type != MSG_ERROR && type != MSG_EXITED)))
                channel_queue(channel, type, id, body_with_path(type, path), nullptr, 0);
    g_autoptr(GError) error = g_error_new(BERTH_ERROR, 12345, "\033[2J\nforged line");
    channel_queue(channel, MSG_ERROR, command, error_to_body(error), nullptr, 0);
}

static void lie_about_length(Channel *channel, guint32 id)
{
    const guint32 header[] = {G_MAXUINT32, id, MSG_EXITED, 0};
    if (!write_all(channel_fd(channel), header, sizeof header))
        exit(EXIT_FAILURE);
}

static void misbehave(Channel *channel, GPtrArray *mounts, const Message *message)
{
    g_autoptr(Command) command = record_unpack(&command_type, message->body);
    if (strings_contain(mounts, "/flood"))
        flood(channel);
    else if (strings_contain(mounts, "/lie"))
        lie_about_length(channel, message->id);
    else if (strings_contain(mounts, "/unasked"))
        say_everything(channel, message->id, command->argv->pdata[0]);
    else
        pause();
}

int main(void)
{
    g_autoptr(Channel) channel = channel_new(INHERITED_FD, true);
    g_autoptr(Setup) setup = nullptr;
    signal(SIGPIPE, SIG_IGN);
    do {
        g_auto(Message) message = {};
        if (!channel_receive(channel, &message, -1, nullptr))
            break;
        if (!setup)
            setup = record_unpack(&setup_type, message.body);
        if (message.type == MSG_SPAWN)
            misbehave(channel, setup->mounts, &message);
        else
            channel_queue(channel, MSG_DONE, message.id, nullptr, nullptr, 0);
    } while (channel_drain(channel, nullptr));
    return EXIT_SUCCESS;
}
