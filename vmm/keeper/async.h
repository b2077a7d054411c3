/*
 * The keeper has one main loop, and nothing in it waits. An operation that takes time is given a Callback
 * instead. These are the tools for writing such operations, in place of GTask, which would load GIO.
 *
 * Every Callback is run exactly once, in the main thread, also when the workspace stops first. It may be run
 * before the call that was given it returns, so that call is the last thing that its caller does.
 */
#pragma once

#include "base/base.h"

typedef struct {
    void (*func)(const GError *error, gpointer data); /* `error` is NULL for success; `func` may be NULL */
    gpointer data;
} Callback;

void callback_run(Callback callback, const GError *error);
/* Runs it from the next turn of the main loop. */
void callback_run_later(Callback callback, const GError *error);
void callback_fail(Callback callback, BerthError code, const char *format, ...) G_GNUC_PRINTF(3, 4);
/* A callback that runs `callback` with success, whatever it gets. */
Callback callback_ignoring_error(Callback callback);
/* Empties `slot`, and returns what it held. */
Callback callback_take(Callback *slot);

/* What an operation fails with when the workspace stops under it. */
GError *stopped_error_new(void);
[[nodiscard]] bool is_stopped_error(const GError *error);

/* One step of a procedure. It runs `next` when it is done, or passes it to the operation that it starts. */
typedef void (*Step)(gpointer state, Callback next);
/* Runs the steps of a list that ends with NULL, in order, up to the first that fails. */
void steps_run(const Step *steps, gpointer state, Callback done);

/*
 * Calls `func` in a new thread, which has ended when `done` is run. Nothing that `func` reads may change
 * meanwhile.
 */
typedef bool (*BlockingFunc)(gpointer data, GError **error);
void run_in_thread(BlockingFunc func, gpointer data, Callback done);

/* A lock for operations that must take turns. They get it in the order in which they asked. */
typedef struct AsyncLock AsyncLock;

AsyncLock *async_lock_new(void);
void async_lock_free(AsyncLock *lock);
/* Fails, and does not give the lock, once that is closed. */
void async_lock_acquire(AsyncLock *lock, Callback acquired);
void async_lock_release(AsyncLock *lock);
/* Refuses all who wait, now and later. `released` is run when nobody holds the lock any more. */
void async_lock_close(AsyncLock *lock, Callback released);
