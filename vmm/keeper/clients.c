#include "keeper/keeper.h"

#include <signal.h>
#include <sys/socket.h>

static void client_clear(gpointer data)
{
    Client *client = data;
    g_clear_pointer(&client->link, link_free);
    message_clear(&client->request);
}

void client_release(Client *client)
{
    g_rc_box_release_full(client, client_clear);
}

void client_send(Client *client, MessageType type, GVariant *body)
{
    g_autoptr(GVariant) owned = body ? g_variant_ref_sink(body) : nullptr;
    if (client && client->link)
        link_send(client->link, type, 0, owned);
}

void client_answer(Client *client, const GError *error)
{
    if (client && client->link)
        link_answer(client->link, 0, error);
}

void client_notify(Client *client, BerthNotice kind, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    g_autofree char *text = g_strdup_vprintf(format, args);
    va_end(args);
    g_autofree char *safe = printable(text);
    client_send(client, MSG_NOTICE, g_variant_new("(us)", kind, safe));
}

void client_take_request(Client *client, Message *request)
{
    g_queue_remove(&client->keeper->waiting, client);
    *request = client->request;
    client->request = (Message){0};
    client->waiting = false;
}

static void on_closed(Link *link, const GError *reason, gpointer data)
{
    Client *client = data;
    Keeper *keeper = client->keeper;
    g_clear_pointer(&client->link, link_free);
    g_queue_remove(&keeper->waiting, client);
    requests_lose_client(client);
    if (client->job)
        command_lose_client(client->job);
    if (client == keeper->owner) {
        keeper->owner = nullptr;
        keeper->stopping = true;
    }
    g_ptr_array_remove_fast(keeper->clients, client);
}

static bool greet(Client *client, const Message *message)
{
    client->greeted = message->type == MSG_HELLO && g_variant_get_uint32(message->body) == PROTOCOL_VERSION;
    if (!client->greeted) {
        g_autoptr(GError) error = g_error_new(
            BERTH_ERROR, BERTH_ERROR_PROTOCOL,
            "the workspace was started by another version of berth; run 'berth stop' on it, and try again");
        client_answer(client, error);
    }
    return client->greeted;
}

/* A command that still waits for its workspace ends as if the signal had found it running. */
static void signal_waiting_command(Client *client, int number)
{
    if (!client->waiting || client->request.type != MSG_SPAWN || number == SIGSTOP || number == SIGCONT)
        return;
    g_auto(Message) request = {0};
    client_take_request(client, &request);
    client_send(client, MSG_EXITED, g_variant_new("(yu)", 128 + number, 0));
}

static void answer_claim(Client *client, const Message *message)
{
    client->of_spare = !spare_claim(client, message);
    g_autoptr(GError) error =
        client->of_spare ? g_error_new(BERTH_ERROR, BERTH_ERROR_INVALID, SPARE_MESSAGE) : nullptr;
    client_answer(client, error);
}

static void on_message(Link *link, Message *message, gpointer data)
{
    Client *client = data;
    Keeper *keeper = client->keeper;
    if (!client->greeted) {
        if (!greet(client, message))
            on_closed(link, nullptr, client);
    } else if (message->type == MSG_PING) {
        client_send(client, MSG_PING, nullptr);
    } else if (message->type == MSG_DEBUG) {
        (void)dup2(message->fds[0], STDERR_FILENO); /* at worst the client gets no debug lines */
    } else if (client->of_spare) {
        answer_claim(client, message);
    } else if (message->type == MSG_SIGNAL || message->type == MSG_RESIZE) {
        if (client->job)
            command_control(client->job, message);
        else if (message->type == MSG_SIGNAL)
            signal_waiting_command(client, g_variant_get_int32(message->body));
    } else if (message->type == MSG_OPEN && !keeper->opening) {
        keeper->opening = record_unpack(&opening_type, message->body);
    } else if (client->waiting || client->job) {
        on_closed(link, nullptr, client);
    } else {
        client->request = *message;
        *message = (Message){0};
        client->waiting = true;
        g_queue_push_tail(&keeper->waiting, client);
    }
}

Client *client_new(Keeper *keeper, int fd)
{
    static const LinkHandlers handlers = {on_message, on_closed};
    Client *client = g_rc_box_new0(Client);
    client->keeper = keeper;
    client->link = link_new(channel_new(fd, true), &handlers, client);
    g_ptr_array_add(keeper->clients, client);
    return client;
}

static void on_connection(gpointer data)
{
    Keeper *keeper = data;
    auto_fd fd = accept4(keeper->listener, nullptr, nullptr, SOCK_CLOEXEC);
    struct ucred peer;
    socklen_t size = sizeof peer;
    if (fd >= 0 && getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 && peer.uid == geteuid())
        client_new(keeper, g_steal_fd(&fd))->of_spare = !keeper->store;
}

bool clients_listen(Keeper *keeper, const Store *store, GError **error)
{
    keeper->listener = store_listen(store);
    if (keeper->listener < 0)
        return fail_errno(error, "cannot listen in %s", store->path);
    set_nonblocking(keeper->listener);
    keeper->listener_watch = watch_new(keeper->listener, G_IO_IN, on_connection, keeper);
    return true;
}

void clients_stop_listening(Keeper *keeper, const Store *store)
{
    if (keeper->listener >= 0)
        store_stop_listening(store);
    watch_clear(&keeper->listener_watch);
    close_fd(&keeper->listener);
}

void clients_dismiss(Keeper *keeper, const GError *reason)
{
    FOR_EACH (Client, client, keeper->clients)
        client_answer(client, reason);
    g_queue_clear(&keeper->waiting);
    g_clear_pointer(&keeper->requests, g_ptr_array_unref);
    g_clear_pointer(&keeper->jobs, g_ptr_array_unref);
    g_clear_pointer(&keeper->clients, g_ptr_array_unref);
}
