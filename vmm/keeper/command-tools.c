/* Joins the environment and ripgrep to the keeper's state. */
#include "keeper/keeper.h"

#include "keeper/environment.h"
#include "keeper/ripgrep.h"

void environment_settle_directory(const Spec *spec, Command *command)
{
    environment_resolve_directory(spec, command);
}

static bool mount_ripgrep(Keeper *keeper, const Ripgrep *ripgrep, GError **error)
{
    FOR_EACH (const Layer, layer, ripgrep->layers)
        if (!view_attach(sandbox_backend(keeper->sandbox)->view, layer, error))
            return false;
    GVariant *mounts = g_variant_new_bytestring_array((const char *const *)strings_get(ripgrep->mounts), -1);
    return sandbox_call(keeper->sandbox, MSG_MOUNT, mounts, error);
}

bool ripgrep_provide(Keeper *keeper, Command *command, GError **error)
{
    if (!keeper->ripgrep) {
        g_autoptr(Ripgrep) ripgrep = ripgrep_find(keeper->spec, error);
        if (!ripgrep || !mount_ripgrep(keeper, ripgrep, error))
            return false;
        keeper->ripgrep = g_ptr_array_ref(ripgrep->argv);
    }
    g_ptr_array_unref(command->ripgrep);
    command->ripgrep = g_ptr_array_ref(keeper->ripgrep);
    return true;
}
