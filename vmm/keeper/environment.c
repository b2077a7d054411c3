#include "keeper/environment.h"

#include "util/places.h"

#define SYSTEM_PATH "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

const char *sandbox_user_name(void)
{
    const char *name = g_get_user_name();
    return name[strcspn(name, ":\n")] ? "user" : name;
}

/* The caller's own PATH comes first as far as it can be seen inside, so that sharing a toolchain is enough.
 */
static char *search_path(const Spec *spec, const char *host_path)
{
    g_autoptr(GPtrArray) folders = strings_new();
    g_auto(GStrv) standard = g_strsplit(SYSTEM_PATH, ":", -1);
    g_auto(GStrv) entries = g_strsplit(host_path ? host_path : "", ":", -1);
    for (char **entry = entries; *entry; entry++) {
        g_autofree char *real = **entry == '/' && !g_strv_contains((const char *const *)standard, *entry)
                                    ? path_resolve(*entry)
                                    : nullptr;
        g_autofree char *inside = !real                  ? nullptr
                                  : is_system_path(real) ? g_strdup(real)
                                                         : spec_path_inside(spec, real);
        if (inside && !strchr(inside, ':') && !strings_contain(folders, inside))
            strings_add(folders, inside, nullptr);
    }
    strings_add(folders, SYSTEM_PATH, nullptr);
    return g_strjoinv(":", strings_get(folders));
}

static void add_variables(GPtrArray *env, GHashTable *seen, const GPtrArray *variables)
{
    for (guint i = variables->len; i-- > 0;) {
        const char *variable = variables->pdata[i];
        if (g_hash_table_add(seen, g_strndup(variable, strcspn(variable, "="))))
            strings_add(env, variable, nullptr);
    }
}

static char *usual_directory(const Spec *spec, const Command *command)
{
    const char *here = command->host_directory;
    if (!here || !(command->flags & COMMAND_KEEP_DIRECTORY))
        return spec->workdir ? g_strdup(spec->workdir) : spec_default_directory(spec, here);
    char *inside = spec_path_inside(spec, here);
    return inside ? inside : g_strdup(here);
}

void environment_resolve_directory(const Spec *spec, Command *command)
{
    g_autofree char *usual = usual_directory(spec, command);
    g_autofree char *asked = command->workdir;
    g_autofree char *inside = g_canonicalize_filename(asked ? asked : ".", usual);
    char *on_host = command->flags & COMMAND_ESCALATE ? spec_path_on_host(spec, inside) : nullptr;
    command->workdir = on_host ? on_host : g_steal_pointer(&inside);
}

static GPtrArray *fixed_variables(const Spec *spec, const Command *command)
{
    g_autofree char *path = search_path(spec, command->host_path);
    GPtrArray *fixed = strings_new();
    strings_add(fixed, "LANG=C.UTF-8", nullptr);
    g_ptr_array_add(fixed, g_strconcat("HOME=", spec_home(spec), nullptr));
    g_ptr_array_add(fixed, g_strconcat("PATH=", path, nullptr));
    const char *user = spec->root || command->flags & COMMAND_ROOT ? "root" : sandbox_user_name();
    g_ptr_array_add(fixed, g_strconcat("USER=", user, nullptr));
    g_ptr_array_add(fixed, g_strconcat("LOGNAME=", user, nullptr));
    return fixed;
}

void environment_complete(const Spec *spec, const GPtrArray *defaults, Command *command)
{
    bool outside = (command->flags & COMMAND_ESCALATE) != 0;
    g_autoptr(GPtrArray) base = outside ? g_ptr_array_ref(command->host_env) : fixed_variables(spec, command);
    g_ptr_array_add(base, g_strconcat("PWD=", command->workdir, nullptr));

    /* The last of a name counts, and the command's own come last. */
    g_autoptr(GHashTable) seen = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, nullptr);
    g_autoptr(GPtrArray) own = command->env;
    command->env = strings_new();
    add_variables(command->env, seen, own);
    if (!outside)
        add_variables(command->env, seen, spec->env);
    add_variables(command->env, seen, defaults);
    add_variables(command->env, seen, base);

    /* The sandbox has no business knowing these. */
    g_clear_pointer(&command->host_directory, g_free);
    g_clear_pointer(&command->host_path, g_free);
    g_clear_pointer(&command->justification, g_free);
    g_ptr_array_set_size(command->host_env, 0);
    g_ptr_array_set_size(command->allow_read, 0);
    g_ptr_array_set_size(command->allow_write, 0);
}
