#include "keeper/refill.h"

#include "gate/spares.h"
#include "keeper/spare.h"
#include "util/places.h"

static constexpr guint REFILL_DELAY_MS = 1000;

struct Refill {
    char *size; /* a Spec as text */
    guint count;
    guint timer; /* 0 once they are started */
};

/* Takes no lock, so a needless keeper may start, find its place taken, and end. */
static bool is_vacant(const char *name)
{
    g_autoptr(Store) store = store_open(name, nullptr);
    if (!store)
        return true;
    if (store_is_locked(store))
        return false;
    g_autoptr(Spec) spec = store_read_spec(store, nullptr);
    return spec && spec->spare;
}

static void leave_session(gpointer unused)
{
    (void)setsid(); /* fails only for the leader of a group, which a new child is not */
    reset_signals();
}

/* Without a spare the next workspace boots by itself, so a failure is no error. */
static void start_spare(char *name, char *size)
{
    g_autoptr(GError) error = nullptr;
    g_autofree char *program = helper_path("berth-keeper");
    char *argv[] = {program, SPARE_OPTION, name, size, nullptr};
    if (g_spawn_async(nullptr, argv, nullptr, G_SPAWN_STDERR_TO_DEV_NULL, leave_session, nullptr, nullptr,
                      &error))
        g_debug("started %s, for the next workspace like this", name);
    else
        g_debug("cannot start %s: %s", name, error->message);
}

void refill_now(Refill *refill)
{
    if (!refill->timer)
        return;
    g_clear_handle_id(&refill->timer, g_source_remove);
    for (guint number = 1; number <= refill->count; number++) {
        g_autofree char *name = g_strdup_printf(SPARE_NAME_FORMAT, number);
        if (is_vacant(name))
            start_spare(name, refill->size);
    }
}

static gboolean on_due(gpointer refill)
{
    refill_now(refill);
    return G_SOURCE_REMOVE;
}

Refill *refill_plan(const Startup *startup, const Spec *definition)
{
    const Verdict *verdict = startup_verdict(startup);
    const char *in_ci = g_getenv("CI");
    if (!backend_type(verdict)->keeps_spares || (in_ci && *in_ci) || !spare_could_serve(definition))
        return nullptr;
    g_autoptr(Spec) size = record_new(&spec_type);
    size->backend = verdict->backend;
    size->last_backend = verdict->backend;
    size->accel = verdict->accel;
    size->memory = definition->memory;
    size->cpus = definition->cpus;
    g_autoptr(GVariant) packed = g_variant_ref_sink(record_pack(size));
    Refill *refill = g_new(Refill, 1);
    *refill = (Refill){
        .size = g_variant_print(packed, true),
        .count = startup_gate(startup)->settings->spares,
        .timer = g_timeout_add(REFILL_DELAY_MS, on_due, refill),
    };
    return refill;
}

void refill_free(Refill *refill)
{
    g_clear_handle_id(&refill->timer, g_source_remove);
    g_free(refill->size);
    g_free(refill);
}
