#include "keeper/async.h"

void callback_run(Callback callback, const GError *error)
{
    if (callback.func)
        callback.func(error, callback.data);
}

typedef struct {
    Callback callback;
    GError *error;
    GThread *thread; /* to be joined first */
} Result;

static gboolean deliver_result(gpointer data)
{
    g_autofree Result *result = data;
    g_autoptr(GError) error = result->error;
    if (result->thread)
        g_thread_join(result->thread);
    callback_run(result->callback, error);
    return G_SOURCE_REMOVE;
}

/* At the priority of descriptors, or a busy stream would put it off for good. */
static void post_result(Result result)
{
    g_idle_add_full(G_PRIORITY_DEFAULT, deliver_result, g_memdup2(&result, sizeof result), nullptr);
}

void callback_run_later(Callback callback, const GError *error)
{
    post_result((Result){.callback = callback, .error = error ? g_error_copy(error) : nullptr});
}

void callback_fail(Callback callback, BerthError code, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    g_autoptr(GError) error = g_error_new_valist(BERTH_ERROR, (int)code, format, args);
    va_end(args);
    callback_run(callback, error);
}

static void run_with_success(const GError *error, gpointer data)
{
    g_autofree Callback *callback = data;
    if (error)
        g_debug("going on in spite of this: %s", error->message);
    callback_run(*callback, nullptr);
}

Callback callback_ignoring_error(Callback callback)
{
    return (Callback){run_with_success, g_memdup2(&callback, sizeof callback)};
}

Callback callback_take(Callback *slot)
{
    Callback callback = *slot;
    *slot = (Callback){};
    return callback;
}

GError *stopped_error_new(void)
{
    return g_error_new_literal(BERTH_ERROR, BERTH_ERROR_STOPPED, "the workspace was stopped");
}

bool is_stopped_error(const GError *error)
{
    return g_error_matches(error, BERTH_ERROR, BERTH_ERROR_STOPPED);
}

typedef struct {
    const Step *remaining;
    gpointer state;
    Callback done;
} Procedure;

static void run_next_step(const GError *error, gpointer data)
{
    Procedure *procedure = data;
    if (error || !*procedure->remaining) {
        Callback done = procedure->done;
        g_free(procedure);
        callback_run(done, error);
        return;
    }
    Step step = *procedure->remaining++;
    step(procedure->state, (Callback){run_next_step, procedure});
}

void steps_run(const Step *steps, gpointer state, Callback done)
{
    Procedure *procedure = g_new(Procedure, 1);
    *procedure = (Procedure){steps, state, done};
    run_next_step(nullptr, procedure);
}

typedef struct {
    BlockingFunc func;
    gpointer data;
    Callback done;
} Work;

static gpointer do_work(gpointer data)
{
    g_autofree Work *work = data;
    GError *error = nullptr;
    if (!work->func(work->data, &error) && !error)
        error =
            g_error_new_literal(BERTH_ERROR, BERTH_ERROR_FAILED, "an operation failed for no known reason");
    post_result((Result){work->done, error, g_thread_self()});
    return nullptr;
}

void run_in_thread(BlockingFunc func, gpointer data, Callback done)
{
    g_autoptr(GError) error = nullptr;
    Work *work = g_new(Work, 1);
    *work = (Work){func, data, done};
    /* The reference that this returns is used up by the join. */
    if (g_thread_try_new("berth-work", do_work, work, &error))
        return;
    g_free(work);
    callback_fail(done, BERTH_ERROR_FAILED, "%s; raise 'ulimit -u', or end some processes", error->message);
}

struct AsyncLock {
    bool is_held, is_closed;
    GArray *waiting; /* of Callback */
    Callback released;
};

AsyncLock *async_lock_new(void)
{
    AsyncLock *lock = g_new0(AsyncLock, 1);
    lock->waiting = g_array_new(false, false, sizeof(Callback));
    return lock;
}

void async_lock_free(AsyncLock *lock)
{
    g_array_unref(lock->waiting);
    g_free(lock);
}

static void refuse(Callback acquired)
{
    g_autoptr(GError) error = stopped_error_new();
    callback_run(acquired, error);
}

static Callback take_first_waiter(AsyncLock *lock)
{
    Callback first = g_array_index(lock->waiting, Callback, 0);
    g_array_remove_index(lock->waiting, 0);
    return first;
}

void async_lock_acquire(AsyncLock *lock, Callback acquired)
{
    if (lock->is_closed) {
        refuse(acquired);
    } else if (lock->is_held) {
        g_array_append_val(lock->waiting, acquired);
    } else {
        lock->is_held = true;
        callback_run(acquired, nullptr);
    }
}

/* The next holder starts later, so that the last one can finish what it does after releasing. */
void async_lock_release(AsyncLock *lock)
{
    if (lock->waiting->len > 0) {
        callback_run_later(take_first_waiter(lock), nullptr);
        return;
    }
    lock->is_held = false;
    if (lock->released.func)
        callback_run_later(callback_take(&lock->released), nullptr);
}

void async_lock_close(AsyncLock *lock, Callback released)
{
    lock->is_closed = true;
    while (lock->waiting->len > 0)
        refuse(take_first_waiter(lock));
    if (lock->is_held)
        lock->released = released;
    else
        callback_run(released, nullptr);
}
