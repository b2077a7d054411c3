#include "keeper/barrier.h"

struct Barrier {
    BarrierLevel level;
    char *target;
    GArray *waiting; /* of Callback */

    guint64 rounds_begun, rounds_ended;
    GQueue waiting_for_masks;
};

typedef struct {
    guint64 round;
    Callback done;
} MaskWaiter;

Barrier *barrier_new(void)
{
    Barrier *barrier = g_new0(Barrier, 1);
    barrier->waiting = g_array_new(false, false, sizeof(Callback));
    return barrier;
}

void barrier_free(Barrier *barrier)
{
    g_array_unref(barrier->waiting);
    g_free(barrier->target);
    g_free(barrier);
}

static void wake_all(Barrier *barrier)
{
    for (guint i = 0; i < barrier->waiting->len; i++)
        callback_run_later(g_array_index(barrier->waiting, Callback, i), nullptr);
    g_array_set_size(barrier->waiting, 0);
}

void barrier_set(Barrier *barrier, BarrierLevel level, const char *target)
{
    g_free(barrier->target);
    barrier->target = g_strdup(target);
    barrier->level = level;
    wake_all(barrier);
}

static bool is_likely_to_use(const Command *command, const char *target)
{
    if (path_below(command->workdir, target) || path_below(target, command->workdir))
        return true;
    FOR_EACH (const char, argument, command->argv) {
        g_autofree char *as_path = g_canonicalize_filename(argument, command->workdir);
        if (strstr(argument, target) || path_below(as_path, target))
            return true;
    }
    return false;
}

bool barrier_blocks(const Barrier *barrier, const Command *command)
{
    if (barrier->level == BARRIER_EVERYONE)
        return true;
    if (barrier->level == BARRIER_OPEN)
        return false;
    /* A scope copies the mounts when it starts, and a share cannot be unmounted while one exists. */
    return command->scope != 0 || is_likely_to_use(command, barrier->target);
}

void barrier_wait(Barrier *barrier, Callback changed)
{
    g_array_append_val(barrier->waiting, changed);
}

void barrier_begin_masking(Barrier *barrier)
{
    barrier->rounds_begun++;
}

void barrier_end_masking(Barrier *barrier)
{
    barrier->rounds_ended++;
    for (MaskWaiter *first; (first = g_queue_peek_head(&barrier->waiting_for_masks));) {
        if (first->round > barrier->rounds_ended)
            break;
        callback_run_later(first->done, nullptr);
        g_free(g_queue_pop_head(&barrier->waiting_for_masks));
    }
}

void barrier_wait_for_masks(Barrier *barrier, Callback done)
{
    if (barrier->rounds_ended == barrier->rounds_begun) {
        callback_run(done, nullptr);
        return;
    }
    MaskWaiter *waiter = g_new(MaskWaiter, 1);
    *waiter = (MaskWaiter){barrier->rounds_begun, done};
    g_queue_push_tail(&barrier->waiting_for_masks, waiter);
}
