/*
 * Takes the requests of a workspace's clients, and hands each to the part that serves it. Those that come
 * while the workspace starts are kept until it has. None is served after it has begun to stop: the keeper
 * tells those clients why as it ends.
 */
#pragma once

#include "keeper/jobs.h"

typedef struct Requests Requests;

typedef struct {
    Definition *definition;
    Shares *shares;
    const AuditLog *audit;
    /* These are NULL for a workspace that is changed without being started. */
    Jobs *jobs;
    Egress *egress;
    Approvals *approvals; /* also for a throwaway one */
} Services;

/* `gone` is called for each client that goes, after its requests have been dealt with. */
Requests *requests_new(void (*gone)(Client *client, gpointer data), gpointer data);
void requests_free(Requests *requests);
/* For clients, with the Requests as data. */
extern const ClientHandlers requests_handlers;

/* Copies `services`, and serves what has been kept. */
void requests_open(Requests *requests, const Services *services);
void requests_close(Requests *requests);
