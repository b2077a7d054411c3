/* What the actions of the worker share. */
#pragma once

#include "changes/review.h"
#include "changes/screen.h"
#include "changes/share.h"
#include "wire/channel.h"

typedef struct {
    Channel *channel;
    ReviewRequest *request;
    int output;
    Store *store;
    Spec *spec;
    GPtrArray *reviews;       /* of ReviewShare, with the changes at the request's paths selected */
    bool has_several_folders; /* so a path must say which it is in */
} Worker;

/* worker.c */
void worker_warn(const Worker *worker, const char *format, ...) G_GNUC_PRINTF(2, 3);
/* Adds the action and its paths to the workspace's audit log. */
void worker_audit(const Worker *worker, const char *event);

/* release.c */

/* Takes the triggers out of the selection that were not named, and tells of them. */
[[nodiscard]] bool worker_leave_triggers(const Worker *worker, const Screen *screen, GError **error);
/* Records the others as released. Call before they are written. */
[[nodiscard]] bool worker_release_triggers(const Worker *worker, const Screen *screen, GError **error);
/* Call when they have been. Closes the shares. */
[[nodiscard]] bool worker_finish_releasing(Worker *worker, Screen *screen, GError **error);

/* apply.c */
[[nodiscard]] bool worker_apply(Worker *worker, GError **error);

/* show.c */
[[nodiscard]] bool worker_diff(Worker *worker, GError **error);
