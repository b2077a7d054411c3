/* The one reader of options, for the command line, presets and programs alike. */
#include "lib/private.h"

#include "lib/env-file.h"
#include "net/allowlist.h"
#include "util/places.h"
#include "util/values.h"

G_DEFINE_FINAL_TYPE(BerthOptions, berth_options, G_TYPE_OBJECT)

static void finalize(GObject *object)
{
    BerthOptions *options = BERTH_OPTIONS(object);
    record_free(options->spec);
    record_free(options->command);
    g_ptr_array_unref(options->caches);
    g_ptr_array_unref(options->presets);
    record_free(options->from_presets);
    G_OBJECT_CLASS(berth_options_parent_class)->finalize(object);
}

static void berth_options_class_init(BerthOptionsClass *class)
{
    G_OBJECT_CLASS(class)->finalize = finalize;
}

static void berth_options_init(BerthOptions *options)
{
    options->spec = record_new(&spec_type);
    options->command = record_new(&command_type);
    options->caches = g_ptr_array_new_with_free_func(record_free);
    options->presets = strings_new();
    options->from_presets = record_new(&spec_type);
}

BerthOptions *berth_options_new(void)
{
    return g_object_new(BERTH_TYPE_OPTIONS, nullptr);
}

BerthOptions *options_or_empty(BerthOptions *options)
{
    return options ? g_object_ref(options) : berth_options_new();
}

BerthOptions *berth_options_copy(BerthOptions *options)
{
    BerthOptions *copy = berth_options_new();
    record_free(copy->spec);
    record_free(copy->command);
    record_free(copy->from_presets);
    copy->spec = record_copy(options->spec);
    copy->command = record_copy(options->command);
    copy->from_presets = record_copy(options->from_presets);
    FOR_EACH (const Share, cache, options->caches)
        g_ptr_array_add(copy->caches, record_copy(cache));
    FOR_EACH (const char, preset, options->presets)
        strings_add(copy->presets, preset, nullptr);
    copy->timings = options->timings;
    copy->leased = options->leased;
    copy->temporary = options->temporary;
    copy->no_default_share = options->no_default_share;
    return copy;
}

static bool set_volume(BerthOptions *options, const char *value, GError **error)
{
    g_autoptr(Share) share = share_parse(value, error);
    if (!share)
        return false;
    const Share *other = spec_find_share(options->spec, share->target);
    if (options->in_preset)
        g_ptr_array_add(options->from_presets->shares, g_steal_pointer(&share));
    else if (!other)
        g_ptr_array_add(options->spec->shares, g_steal_pointer(&share));
    else if (other->mode != share->mode || !g_str_equal(other->source, share->source))
        return fail(error, BERTH_ERROR_INVALID,
                    "two different shares go at %s; drop one, or move it with SRC:DST", share->target);
    return true;
}

static bool set_toolchain(BerthOptions *options, const char *value, GError **error)
{
    g_autofree char *source = resolve_host_path(value);
    if (source)
        g_ptr_array_add(options->from_presets->shares, share_new(source, source, SHARE_RO));
    return true;
}

static bool set_cache(BerthOptions *options, const char *value, GError **error)
{
    const char *colon = strchr(value, ':');
    if (!colon)
        return fail(error, BERTH_ERROR_INVALID, "'%s' is not NAME:DST, such as pip:~/.cache/pip", value);
    g_autofree char *name = g_strndup(value, (gsize)(colon - value));
    g_autofree char *target = store_check_name(name, error) ? target_parse(colon + 1, error) : nullptr;
    if (target)
        g_ptr_array_add(options->caches, share_new(name, target, SHARE_RW));
    return target != nullptr;
}

static bool set_env(BerthOptions *options, const char *value, GError **error)
{
    /* The value is not repeated in the error: it may be a secret. */
    if (!*value || *value == '=')
        return fail(error, BERTH_ERROR_INVALID,
                    "a variable has no name; write KEY=VALUE, or KEY for the caller's value");
    const char *equals = strchr(value, '=');
    g_autofree char *name = g_strndup(value, strcspn(value, "="));
    /* No shell has been over a preset. */
    g_autofree char *text = !equals              ? g_strdup(g_getenv(name))
                            : options->in_preset ? expand_home(equals + 1, g_get_home_dir())
                                                 : g_strdup(equals + 1);
    if (text)
        g_ptr_array_add(options->command->env, g_strconcat(name, "=", text, nullptr));
    return true;
}

static bool set_env_file(BerthOptions *options, const char *value, GError **error)
{
    g_autofree char *path = expand_home(value, g_get_home_dir());
    return env_file_read(path, options->command->env, error);
}

static bool set_workdir(BerthOptions *options, const char *value, GError **error)
{
    g_free(options->command->workdir);
    options->command->workdir = expand_home(value, SANDBOX_HOME);
    return true;
}

static bool set_host(BerthOptions *options, const char *value, GError **error)
{
    return host_rules_change(options->spec->hosts, value, true, error);
}

static bool set_published(BerthOptions *options, const char *value, GError **error)
{
    guint host_port, port;
    if (!parse_port_pair(value, &host_port, &port, error))
        return false;
    g_ptr_array_add(options->spec->published, g_strdup_printf("%u:%u", host_port, port));
    return true;
}

static bool set_profile(BerthOptions *options, const char *value, GError **error)
{
    static const char *const names[] = {"workspace-write", "read-only", nullptr};
    guint choice;
    if (!parse_choice(value, names, &choice, error))
        return false;
    options->spec->read_only = choice == 1;
    return true;
}

/* The keeper resolves it, at the moment when it pins it. */
static bool add_grant(Command *command, GPtrArray *list, const char *value, GError **error)
{
    g_autofree char *path = expand_home(value, g_get_home_dir());
    g_autofree char *here = getcwd(nullptr, 0);
    if (!*path || (*path != '/' && !here))
        return fail(error, BERTH_ERROR_INVALID, "give an absolute path");
    if (*path != '/')
        command->flags |= COMMAND_KEEP_DIRECTORY;
    g_ptr_array_add(list, *path == '/' ? g_steal_pointer(&path) : path_join(here, path));
    return true;
}

static bool add_target(GPtrArray *list, const char *value, GError **error)
{
    char *target = target_parse(value, error);
    if (target)
        g_ptr_array_add(list, target);
    return target != nullptr;
}

static bool set_home(BerthOptions *options, const char *value, GError **error)
{
    g_autofree char *home = target_parse(value, error);
    if (home && (strpbrk(home, ":\n") || g_str_equal(home, "/") || is_system_path(home)))
        return fail(error, BERTH_ERROR_INVALID, "HOME cannot be at %s", home);
    g_free(options->spec->home);
    options->spec->home = g_steal_pointer(&home);
    return options->spec->home != nullptr;
}

static bool set_text(char **member, const char *value)
{
    g_free(*member);
    *member = g_strdup(value);
    return true;
}

static bool add_path(GPtrArray *list, const char *value)
{
    g_ptr_array_add(list, expand_home(value, g_get_home_dir()));
    return true;
}

static bool set_flag(BerthOptions *options, const char *name, GError **error)
{
    guint *command = &options->command->flags;
    const struct {
        const char *name;
        guint *member, bits;
    } flags[] = {
        {"detach", command, COMMAND_DETACH},       {"merge-stderr", command, COMMAND_MERGE_STDERR},
        {"all", command, COMMAND_REPLACE_ALL},     {"ignore-case", command, COMMAND_IGNORE_CASE},
        {"root", command, COMMAND_ROOT},           {"escalate", command, COMMAND_ESCALATE},
        {"no-wait", command, COMMAND_NO_WAIT},     {"secret-arguments", command, COMMAND_SECRET_ARGUMENTS},
        {"own-hosts", command, COMMAND_OWN_HOSTS},
    };
    const struct {
        const char *name;
        bool *member;
    } switches[] = {
        {"allow-escalation", &options->spec->allow_escalation},
        {"timings", &options->timings},
        {"leased", &options->leased},
        {"temporary", &options->temporary},
        {"no-default-share", &options->no_default_share},
    };
    for (gsize i = 0; i < G_N_ELEMENTS(switches); i++) {
        if (g_str_equal(name, switches[i].name)) {
            *switches[i].member = true;
            return true;
        }
    }
    for (gsize i = 0; i < G_N_ELEMENTS(flags); i++) {
        if (g_str_equal(name, flags[i].name)) {
            *flags[i].member |= flags[i].bits;
            return true;
        }
    }
    return fail(error, BERTH_ERROR_INVALID, "it needs a value, or is no option");
}

static bool set_command_value(Command *command, const char *name, const char *value, GError **error)
{
    if (g_str_equal(name, "timeout"))
        return parse_duration(value, &command->timeout_ms, error);
    if (g_str_equal(name, "allow-read"))
        return add_grant(command, command->allow_read, value, error);
    if (g_str_equal(name, "allow-write"))
        return add_grant(command, command->allow_write, value, error);
    if (g_str_equal(name, "without"))
        return add_target(command->scope_without, value, error);
    if (g_str_equal(name, "read-only-at"))
        return add_target(command->scope_read_only, value, error);
    if (g_str_equal(name, "ask"))
        return set_text(&command->justification, value);
    if (g_str_equal(name, "old"))
        return set_text(&command->old_text, value);
    if (g_str_equal(name, "new"))
        return set_text(&command->new_text, value);
    if (g_str_equal(name, "include"))
        return add_path(command->include, value);
    if (g_str_equal(name, "offset"))
        return parse_count(g_str_equal(value, "0") ? "1" : value, &command->first_line, error);
    if (g_str_equal(name, "limit"))
        return parse_count(value, &command->max_lines, error);
    if (g_str_equal(name, "max-bytes"))
        return parse_size(value, &command->max_bytes, error);
    return fail(error, BERTH_ERROR_INVALID, "there is no such option");
}

static bool set_value(BerthOptions *options, const char *name, const char *value, GError **error)
{
    Spec *spec = options->spec;
    Spec *paths = options->in_preset ? options->from_presets : spec;
    static const struct {
        const char *name;
        bool (*set)(BerthOptions *, const char *, GError **);
    } setters[] = {
        {"volume", set_volume},     {"toolchain", set_toolchain}, {"cache", set_cache},
        {"env", set_env},           {"env-file", set_env_file},   {"workdir", set_workdir},
        {"profile", set_profile},   {"preset", preset_apply},     {"allow-host", set_host},
        {"publish", set_published}, {"home", set_home},
    };
    for (gsize i = 0; i < G_N_ELEMENTS(setters); i++)
        if (g_str_equal(name, setters[i].name))
            return setters[i].set(options, value, error);
    if (g_str_equal(name, "image"))
        return store_check_name(value, error) && set_text(&spec->image, value);
    if (g_str_equal(name, "backend"))
        return parse_choice(value, backend_names, &spec->backend, error);
    if (g_str_equal(name, "accel"))
        return parse_choice(value, accel_names, &spec->accel, error);
    if (g_str_equal(name, "memory"))
        return parse_size(value, &spec->memory, error);
    if (g_str_equal(name, "cpus") || g_str_equal(name, "pids"))
        return parse_count(value, g_str_equal(name, "cpus") ? &spec->cpus : &spec->pids, error);
    if (g_str_equal(name, "hide"))
        return add_path(paths->hidden, value);
    if (g_str_equal(name, "protect"))
        return add_path(paths->protected, value);
    if (g_str_equal(name, "unprotect"))
        return add_path(paths->unprotected, value);
    return set_command_value(options->command, name, value, error);
}

gboolean berth_options_set(BerthOptions *options, const char *name, const char *value, GError **error)
{
    if (value ? set_value(options, name, value, error) : set_flag(options, name, error))
        return true;
    g_prefix_error(error, "%s%s: ", options->in_preset ? "" : "--", name);
    return false;
}

const char *const *berth_options_get_hosts(BerthOptions *options)
{
    return (const char *const *)strings_get(options->spec->hosts);
}

void berth_options_set_terminal(BerthOptions *options, guint rows, guint columns)
{
    options->command->flags |= COMMAND_TERMINAL;
    options->command->rows = rows;
    options->command->columns = columns;
}
