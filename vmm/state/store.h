/*
 * A store is a lasting workspace's folder under the state folder: its definition, its HOME, its log, and the
 * lock, socket and status of its keeper. A store appears and disappears by a rename, so nobody sees half of
 * one. Only the holder of its lock changes it.
 */
#pragma once

#include "model/spec.h"

#define STORE_HOME "home"
#define STORE_REVIEWS "review"
#define STORE_LAYER "layer" /* what commands have changed in the image, with REVIEW_UPPER and REVIEW_WORK */
#define STORE_AUDIT_LOG "audit.log"
#define STORE_CREATED_NAMES "created-names"
#define STORE_STAGED "staged"     /* see staged.h */
#define STORE_REQUESTS "requests" /* an a{sv} for each request that waits for approval, named by its id */

#define NO_SUCH_REQUEST_MESSAGE                                                                              \
    "no request '%.40s' waits; it was decided, withdrawn or has expired. 'berth grants' lists those that "   \
    "wait"

/* Inside STORE_REVIEWS/<Share.changes>. */
#define REVIEW_UPPER "upper"
#define REVIEW_WORK "work"
#define REVIEW_BASELINE "baseline" /* what the host changed after this file's mtime is a conflict */
#define REVIEW_JOURNAL "applied"

typedef struct {
    char *name, *path;
    int dir;
    int lock; /* -1 unless held */
} Store;

/* What the keeper says of itself. It is true only while the store is locked. */
typedef struct {
    guint pid;
    BackendKind backend;
    Accel accel;
    char *transport, *reason;
    char *boot_id;
    char *failure;
} Status;
extern const RecordType status_type;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Status, record_free)

[[nodiscard]] bool store_check_name(const char *name, GError **error);
/* A new name for the store of a `berth run`. */
char *store_name_for_run(void);
/* For NULL, the folder that holds them all. */
char *store_path(const char *name);
/* Sorted. */
GPtrArray *store_list(void);
/* Those entries that are valid names, sorted. */
GPtrArray *names_in_folder(const char *folder);

Store *store_open(const char *name, GError **error);
/* Appears whole and locked, or not at all. */
Store *store_create(const char *name, const Spec *spec, GError **error);
void store_free(Store *store);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Store, store_free)
/* The lock must be held. */
[[nodiscard]] bool store_remove(Store *store, GError **error);

/* BERTH_ERROR_BUSY when another process holds it. It is the only sign of a live keeper: no pid is trusted. */
[[nodiscard]] bool store_lock(Store *store, GError **error);
/* Also true when that cannot be found out, so that a live keeper is never taken for a dead one. */
[[nodiscard]] bool store_is_locked(const Store *store);
/*
 * Fails with BERTH_ERROR_STOPPED when the store's folder, or one above it, was removed or renamed. Its path
 * may then belong to another workspace, so the functions that change a store refuse to.
 */
[[nodiscard]] bool store_check_in_place(const Store *store, GError **error);

char *store_file(const Store *store, const char *name);
char *store_review_folder(const Store *store, const Share *share);
Spec *store_read_spec(const Store *store, GError **error);
[[nodiscard]] bool store_write_spec(const Store *store, const Spec *spec, GError **error);
/* Empty when the workspace was stopped in good order. */
Status *store_read_status(const Store *store);
/* NULL removes it. */
[[nodiscard]] bool store_write_status(const Store *store, const Status *status, GError **error);

/* The keeper's socket. Both return -1 with errno set. */
int store_listen(const Store *store);
int store_connect(const Store *store);
void store_stop_listening(const Store *store);
