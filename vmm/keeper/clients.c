#include "keeper/clients.h"

#include "base/listener.h"
#include "wire/link.h"

#include <poll.h>
#include <signal.h>
#include <sys/socket.h>

struct Clients {
    GPtrArray *connected;
    bool has_stopped_waiting;

    /* While it listens. */
    Listener *listener;
    const Store *store;
    const ClientHandlers *handlers;
    gpointer data;
};

struct Client {
    Clients *clients;
    Link *link; /* NULL once it has gone */
    int socket; /* the link's */
    bool has_greeted, awaits_answer;
    const ClientHandlers *handlers;
    gpointer data;
    Callback on_next_request;
};

Client *client_ref(Client *client)
{
    return client ? g_rc_box_acquire(client) : nullptr;
}

void client_unref(Client *client)
{
    if (client)
        g_rc_box_release(client);
}

void client_set_handlers(Client *client, const ClientHandlers *handlers, gpointer data)
{
    client->handlers = handlers;
    client->data = data;
}

bool client_is_connected(const Client *client)
{
    if (!client || !client->link)
        return false;
    struct pollfd state = {.fd = client->socket, .events = POLLRDHUP};
    return poll(&state, 1, 0) <= 0;
}

void client_await_request(Client *client, Callback done)
{
    g_autoptr(GError) stopped = stopped_error_new();
    if (client->clients->has_stopped_waiting)
        callback_run(done, stopped);
    else if (!client->link)
        callback_run(done, nullptr);
    else
        client->on_next_request = done;
}

void client_send(Client *client, MessageType type, GVariant *body)
{
    g_autoptr(GVariant) owned = body ? g_variant_ref_sink(body) : nullptr;
    if (client && client->link)
        link_send(client->link, type, 0, owned);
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

void client_send_exit(Client *client, int status, ExitFlags flags)
{
    client_send(client, MSG_EXITED, g_variant_new("(yu)", status, flags));
}

void client_answer(Client *client, const GError *error)
{
    if (!client || !client->link)
        return;
    client->awaits_answer = false;
    link_answer(client->link, 0, error);
}

static void answer_and_unref(const GError *error, gpointer client)
{
    client_answer(client, error);
    client_unref(client);
}

Callback client_answer_callback(Client *client)
{
    return (Callback){answer_and_unref, client_ref(client)};
}

int control_exit_status(const Message *control)
{
    if (control->type != MSG_SIGNAL)
        return 0;
    int number = g_variant_get_int32(control->body);
    return number == SIGSTOP || number == SIGCONT ? 0 : 128 + number;
}

static void disconnect(Client *client)
{
    g_clear_pointer(&client->link, link_free);
    callback_run(callback_take(&client->on_next_request), nullptr);
    if (client->handlers->gone)
        client->handlers->gone(client, client->data);
    g_ptr_array_remove_fast(client->clients->connected, client);
}

static void take_greeting(Client *client, const Message *message)
{
    client->has_greeted =
        message->type == MSG_HELLO && g_variant_get_uint32(message->body) == PROTOCOL_VERSION;
    if (client->has_greeted)
        return;
    g_autoptr(GError) error = g_error_new(
        BERTH_ERROR, BERTH_ERROR_PROTOCOL,
        "the workspace was started by another version of berth; run 'berth stop' on it, and try again");
    client_answer(client, error);
    disconnect(client);
}

static void take_debug_socket(const Message *message)
{
    /* If this fails, the caller merely gets no debug lines. */
    if (message->n_fds == 1)
        (void)dup2(message->fds[0], STDERR_FILENO);
}

static void take_request(Client *client, Message *message)
{
    if (client->awaits_answer || !client_is_connected(client)) {
        disconnect(client);
        return;
    }
    /* A command may follow MSG_OPEN at once, in place of an answer. */
    client->awaits_answer = message->type != MSG_OPEN;
    if (client->on_next_request.func)
        callback_run(callback_take(&client->on_next_request), nullptr);
    else
        client->handlers->request(client, message, client->data);
}

static void on_message(Link *link, Message *message, gpointer data)
{
    Client *client = data;
    if (!client->has_greeted)
        take_greeting(client, message);
    else if (message->type == MSG_PING)
        client_send(client, MSG_PING, nullptr);
    else if (message->type == MSG_DEBUG)
        take_debug_socket(message);
    else if (message->type != MSG_SIGNAL && message->type != MSG_RESIZE)
        take_request(client, message);
    else if (client->handlers->control)
        client->handlers->control(client, message, client->data);
}

static void on_closed(Link *link, const GError *reason, gpointer client)
{
    disconnect(client);
}

Clients *clients_new(void)
{
    Clients *clients = g_new0(Clients, 1);
    clients->connected = g_ptr_array_new_with_free_func((GDestroyNotify)client_unref);
    return clients;
}

void clients_free(Clients *clients, const GError *reason)
{
    FOR_EACH (Client, client, clients->connected) {
        client_answer(client, reason);
        g_clear_pointer(&client->link, link_free);
    }
    g_ptr_array_unref(clients->connected);
    g_free(clients);
}

void clients_add(Clients *clients, int fd, const ClientHandlers *handlers, gpointer data)
{
    static const LinkHandlers link_handlers = {on_message, on_closed};
    Client *client = g_rc_box_new(Client);
    *client = (Client){.clients = clients, .socket = fd, .handlers = handlers, .data = data};
    client->link = link_new(channel_new(fd, true), &link_handlers, client);
    g_ptr_array_add(clients->connected, client);
}

static void on_accepted(int accepted, gpointer data)
{
    Clients *clients = data;
    auto_fd fd = accepted;
    struct ucred peer;
    socklen_t size = sizeof peer;
    if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) < 0 || peer.uid != geteuid())
        return;
    clients_add(clients, g_steal_fd(&fd), clients->handlers, clients->data);
}

bool clients_listen(Clients *clients, const Store *store, const ClientHandlers *handlers, gpointer data,
                    GError **error)
{
    int fd = store_listen(store);
    if (fd < 0)
        return fail_errno(error, "cannot listen in %s", store->path);
    clients->listener = listener_new(fd, on_accepted, clients);
    clients->store = store;
    clients->handlers = handlers;
    clients->data = data;
    return true;
}

void clients_stop_listening(Clients *clients)
{
    if (!clients->listener)
        return;
    store_stop_listening(clients->store);
    g_clear_pointer(&clients->listener, listener_free);
}

void clients_stop_waiting(Clients *clients)
{
    g_autoptr(GError) stopped = stopped_error_new();
    clients->has_stopped_waiting = true;
    FOR_EACH (Client, client, clients->connected)
        if (client->on_next_request.func)
            callback_run_later(callback_take(&client->on_next_request), stopped);
}
