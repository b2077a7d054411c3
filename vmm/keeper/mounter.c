#include "keeper/mounter.h"

struct Mounter {
    View *view;
    AsyncLock *lock;
    bool is_started, is_killed;
};

typedef struct {
    Mounter *mounter;
    BlockingFunc func;
    GPtrArray *items;
    Layout *layout;
    Callback done;
} Operation;

Mounter *mounter_new(View *view)
{
    Mounter *mounter = g_new(Mounter, 1);
    *mounter = (Mounter){.view = view, .lock = async_lock_new()};
    async_lock_acquire(mounter->lock, (Callback){});
    return mounter;
}

void mounter_start(Mounter *mounter)
{
    mounter->is_started = true;
    async_lock_release(mounter->lock);
}

void mounter_kill(Mounter *mounter, Callback done)
{
    mounter->is_killed = true;
    view_kill(mounter->view);
    if (mounter->is_started) {
        async_lock_close(mounter->lock, done);
        return;
    }
    async_lock_close(mounter->lock, (Callback){});
    callback_run(done, nullptr);
}

void mounter_free(Mounter *mounter)
{
    async_lock_free(mounter->lock);
    g_free(mounter);
}

static void finish(Operation *operation, const GError *error)
{
    Callback done = operation->done;
    g_clear_pointer(&operation->items, g_ptr_array_unref);
    g_clear_pointer(&operation->layout, record_free);
    g_free(operation);
    callback_run(done, error);
}

static void on_returned(const GError *error, gpointer data)
{
    Operation *operation = data;
    /* That the helper has ended is then no fault. */
    g_autoptr(GError) stopped = operation->mounter->is_killed ? stopped_error_new() : nullptr;
    async_lock_release(operation->mounter->lock);
    finish(operation, stopped ? stopped : error);
}

static void on_turn(const GError *error, gpointer data)
{
    Operation *operation = data;
    if (error)
        finish(operation, error);
    else
        run_in_thread(operation->func, operation, (Callback){on_returned, operation});
}

static void enqueue(Operation operation)
{
    async_lock_acquire(operation.mounter->lock, (Callback){on_turn, g_memdup2(&operation, sizeof operation)});
}

static bool attach_all(gpointer data, GError **error)
{
    const Operation *operation = data;
    FOR_EACH (const Layer, layer, operation->items)
        if (!view_attach(operation->mounter->view, layer, error))
            return false;
    return true;
}

void mounter_attach(Mounter *mounter, GPtrArray *layers, Callback done)
{
    if (layers->len == 0)
        callback_run(done, nullptr);
    else
        enqueue((Operation){mounter, attach_all, .items = g_ptr_array_ref(layers), .done = done});
}

static bool detach_all(gpointer data, GError **error)
{
    const Operation *operation = data;
    FOR_EACH (const char, path, operation->items)
        if (!view_detach(operation->mounter->view, path, error))
            return false;
    return true;
}

void mounter_detach(Mounter *mounter, GPtrArray *paths, Callback done)
{
    if (paths->len == 0)
        callback_run(done, nullptr);
    else
        enqueue((Operation){mounter, detach_all, .items = g_ptr_array_ref(paths), .done = done});
}

static bool refresh(gpointer data, GError **error)
{
    const Operation *operation = data;
    return view_refresh(operation->mounter->view, operation->layout, error);
}

void mounter_refresh(Mounter *mounter, Layout *layout, Callback done)
{
    enqueue((Operation){mounter, refresh, .layout = layout, .done = done});
}
