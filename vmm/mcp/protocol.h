/* Answers the messages of one client. For the main thread. */
#pragma once

#include "mcp/calls.h"

typedef struct {
    Output *output;
    LazyWorkspace *workspace;
    Elicitations *elicitations;
    Calls *calls;
    ClientInfo handshake; /* what `initialize` has said, for requests that do not say it themselves */
} Protocol;

/* A line holds one message, or a batch of them. */
void protocol_serve_line(Protocol *protocol, const char *line, gsize size);
/* Answers a line that cannot be read. */
void protocol_refuse_line(Protocol *protocol, const char *reason);
