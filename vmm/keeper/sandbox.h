/* A running backend and the conversation with its agent, every byte of which is taken as hostile. */
#pragma once

#include "backend/backend.h"
#include "wire/link.h"

typedef struct Sandbox Sandbox;

/* Called for each message with a request's id, until it returns true. Errors have been made printable. */
typedef bool (*AnswerFunc)(Message *message, gpointer data);

/*
 * Takes the given half of `backend`, with its view. `interrupted` ends every wait once it is true.
 * Waits run the main loop, so they must not be called from it.
 */
Sandbox *sandbox_new(const Backend *backend, const bool *interrupted);
/* Returns when everything in it is dead. */
void sandbox_free(Sandbox *sandbox);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Sandbox, sandbox_free)
Backend *sandbox_backend(Sandbox *sandbox);

/* Does not wait, so that the view can be filled while the backend comes up. */
[[nodiscard]] bool sandbox_start(Sandbox *sandbox, GError **error);
/* Waits for the agent and has it mount `mounts`. Requests may follow at once. */
[[nodiscard]] bool sandbox_connect(Sandbox *sandbox, GPtrArray *mounts, GError **error);
/* Waits until the agent has confirmed that. */
[[nodiscard]] bool sandbox_wait_ready(Sandbox *sandbox, GError **error);
/* Gives commands a moment to end by themselves, and then kills them. */
void sandbox_shut_down(Sandbox *sandbox);
/* Why the sandbox is no longer usable, or NULL. */
const GError *sandbox_failure(Sandbox *sandbox);

/* Who gets the agent's own requests, MSG_LOOK_UP and MSG_CONNECT. Without one they are dropped. */
void sandbox_on_request(Sandbox *sandbox, void (*serve)(Message *, gpointer), gpointer data);

/* Sinks `body`, takes the descriptors, and returns the request's id. */
guint32 sandbox_request(Sandbox *sandbox, MessageType type, GVariant *body, const int *fds, guint n_fds,
                        AnswerFunc answer, gpointer data);
/* A further message about a request. */
void sandbox_send(Sandbox *sandbox, MessageType type, guint32 id, GVariant *body);
/* A request that waits for its answer. */
[[nodiscard]] bool sandbox_call(Sandbox *sandbox, MessageType type, GVariant *body, GError **error);
