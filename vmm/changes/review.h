/*
 * Review shares, as the rest of berth sees them.
 *
 * The work is done by a process of its own, the worker. It enters a user namespace, in which it may read and
 * write all of the user's files whatever their modes, so a folder of mode 000 is no obstacle. The worker is
 * berth-keeper with REVIEW_WORKER_OPTION, because on Ubuntu only that program has the AppArmor profile which
 * a user namespace takes.
 *
 * These calls block, and may be made from any thread.
 */
#pragma once

#include "state/store.h"

#define REVIEW_WORKER_OPTION "--changes"

typedef enum : guint {
    REVIEW_PREPARE,
    REVIEW_CHECK,
    REVIEW_RECOVER,
    REVIEW_DIFF,
    REVIEW_APPLY,
    REVIEW_PLAN_DISCARD, /* checks the paths, and answers with the shares that have something to discard */
    REVIEW_DISCARD,      /* the shares must not be mounted */
} ReviewAction;

typedef struct {
    ReviewAction action;
    char *workspace;
    GPtrArray *shares; /* none for all review shares of the workspace */
    GPtrArray *paths;  /* as they were typed; none for all */
    bool force;
    BerthDiffFormat format;
} ReviewRequest;
extern const RecordType review_request_type;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(ReviewRequest, record_free)

typedef struct {
    int output;    /* for a diff, or -1; borrowed */
    int cancel_fd; /* readable to stop an apply that has changed nothing yet, or -1 */
    void (*notify)(BerthNotice kind, const char *text, gpointer data); /* may be NULL */
    gpointer data;
} ReviewCaller;

ReviewRequest *review_request_new(ReviewAction action, const char *workspace, const char *const *paths);
/* Has a worker carry out the request. Its answer replaces the request's shares. */
[[nodiscard]] bool review_run(ReviewRequest *request, const ReviewCaller *caller, GError **error);

/* Call before the share is mounted. Makes the folders that the overlay needs, and clears out what was
 * applied. */
[[nodiscard]] bool review_prepare(const Store *store, const Share *share, GError **error);
/* Fails with BERTH_ERROR_CONFLICT when there are unapplied changes. */
[[nodiscard]] bool review_check_settled(const Store *store, const Share *share, GError **error);
/* Finishes or takes back an apply that was interrupted, which every other call does too. */
[[nodiscard]] bool review_recover(const Store *store, GError **error);

/* The worker's main(). Its request comes on INHERITED_FD. */
int review_worker_main(void);
