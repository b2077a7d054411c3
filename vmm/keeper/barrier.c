#include "keeper/barrier.h"

struct Barrier {
    BarrierLevel level;
    char *target;
    guint maskings;
    GArray *waiting; /* of Callback */
};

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

void barrier_begin_masking(Barrier *barrier)
{
    barrier->maskings++;
}

void barrier_end_masking(Barrier *barrier)
{
    barrier->maskings--;
    wake_all(barrier);
}

bool barrier_is_masking(const Barrier *barrier)
{
    return barrier->maskings > 0;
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
    if (barrier_is_masking(barrier) || barrier->level == BARRIER_EVERYONE)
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
