/* Where the sandbox lacks the host's ripgrep, it is shown there together with its loader and libraries. */
#include "keeper/keeper.h"

#include "util/places.h"
#include "util/tools.h"

#define RIPGREP_FOLDER "/run/ripgrep"

static bool show_file(Keeper *keeper, const char *path, const char *name, GPtrArray *mounts, GError **error)
{
    g_autoptr(Layer) layer = record_new(&layer_type);
    g_ptr_array_add(mounts, path_join(RIPGREP_FOLDER, name));
    layer->source = resolve_what_exists(path);
    layer->path = g_strconcat(EXPORT_SHARES, mounts->pdata[mounts->len - 1], nullptr);
    layer->read_only = true;
    return view_attach(sandbox_backend(keeper->sandbox)->view, layer, error);
}

/* ldd's lines are "NAME => PATH (ADDRESS)", and for the loader "PATH (ADDRESS)". */
static bool show_libraries(Keeper *keeper, const char *program, GPtrArray *argv, GPtrArray *mounts,
                           GError **error)
{
    g_autofree char *ldd = find_tool("ldd", nullptr, nullptr);
    g_autofree char *listing = ldd ? tool_output((const char *[]){ldd, program, nullptr}, false) : nullptr;
    g_auto(GStrv) lines = g_strsplit(listing ? listing : "", "\n", -1);
    for (char **line = lines; *line; line++) {
        g_auto(GStrv) words = g_strsplit(g_strstrip(*line), " ", -1);
        guint count = g_strv_length(words);
        g_autofree char *path =
            count >= 2 && *words[count - 2] == '/' ? path_resolve(words[count - 2]) : nullptr;
        bool is_loader = path && strstr(path, "/ld-");
        if (!path || !is_system_path(path) || (!is_loader && strchr(words[0], '/')))
            continue;
        if (!show_file(keeper, path, is_loader ? "loader" : words[0], mounts, error))
            return false;
        if (is_loader)
            strings_add(argv, RIPGREP_FOLDER "/loader", "--library-path", RIPGREP_FOLDER, nullptr);
    }
    return true;
}

static bool find_ripgrep(Keeper *keeper, GPtrArray *argv, GError **error)
{
    g_autofree char *in_cargo = path_join(g_get_home_dir(), ".cargo/bin/rg");
    g_autofree char *found = find_tool("rg", nullptr, nullptr);
    g_autofree char *program = path_resolve(found ? found : in_cargo);
    /* In a share, a command could have made it a link to any program of the user's. */
    if (!program || (found && spec_share_of(keeper->spec, found) && !is_system_path(found)))
        return fail(error, BERTH_ERROR_UNAVAILABLE,
                    "glob and grep need ripgrep on the host; install the package ripgrep");
    if (is_system_path(program) && !keeper->image) {
        strings_add(argv, program, nullptr);
        return true;
    }
    g_autoptr(GPtrArray) mounts = strings_new();
    if (!show_libraries(keeper, program, argv, mounts, error) ||
        !show_file(keeper, program, "rg", mounts, error))
        return false;
    strings_add(argv, RIPGREP_FOLDER "/rg", nullptr);
    return sandbox_call(keeper->sandbox, MSG_MOUNT,
                        g_variant_new_bytestring_array((const char *const *)strings_get(mounts), -1), error);
}

bool ripgrep_provide(Keeper *keeper, Command *command, GError **error)
{
    if (!keeper->ripgrep) {
        g_autoptr(GPtrArray) argv = strings_new();
        if (!find_ripgrep(keeper, argv, error))
            return false;
        keeper->ripgrep = g_steal_pointer(&argv);
    }
    g_ptr_array_unref(command->ripgrep);
    command->ripgrep = g_ptr_array_ref(keeper->ripgrep);
    return true;
}
