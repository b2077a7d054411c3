#include "keeper/spare.h"

#include "gate/spares.h"
#include "keeper/backends.h"
#include "keeper/store-watch.h"
#include "util/places.h"
#include "view/guard-level.h"

struct Spare {
    Startup *startup;
    Clients *clients;
    const SpareHandlers *handlers;
    gpointer data;
    const char *name, *size_text;

    Spec *size;
    char *surroundings;
    Shares *no_shares;

    /* Until it is withdrawn. */
    Store *store;
    StoreWatch *store_watch;
    guint idle_timer;
};

bool spare_could_serve(const Spec *definition)
{
    if (definition->image || definition->root || definition->home || definition->pids)
        return false;
    g_autoptr(GPtrArray) rules = rules_new(definition);
    return guard_level_needed(definition, rules, true) == GUARD_WRITES;
}

void spare_withdraw(Spare *spare)
{
    g_autoptr(GError) error = nullptr;
    g_clear_handle_id(&spare->idle_timer, g_source_remove);
    g_clear_pointer(&spare->store_watch, store_watch_free);
    if (!spare->store)
        return;
    clients_stop_listening(spare->clients);
    /* A store that stays holds nothing of the user's, and the next spare replaces it. */
    if (!store_remove(spare->store, &error))
        g_debug("the spare's folder stays: %s", error->message);
    g_clear_pointer(&spare->store, store_free);
}

void spare_free(Spare *spare)
{
    spare_withdraw(spare);
    g_clear_pointer(&spare->no_shares, shares_free);
    g_clear_pointer(&spare->size, record_free);
    g_free(spare->surroundings);
    g_free(spare);
}

/* NULL if it cannot be read. The keeper that is then started instead reports why. */
static Spec *definition_of(const OpenRequest *request)
{
    if (request->spec->len != 1)
        return nullptr;
    const Spec *asked = request->spec->pdata[0];
    if (request->mode == OPEN_THROWAWAY || request->mode == OPEN_CREATE)
        return record_copy(asked);
    if (request->mode != OPEN_START)
        return nullptr;
    g_autoptr(Store) store = store_open(request->name, nullptr);
    if (!store)
        return nullptr;
    Spec *stored = store_read_spec(store, nullptr);
    if (stored)
        spec_take_backend(stored, asked);
    return stored;
}

/* With a new gate, because the host may have changed since the boot. */
static bool suits(const Spare *spare, const OpenRequest *request)
{
    g_autoptr(Spec) spec = definition_of(request);
    if (!spec || !spare_could_serve(spec) || spec->memory != spare->size->memory ||
        spec->cpus != spare->size->cpus)
        return false;
    g_autoptr(Gate) gate = backends_new_gate(false, nullptr);
    g_auto(Verdict) verdict = {};
    if (!gate || !gate_decide(gate, spec->backend, spec->accel, &verdict, nullptr))
        return false;
    return verdict_same_sandbox(&verdict, startup_verdict(spare->startup));
}

static OpenRequest *accept_claim(Spare *spare, const Message *message)
{
    if (message->type != MSG_CLAIM || !spare->store)
        return nullptr;
    g_autoptr(GVariant) packed = nullptr;
    const char *surroundings;
    g_variant_get(message->body, "(@a{sv}&s)", &packed, &surroundings);
    g_autoptr(OpenRequest) request = record_unpack(&open_request_type, packed);
    if (!suits(spare, request)) {
        g_debug("%s does not suit the request", spare->name);
        return nullptr;
    }
    spare_withdraw(spare);
    if (!g_str_equal(surroundings, spare->surroundings)) {
        g_debug("%s is out of date, and makes room for another", spare->name);
        spare->handlers->stop(nullptr, spare->data);
        return nullptr;
    }
    return g_steal_pointer(&request);
}

static void on_request(Client *client, Message *message, gpointer data)
{
    Spare *spare = data;
    OpenRequest *request = accept_claim(spare, message);
    if (!request) {
        callback_fail(client_answer_callback(client), BERTH_ERROR_INVALID, SPARE_MESSAGE);
        return;
    }
    client_answer(client, nullptr);
    startup_restart_clock(spare->startup);
    spare->handlers->claimed(client, request, spare->data);
}

static gboolean on_idle_too_long(gpointer data)
{
    Spare *spare = data;
    spare->idle_timer = 0;
    spare->handlers->stop(nullptr, spare->data);
    return G_SOURCE_REMOVE;
}

/* If this fails, so does making the new store. */
static void remove_dead_spare(const char *name)
{
    g_autoptr(Store) dead = store_open(name, nullptr);
    if (!dead || !store_lock(dead, nullptr))
        return;
    g_autoptr(Spec) spec = store_read_spec(dead, nullptr);
    if (spec && spec->spare)
        (void)store_remove(dead, nullptr);
}

static bool read_size(Spare *spare, GError **error)
{
    g_autoptr(GVariant) packed =
        g_variant_parse(G_VARIANT_TYPE_VARDICT, spare->size_text, nullptr, nullptr, error);
    if (!packed)
        return false;
    spare->size = record_unpack(&spec_type, packed);
    spare->size->format = SPEC_FORMAT;
    spare->size->spare = true;
    return true;
}

static bool create_store(Spare *spare, GError **error)
{
    /* The run that started this spare made the state folder. If it is gone, the user has removed it since. */
    if (access(state_folder(), F_OK) < 0)
        return fail_errno(error, "cannot use %s", state_folder());
    remove_dead_spare(spare->name);
    spare->store = store_create(spare->name, spare->size, error);
    if (!spare->store)
        return false;
    spare->store_watch = store_watch_new(spare->store, (Callback){spare->handlers->stop, spare->data});
    return true;
}

static bool offer_to_clients(Spare *spare, GError **error)
{
    static const ClientHandlers handlers = {.request = on_request};
    if (!read_size(spare, error))
        return false;
    if (!startup_load_gate(spare->startup, error))
        return false;
    spare->surroundings = surroundings_digest();
    if (!create_store(spare, error))
        return false;
    guint timeout_ms = (guint)startup_gate(spare->startup)->settings->spare_timeout_ms;
    spare->idle_timer = g_timeout_add(timeout_ms, on_idle_too_long, spare);
    if (!startup_choose_backend(spare->startup, spare->size, error))
        return false;
    return clients_listen(spare->clients, spare->store, &handlers, spare, error);
}

static void boot_empty(gpointer state, Callback next)
{
    Spare *spare = state;
    g_autoptr(GError) error = nullptr;
    if (!offer_to_clients(spare, &error)) {
        callback_run(next, error);
        return;
    }
    spare->no_shares = shares_new(spare->size, nullptr, nullptr);
    /* The workspace that takes it may be a lasting one. */
    startup_boot(spare->startup, spare->no_shares, true, next);
}

static void wait_until_ready(gpointer state, Callback next)
{
    const Spare *spare = state;
    sandbox_wait_ready(startup_sandbox(spare->startup), next);
}

/* The first command would otherwise wait for the loader and libc to come from the host. */
static void warm_up(gpointer state, Callback next)
{
    const Spare *spare = state;
    g_autoptr(Command) command = record_new(&command_type);
    strings_add(command->argv, "/bin/sh", "-c", "env true", nullptr);
    command->workdir = g_strdup("/");
    command->flags = COMMAND_DETACH;
    agent_call(sandbox_agent(startup_sandbox(spare->startup)), MSG_SPAWN, record_pack(command), next);
}

static void write_status(gpointer state, Callback next)
{
    const Spare *spare = state;
    g_autoptr(GError) error = nullptr;
    if (spare->store && !startup_write_status(spare->startup, spare->store, nullptr, &error))
        callback_run(next, error);
    else
        callback_run(next, nullptr);
}

static void on_booted(const GError *error, gpointer data)
{
    const Spare *spare = data;
    if (error)
        spare->handlers->stop(error, spare->data);
    else
        spare->handlers->ready(spare->data);
}

static void start(const GError *unused, gpointer spare)
{
    static const Step steps[] = {boot_empty, wait_until_ready, warm_up, write_status, nullptr};
    steps_run(steps, spare, (Callback){on_booted, spare});
}

Spare *spare_new(Startup *startup, Clients *clients, const char *name, const char *size,
                 const SpareHandlers *handlers, gpointer data)
{
    Spare *spare = g_new(Spare, 1);
    *spare = (Spare){startup, clients, handlers, data, name, size};
    callback_run_later((Callback){start, spare}, nullptr);
    return spare;
}
