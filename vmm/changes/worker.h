/* What the actions of the worker share. */
#pragma once

#include "changes/review.h"
#include "changes/share.h"
#include "wire/channel.h"

typedef struct {
    Channel *channel;
    ReviewRequest *request;
    int output;
    Store *store;
    Spec *spec;
    GPtrArray *reviews; /* of ReviewShare, with the changes at the request's paths selected */
} Worker;

/* worker.c */
void worker_warn(const Worker *worker, const char *format, ...) G_GNUC_PRINTF(2, 3);
/* Adds the action and its paths to the workspace's audit log. */
void worker_audit(const Worker *worker, const char *event);

/* apply.c */
[[nodiscard]] bool worker_apply(Worker *worker, GError **error);

/* show.c */
[[nodiscard]] bool worker_diff(Worker *worker, GError **error);
