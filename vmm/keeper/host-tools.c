#include "keeper/host-tools.h"

#include "keeper/environment.h"
#include "keeper/ripgrep.h"

struct HostTools {
    Sandbox *sandbox;
    AsyncLock *lock;  /* so that two commands do not mount the same */
    Ripgrep *ripgrep; /* once it is mounted */
};

/* For a command that needs something which is not mounted yet. */
typedef struct {
    HostTools *tools;
    Spec *spec;
    Command *command;
    GPtrArray *software; /* of Layer */
    Ripgrep *found;
    Callback done;
} Provision;

HostTools *host_tools_new(Sandbox *sandbox)
{
    HostTools *tools = g_new(HostTools, 1);
    *tools = (HostTools){sandbox, async_lock_new()};
    return tools;
}

void host_tools_free(HostTools *tools)
{
    g_clear_pointer(&tools->ripgrep, ripgrep_free);
    async_lock_free(tools->lock);
    g_free(tools);
}

static void drop_attached(const HostTools *tools, GPtrArray *layers)
{
    for (guint i = layers->len; i-- > 0;) {
        const Layer *layer = layers->pdata[i];
        if (strings_contain(sandbox_software(tools->sandbox), layer->path))
            g_ptr_array_remove_index(layers, i);
    }
}

static bool lacks_ripgrep(const HostTools *tools, const Command *command)
{
    return ripgrep_is_needed(command) && !tools->ripgrep;
}

static void name_ripgrep(const HostTools *tools, Command *command)
{
    if (!ripgrep_is_needed(command))
        return;
    g_ptr_array_unref(command->ripgrep);
    command->ripgrep = g_ptr_array_ref(tools->ripgrep->argv);
}

static void attach_software(gpointer state, Callback next)
{
    const Provision *provision = state;
    drop_attached(provision->tools, provision->software);
    mounter_attach(sandbox_mounter(provision->tools->sandbox), provision->software, next);
}

static bool look_for_ripgrep(gpointer data, GError **error)
{
    Provision *provision = data;
    provision->found = ripgrep_find(provision->spec, error);
    return provision->found != nullptr;
}

static void remember_software(gpointer state, Callback next)
{
    const Provision *provision = state;
    FOR_EACH (const Layer, layer, provision->software)
        strings_add(sandbox_software(provision->tools->sandbox), layer->path, nullptr);
    callback_run(next, nullptr);
}

static void find_ripgrep(gpointer state, Callback next)
{
    Provision *provision = state;
    if (lacks_ripgrep(provision->tools, provision->command))
        run_in_thread(look_for_ripgrep, provision, next);
    else
        callback_run(next, nullptr);
}

static void mount_ripgrep(gpointer state, Callback next)
{
    const Provision *provision = state;
    if (provision->found)
        sandbox_mount(provision->tools->sandbox, provision->found->layers, provision->found->mounts, next);
    else
        callback_run(next, nullptr);
}

static void finish(const GError *error, gpointer data)
{
    g_autofree Provision *provision = data;
    HostTools *tools = provision->tools;
    if (!error && provision->found)
        tools->ripgrep = g_steal_pointer(&provision->found);
    if (!error)
        name_ripgrep(tools, provision->command);
    async_lock_release(tools->lock);
    g_clear_pointer(&provision->found, ripgrep_free);
    g_ptr_array_unref(provision->software);
    record_free(provision->spec);
    callback_run(provision->done, error);
}

/* This lock is never closed. */
static void on_locked(const GError *unused, gpointer provision)
{
    static const Step steps[] = {attach_software, remember_software, find_ripgrep, mount_ripgrep, nullptr};
    steps_run(steps, provision, (Callback){finish, provision});
}

void host_tools_provide(HostTools *tools, const Spec *spec, Command *command, Callback done)
{
    g_autoptr(GPtrArray) software = environment_add_software(spec, command);
    drop_attached(tools, software);
    if (software->len == 0 && !lacks_ripgrep(tools, command)) {
        name_ripgrep(tools, command);
        callback_run(done, nullptr);
        return;
    }
    Provision *provision = g_new(Provision, 1);
    *provision = (Provision){tools, record_copy(spec), command, g_steal_pointer(&software), .done = done};
    async_lock_acquire(tools->lock, (Callback){on_locked, provision});
}
