#include "keeper/environment.h"

#include "util/places.h"
#include "view/software.h"

#include <pwd.h>

const char *sandbox_user_name(void)
{
    const char *name = g_get_user_name();
    return strpbrk(name, ":\n") ? "user" : name;
}

const char *sandbox_shell(const char *callers_shell)
{
    const struct passwd *account = callers_shell ? nullptr : getpwuid(geteuid());
    const char *shell = account ? account->pw_shell : callers_shell;
    if (!shell || strpbrk(shell, ":\n") || !is_system_path(shell))
        return nullptr;
    /* As the accounts of services have. */
    if (g_str_has_suffix(shell, "/nologin") || g_str_has_suffix(shell, "/false"))
        return nullptr;
    g_autofree char *real = path_resolve(shell);
    return real && is_system_path(real) ? shell : nullptr;
}

static char *default_directory(const Spec *spec, const Command *command)
{
    const char *here = command->host_directory;
    if (!here || !(command->flags & COMMAND_KEEP_DIRECTORY))
        return spec->workdir ? g_strdup(spec->workdir) : spec_default_directory(spec, here);
    char *inside = spec_path_inside(spec, here);
    return inside ? inside : g_strdup(here);
}

void environment_resolve_directory(const Spec *spec, Command *command)
{
    g_autofree char *start = default_directory(spec, command);
    g_autofree char *asked = command->workdir;
    g_autofree char *inside = g_canonicalize_filename(asked ? asked : ".", start);
    char *on_host = command->flags & COMMAND_ESCALATE ? spec_path_on_host(spec, inside) : nullptr;
    command->workdir = on_host ? on_host : g_steal_pointer(&inside);
}

static Layer *software_layer(const Software *software)
{
    Layer *layer = record_new(&layer_type);
    layer->source = g_strdup(software->path);
    layer->device = software->device;
    layer->inode = software->inode;
    layer->path = software_path_in_view(software);
    layer->is_software = true;
    return layer;
}

GPtrArray *environment_add_software(const Spec *spec, Command *command)
{
    GPtrArray *layers = g_ptr_array_new_with_free_func(record_free);
    /* Whatever a client has put there, only the keeper's own search counts. */
    g_ptr_array_set_size(command->software, 0);
    if (spec->image)
        return layers;
    g_ptr_array_unref(command->software);
    command->software = software_find(command->host_path);
    software_fit_to_spec(command->software, spec);
    FOR_EACH (const Software, software, command->software)
        if (!software->link)
            g_ptr_array_add(layers, software_layer(software));
    return layers;
}

static bool sets_path(const GPtrArray *variables)
{
    FOR_EACH (const char, variable, variables)
        if (g_str_has_prefix(variable, "PATH="))
            return true;
    return false;
}

bool environment_follows_callers_path(const Spec *spec, const Command *command)
{
    return command->host_path && !spec->image && !sets_path(command->env) && !sets_path(spec->env);
}

/* What an entry of the caller's PATH is inside, or NULL. An image has its own system folders. */
static char *path_entry_inside(const Spec *spec, const Command *command, const char *entry)
{
    if (*entry != '/')
        return spec->image ? nullptr : g_strdup(*entry ? entry : ".");
    if (g_strv_contains(system_bin_folders, entry))
        return spec->image ? nullptr : g_strdup(entry);
    g_autofree char *real = path_resolve(entry);
    if (!real)
        return nullptr;
    if (is_system_path(real) || software_holds(command->software, real))
        return g_steal_pointer(&real);
    return spec_path_inside(spec, real);
}

/* The caller's PATH in its order, as far as it can be seen inside, and then the system's folders. */
static char *search_path(const Spec *spec, const Command *command)
{
    g_autoptr(GPtrArray) folders = strings_new();
    g_auto(GStrv) entries = g_strsplit(command->host_path ? command->host_path : "", ":", -1);
    for (char **entry = entries; *entry; entry++) {
        g_autofree char *inside = path_entry_inside(spec, command, *entry);
        if (inside && !strchr(inside, ':') && !strings_contain(folders, inside))
            strings_add(folders, inside, nullptr);
    }
    for (const char *const *folder = system_bin_folders; *folder; folder++)
        if (!strings_contain(folders, *folder))
            strings_add(folders, *folder, nullptr);
    return g_strjoinv(":", strings_get(folders));
}

/* An image has its own shells and locales, and programs complain of a locale that is missing. */
static void add_callers_variables(const Spec *spec, const Command *command, GPtrArray *variables)
{
    FOR_EACH (const char, variable, command->host_env) {
        bool is_locale = g_str_has_prefix(variable, "LANG") || g_str_has_prefix(variable, "LC_");
        bool is_shell = g_str_has_prefix(variable, "SHELL=");
        if (spec->image && (is_locale || is_shell))
            continue;
        if (!is_shell || sandbox_shell(variable + strlen("SHELL=")))
            strings_add(variables, variable, nullptr);
    }
}

static GPtrArray *fixed_variables(const Spec *spec, const Command *command)
{
    g_autofree char *path = search_path(spec, command);
    const char *user = spec->root || command->flags & COMMAND_ROOT ? "root" : sandbox_user_name();
    GPtrArray *fixed = strings_new();
    strings_add(fixed, "LANG=C.UTF-8", nullptr);
    add_callers_variables(spec, command, fixed);
    g_ptr_array_add(fixed, g_strconcat("HOME=", spec_home(spec), nullptr));
    g_ptr_array_add(fixed, g_strconcat("PATH=", path, nullptr));
    g_ptr_array_add(fixed, g_strconcat("USER=", user, nullptr));
    g_ptr_array_add(fixed, g_strconcat("LOGNAME=", user, nullptr));
    return fixed;
}

/* Adds those whose names are not `seen` yet. Within the list, the last of a name counts. */
static void add_variables(GPtrArray *env, GHashTable *seen, const GPtrArray *variables)
{
    for (guint i = variables->len; i-- > 0;) {
        const char *variable = variables->pdata[i];
        if (g_hash_table_add(seen, g_strndup(variable, strcspn(variable, "="))))
            strings_add(env, variable, nullptr);
    }
}

static void put_sudo_on_path(GPtrArray *env)
{
    for (guint i = 0; i < env->len; i++) {
        if (g_str_has_prefix(env->pdata[i], "PATH=")) {
            g_autofree char *old = env->pdata[i];
            env->pdata[i] = g_strconcat("PATH=" SANDBOX_ROOT_BIN ":", old + strlen("PATH="), nullptr);
        }
    }
}

static void forget_caller(Command *command)
{
    g_clear_pointer(&command->host_directory, g_free);
    g_clear_pointer(&command->host_path, g_free);
    g_clear_pointer(&command->justification, g_free);
    g_ptr_array_set_size(command->host_env, 0);
    g_ptr_array_set_size(command->allow_read, 0);
    g_ptr_array_set_size(command->allow_write, 0);
}

void environment_complete(const Spec *spec, const GPtrArray *defaults, Command *command)
{
    bool outside = command->flags & COMMAND_ESCALATE;
    g_autoptr(GPtrArray) base = outside ? g_ptr_array_ref(command->host_env) : fixed_variables(spec, command);
    g_ptr_array_add(base, g_strconcat("PWD=", command->workdir, nullptr));

    g_autoptr(GHashTable) seen = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, nullptr);
    g_autoptr(GPtrArray) own = command->env;
    command->env = strings_new();
    add_variables(command->env, seen, own);
    if (!outside)
        add_variables(command->env, seen, spec->env);
    add_variables(command->env, seen, defaults);
    add_variables(command->env, seen, base);
    if (!outside && (spec->root || command->flags & COMMAND_ROOT))
        put_sudo_on_path(command->env);
    forget_caller(command);
}
