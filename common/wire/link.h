/*
 * A channel in the thread's main context. Every link can send descriptors: where the transport cannot, the
 * peer gets a pipe or socket of its own and the bytes cross as a flow-controlled stream.
 */
#pragma once

#include "wire/channel.h"

typedef struct Link Link;

/* Either may free the link. Nothing more is delivered after `closed`. */
typedef struct {
    void (*message)(Link *link, Message *message, gpointer data);
    void (*closed)(Link *link, const GError *reason, gpointer data);
} LinkHandlers;

/* Takes the channel, which must hold no unread frame. */
Link *link_new(Channel *channel, const LinkHandlers *handlers, gpointer data);
void link_free(Link *link);
/* Makes the peer see the end at once, also from within a handler. */
void link_hang_up(Link *link);

/* These never block and never call a handler. They sink `body` and take the descriptors. */
void link_send(Link *link, MessageType type, guint32 id, GVariant *body);
void link_send_fds(Link *link, MessageType type, guint32 id, GVariant *body, const int *fds, guint n_fds);
/* Passes a received message on, with its descriptors. */
void link_forward(Link *link, guint32 id, Message *message);
/* MSG_ERROR when there is an error, else MSG_DONE. */
void link_answer(Link *link, guint32 id, const GError *error);
