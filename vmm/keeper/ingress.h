/*
 * Published ports: the keeper listens on the host's loopback, and joins each connection to one that the agent
 * makes inside. A socket of the host's network never goes into the sandbox.
 */
#pragma once

#include "keeper/agent.h"

typedef struct Ingress Ingress;

/* Binds the ports of a list of HOSTPORT:PORT. Connections wait in the kernel until ingress_open(). */
Ingress *ingress_new(const GPtrArray *published, GError **error);
/* The main loop must not run again, because connections may still refer to it. */
void ingress_free(Ingress *ingress);
void ingress_open(Ingress *ingress, Agent *agent);
/* Whether the sandbox has ended its side of every connection, and all of that has been passed on. */
[[nodiscard]] bool ingress_is_drained(const Ingress *ingress);
