/* A keeper that boots before anyone asks, and becomes the keeper of the first workspace that its VM suits. */
#include "keeper/keeper.h"

#include "gate/spares.h"
#include "keeper/backends.h"
#include "util/places.h"

/* Long enough for a short command to have the processors to itself. */
#define REFILL_DELAY_MS 1000

struct Spare {
    Store *store; /* NULL once it is claimed */
    Spec *size;
    char *surroundings;
    guint timer;
};

static void detach(gpointer unused)
{
    setsid();
    reset_signals();
}

/* Takes no lock, so a needless keeper may start, find its place taken, and end. */
static bool is_vacant(const char *name)
{
    g_autoptr(Store) store = store_open(name, nullptr);
    g_autoptr(Spec) spec = store && !store_is_locked(store) ? store_read_spec(store, nullptr) : nullptr;
    return !store || (spec && spec->spare);
}

void spares_refill(Keeper *keeper)
{
    if (!keeper->refill_timer)
        return;
    g_clear_handle_id(&keeper->refill_timer, g_source_remove);
    g_autofree char *program = helper_path("berth-keeper");
    g_autoptr(Spec) size = record_new(&spec_type);
    size->backend = size->last_backend = keeper->verdict.backend;
    size->accel = keeper->verdict.accel;
    size->memory = keeper->definition->memory;
    size->cpus = keeper->definition->cpus;
    g_autoptr(GVariant) packed = g_variant_ref_sink(record_pack(size));
    g_autofree char *text = g_variant_print(packed, true);
    for (guint number = 1; number <= keeper->gate->settings->spares; number++) {
        g_autofree char *name = g_strdup_printf(SPARE_NAME_FORMAT, number);
        if (is_vacant(name))
            g_spawn_async(nullptr, (char *[]){program, SPARE_OPTION, name, text, nullptr}, nullptr,
                          G_SPAWN_DEFAULT, detach, nullptr, nullptr, nullptr);
    }
}

static gboolean on_refill_due(gpointer keeper)
{
    spares_refill(keeper);
    return G_SOURCE_REMOVE;
}

/* What a guest is told once, when it is set up, has to be the default. */
static bool could_use_spare(const Spec *spec)
{
    return !spec->image && !spec->root && !spec->home && !spec->pids && !spec->git_name && !spec->git_email;
}

void spares_plan_refill(Keeper *keeper)
{
    const char *in_ci = g_getenv("CI");
    if (keeper->sandbox && backend_type(&keeper->verdict)->keeps_spares && !keeper->opening->cold &&
        !(in_ci && *in_ci) && could_use_spare(keeper->definition))
        keeper->refill_timer = g_timeout_add(REFILL_DELAY_MS, on_refill_due, keeper);
}

static gboolean on_idle_too_long(gpointer data)
{
    Keeper *keeper = data;
    keeper->spare->timer = 0;
    keeper->stopping = true;
    return G_SOURCE_REMOVE;
}

static Store *take_place(const char *name, const Spec *size, GError **error)
{
    g_autoptr(Store) dead = store_open(name, nullptr);
    g_autoptr(Spec) old = dead && store_lock(dead, nullptr) ? store_read_spec(dead, nullptr) : nullptr;
    if (old && old->spare)
        store_remove(dead, nullptr);
    return store_create(name, size, error);
}

/* The first command would otherwise wait for the loader and libc to come from the host. */
static bool warm_up(Keeper *keeper, GError **error)
{
    g_autoptr(Command) command = record_new(&command_type);
    strings_add(command->argv, "/bin/sh", "-c", "env true", nullptr);
    command->workdir = g_strdup("/");
    command->flags = COMMAND_DETACH;
    return sandbox_call(keeper->sandbox, MSG_SPAWN, record_pack(command), error);
}

bool spare_open(Keeper *keeper, const char *name, const char *size, GError **error)
{
    g_autoptr(GVariant) packed = g_variant_parse(G_VARIANT_TYPE_VARDICT, size, nullptr, nullptr, error);
    if (!packed || !(keeper->gate = backends_new_gate(false, error)))
        return false;
    Spare *spare = keeper->spare = g_new(Spare, 1);
    *spare = (Spare){.size = record_unpack(&spec_type, packed), .surroundings = surroundings_digest()};
    spare->size->format = SPEC_FORMAT;
    spare->size->spare = true;
    keeper->definition = record_copy(spare->size);
    spare->timer = g_timeout_add((guint)keeper->gate->settings->spare_timeout_ms, on_idle_too_long, keeper);
    return (spare->store = take_place(name, spare->size, error)) && keeper_decide(keeper, error) &&
           clients_listen(keeper, spare->store, error) && keeper_boot_empty(keeper, error) &&
           warm_up(keeper, error) &&
           (!spare->store || keeper_write_status(keeper, spare->store, nullptr, error));
}

static void leave_place(Keeper *keeper)
{
    Spare *spare = keeper->spare;
    g_clear_handle_id(&spare->timer, g_source_remove);
    if (!spare->store)
        return;
    clients_stop_listening(keeper, spare->store);
    store_remove(spare->store, nullptr);
    g_clear_pointer(&spare->store, store_free);
}

static Spec *definition_of(const Opening *opening)
{
    const Spec *asked = opening->spec->len == 1 ? opening->spec->pdata[0] : nullptr;
    g_autoptr(Store) store = opening->mode == OPEN_START ? store_open(opening->name, nullptr) : nullptr;
    Spec *stored = asked && store ? store_read_spec(store, nullptr) : nullptr;
    if (stored)
        spec_take_backend(stored, asked);
    return stored || !asked || opening->mode > OPEN_CREATE ? stored : record_copy(asked);
}

static bool suits(const Keeper *keeper, const Opening *opening)
{
    const Spec *size = keeper->spare->size;
    g_autoptr(Spec) spec = definition_of(opening);
    g_autoptr(Gate) gate =
        spec && could_use_spare(spec) && spec->memory == size->memory && spec->cpus == size->cpus
            ? backends_new_gate(false, nullptr)
            : nullptr;
    g_auto(Verdict) verdict = {};
    bool decided = gate && gate_decide(gate, spec->backend, spec->accel, &verdict, nullptr);
    return decided && verdict_same_sandbox(&verdict, &keeper->verdict);
}

bool spare_claim(Client *client, const Message *message)
{
    Keeper *keeper = client->keeper;
    g_autoptr(GVariant) packed = nullptr;
    const char *surroundings;
    if (message->type != MSG_CLAIM || !keeper->spare->store || keeper->stopping || keeper->failure)
        return false;
    g_variant_get(message->body, "(@a{sv}&s)", &packed, &surroundings);
    g_autoptr(Opening) opening = record_unpack(&opening_type, packed);
    if (!suits(keeper, opening))
        return false;
    /* If it is out of date, it makes room for one that is not. */
    leave_place(keeper);
    keeper->stopping = !g_str_equal(surroundings, keeper->spare->surroundings);
    if (keeper->stopping)
        return false;
    keeper->opening = g_steal_pointer(&opening);
    keeper->owner = client;
    keeper->stage_began = g_get_monotonic_time();
    return true;
}

void spare_free(Keeper *keeper)
{
    leave_place(keeper);
    record_free(keeper->spare->size);
    g_free(keeper->spare->surroundings);
    g_clear_pointer(&keeper->spare, g_free);
}
