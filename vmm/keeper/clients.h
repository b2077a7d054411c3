/*
 * The keeper's connections to its callers. A client greets with its version, and then makes one request at a
 * time. Beside a request it may send controls, which are signals and terminal sizes for its command.
 *
 * A Client is counted, so an operation that outlasts the connection can go on using it. Whatever is sent to a
 * client that has gone, or to NULL, is dropped.
 */
#pragma once

#include "keeper/async.h"
#include "state/store.h"
#include "wire/channel.h"

typedef struct Clients Clients;
typedef struct Client Client;

typedef struct {
    /* The client makes no other request until client_answer(). The handler may take the message's contents.
     */
    void (*request)(Client *client, Message *message, gpointer data);
    void (*control)(Client *client, const Message *message, gpointer data); /* may be NULL */
    void (*gone)(Client *client, gpointer data);                            /* may be NULL */
} ClientHandlers;

Clients *clients_new(void);
/* Tells every client why the keeper ends, and closes the connections. */
void clients_free(Clients *clients, const GError *reason);
/* Takes a connected socket. */
void clients_add(Clients *clients, int fd, const ClientHandlers *handlers, gpointer data);
/* Accepts this user's connections to the store's socket. `store` must last until clients_stop_listening(). */
[[nodiscard]] bool clients_listen(Clients *clients, const Store *store, const ClientHandlers *handlers,
                                  gpointer data, GError **error);
void clients_stop_listening(Clients *clients);
/* Fails every client_await_request(), now and later. */
void clients_stop_waiting(Clients *clients);

/* Both accept NULL. */
Client *client_ref(Client *client);
void client_unref(Client *client);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Client, client_unref)

void client_set_handlers(Client *client, const ClientHandlers *handlers, gpointer data);
/* Asks the socket, because a caller that has given up leaves its request there, and that must not be served.
 */
[[nodiscard]] bool client_is_connected(const Client *client);
/* Runs `done` in place of the handler for the client's next request, whatever that is, or when it goes. */
void client_await_request(Client *client, Callback done);

/* Sinks `body`. */
void client_send(Client *client, MessageType type, GVariant *body);
void client_notify(Client *client, BerthNotice kind, const char *format, ...) G_GNUC_PRINTF(3, 4);
void client_send_exit(Client *client, int status, ExitFlags flags);
/* Ends the request, with success if `error` is NULL. */
void client_answer(Client *client, const GError *error);
/* A callback that does client_answer(). */
Callback client_answer_callback(Client *client);

/* The status of a command that `control` ends before it has started, as if it had been running. Else 0. */
int control_exit_status(const Message *control);
