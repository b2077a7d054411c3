/*
 * The keeper's connection to the agent in the sandbox. It matches answers to requests, and keeps a guest's
 * clock in step with the host's. A command may have taken over the agent, so every byte from it is taken as
 * hostile: a message that answers no open request is dropped, and the text of an error is made printable.
 */
#pragma once

#include "keeper/async.h"
#include "wire/channel.h"

typedef struct Agent Agent;

typedef struct {
    void (*hung_up)(gpointer data);
    /* The agent has broken the protocol, or missed a deadline. */
    void (*misbehaved)(const GError *error, gpointer data);
} AgentHandlers;

/* Takes `fd`. An agent that `shares_kernel` gets real descriptors, and has the host's clock. */
Agent *agent_new(int fd, bool shares_kernel, const AgentHandlers *handlers, gpointer data, GError **error);
/* Fails every call with `reason`, now and later. Nothing is sent or received any more. */
void agent_close(Agent *agent, const GError *reason);
void agent_free(Agent *agent);

/* Who gets the agent's own requests, which are about the network. Until then they are dropped. */
void agent_set_server(Agent *agent, void (*serve)(Message *message, gpointer data), gpointer data);

/* Who gets its MSG_IDLE. */
void agent_on_idle(Agent *agent, void (*idle)(gpointer data), gpointer data);

/* All of these sink `body`. */

/* A request with one answer, which is due within a minute. */
void agent_call(Agent *agent, MessageType type, GVariant *body, Callback done);
void agent_call_within(Agent *agent, guint deadline_ms, MessageType type, GVariant *body, Callback done);

/* Called for each message with a request's id, until it returns true or the agent is closed. */
typedef bool (*AnswerFunc)(Message *message, gpointer data);
/* A request with any number of answers and no deadline. Takes the descriptors, and returns the request's id.
 */
guint32 agent_request(Agent *agent, MessageType type, GVariant *body, const int *fds, guint n_fds,
                      AnswerFunc answer, gpointer data);
/* A further message about a request, or the answer to one of the agent's. */
void agent_send(Agent *agent, MessageType type, guint32 id, GVariant *body);
