#include "keeper/definition.h"

struct Definition {
    Spec *spec;
    const Store *store;
    AsyncLock *lock;

    /* While it is being saved. */
    Spec *next;
    Callback on_saved;
};

typedef struct {
    Definition *definition;
    const Step *steps;
    Step undo;
    gpointer state;
    GError *error;
    Callback done;
} Change;

Definition *definition_new(Spec *spec, const Store *store)
{
    Definition *definition = g_new(Definition, 1);
    *definition = (Definition){.spec = spec, .store = store, .lock = async_lock_new()};
    return definition;
}

void definition_free(Definition *definition)
{
    record_free(definition->spec);
    async_lock_free(definition->lock);
    g_free(definition);
}

const Spec *definition_spec(const Definition *definition)
{
    return definition->spec;
}

const Store *definition_store(const Definition *definition)
{
    return definition->store;
}

/* An undo that fails deals with that itself. The caller hears why the change failed. */
static void finish_change(const GError *undo_error, gpointer data)
{
    g_autofree Change *change = data;
    g_autoptr(GError) error = change->error;
    async_lock_release(change->definition->lock);
    callback_run(change->done, error);
}

static void on_steps_done(const GError *error, gpointer data)
{
    Change *change = data;
    change->error = error ? g_error_copy(error) : nullptr;
    if (error && change->undo)
        change->undo(change->state, (Callback){finish_change, change});
    else
        finish_change(nullptr, change);
}

static void on_locked(const GError *error, gpointer data)
{
    Change *change = data;
    if (error) {
        Callback done = change->done;
        g_free(change);
        callback_run(done, error);
        return;
    }
    steps_run(change->steps, change->state, (Callback){on_steps_done, change});
}

void definition_change(Definition *definition, const Step *steps, Step undo, gpointer state, Callback done)
{
    Change *change = g_new(Change, 1);
    *change = (Change){definition, steps, undo, state, .done = done};
    async_lock_acquire(definition->lock, (Callback){on_locked, change});
}

void definition_close(Definition *definition, Callback done)
{
    async_lock_close(definition->lock, done);
}

static bool write_next(gpointer data, GError **error)
{
    const Definition *definition = data;
    return store_write_spec(definition->store, definition->next, error);
}

static void on_written(const GError *error, gpointer data)
{
    Definition *definition = data;
    if (!error) {
        record_free(definition->spec);
        definition->spec = g_steal_pointer(&definition->next);
    }
    g_clear_pointer(&definition->next, record_free);
    callback_run(callback_take(&definition->on_saved), error);
}

void definition_save(Definition *definition, const Spec *next, Callback done)
{
    definition->next = record_copy(next);
    definition->on_saved = done;
    run_in_thread(write_next, definition, (Callback){on_written, definition});
}
