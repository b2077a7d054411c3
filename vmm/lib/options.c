/* The one reader of options, for the command line, presets and programs alike. */
#include "lib/private.h"

#include "lib/env-file.h"
#include "net/allowlist.h"
#include "policy/values.h"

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
    return g_object_new(BERTH_TYPE_OPTIONS, NULL);
}

static char *resolve_host_path(const char *text)
{
    g_autofree char *expanded = expand_home(text, g_get_home_dir());
    char *real = path_resolve(text);
    return real ? real : path_resolve(expanded);
}

char *target_parse(const char *text, GError **error)
{
    g_autofree char *path = expand_home(text, SANDBOX_HOME);
    /* Through "/.", because POSIX lets a leading "//" mean something else and GLib keeps it. */
    g_autofree char *rooted = g_strconcat("/.", path, NULL);
    if (*path == '/')
        return g_canonicalize_filename(rooted, "/");
    g_set_error(error, BERTH_ERROR, BERTH_ERROR_INVALID, "'%s' is not an absolute path inside the sandbox",
                text);
    return NULL;
}

/* A path may itself hold colons, so SRC is the longest start that exists. */
static Share *split_source(char *text, ShareMode mode, GError **error)
{
    char *destination = NULL;
    g_autofree char *source = resolve_host_path(text);
    int cause = errno;
    for (char *colon = text + strlen(text); !source && colon-- > text;) {
        if (*colon != ':')
            continue;
        g_autofree char *start = g_strndup(text, (gsize)(colon - text));
        source = resolve_host_path(start);
        destination = colon + 1;
    }
    if (!source) {
        g_set_error(error, BERTH_ERROR, BERTH_ERROR_NOT_FOUND,
                    "cannot share %.*s: %s; check the path, or create it",
                    (int)(destination ? (gsize)(destination - 1 - text) : strlen(text)), text,
                    strerrordesc_np(cause));
        return NULL;
    }
    const char *last_colon = destination ? strrchr(destination - 1, ':') : NULL;
    /* A mistyped "ro" must not become the end of a writable share's name. */
    if (last_colon && !last_colon[strspn(last_colon, ":,-= " G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS)]) {
        g_set_error(error, BERTH_ERROR, BERTH_ERROR_INVALID,
                    "'%s' is neither a mode (rw, ro, nodelete, review) nor an absolute path", last_colon + 1);
        return NULL;
    }
    g_autofree char *target = destination ? target_parse(destination, error) : g_strdup(source);
    return target ? share_new(source, target, mode) : NULL;
}

Share *share_parse(const char *text, GError **error)
{
    g_autofree char *rest = g_strdup(text);
    char *colon = strrchr(rest, ':');
    guint mode = SHARE_RW;
    if (colon && parse_choice(colon + 1, share_mode_names, &mode, NULL))
        *colon = '\0';
    g_autoptr(Share) share = split_source(rest, mode, error);
    struct stat status;
    if (!share || (stat(share->source, &status) == 0 && (S_ISDIR(status.st_mode) || S_ISREG(status.st_mode))))
        return g_steal_pointer(&share);
    g_set_error(error, BERTH_ERROR, BERTH_ERROR_INVALID,
                "%s is a socket, pipe or device; only folders and files can be shared", share->source);
    return NULL;
}

static gboolean set_volume(BerthOptions *options, const char *value, GError **error)
{
    g_autoptr(Share) share = share_parse(value, error);
    if (!share)
        return FALSE;
    const Share *other = spec_find_share(options->spec, share->target);
    if (options->in_preset)
        g_ptr_array_add(options->from_presets->shares, g_steal_pointer(&share));
    else if (!other)
        g_ptr_array_add(options->spec->shares, g_steal_pointer(&share));
    else if (other->mode != share->mode || !g_str_equal(other->source, share->source))
        return fail(error, BERTH_ERROR_INVALID,
                    "two different shares go at %s; drop one, or move it with SRC:DST", share->target);
    return TRUE;
}

static gboolean set_toolchain(BerthOptions *options, const char *value, GError **error)
{
    g_autofree char *source = resolve_host_path(value);
    if (source)
        g_ptr_array_add(options->from_presets->shares, share_new(source, source, SHARE_RO));
    return TRUE;
}

static gboolean set_cache(BerthOptions *options, const char *value, GError **error)
{
    const char *colon = strchr(value, ':');
    if (!colon)
        return fail(error, BERTH_ERROR_INVALID, "'%s' is not NAME:DST, such as pip:~/.cache/pip", value);
    g_autofree char *name = g_strndup(value, (gsize)(colon - value));
    g_autofree char *target = store_check_name(name, error) ? target_parse(colon + 1, error) : NULL;
    if (target)
        g_ptr_array_add(options->caches, share_new(name, target, SHARE_RW));
    return target != NULL;
}

static gboolean set_env(BerthOptions *options, const char *value, GError **error)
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
        g_ptr_array_add(options->command->env, g_strconcat(name, "=", text, NULL));
    return TRUE;
}

static gboolean set_env_file(BerthOptions *options, const char *value, GError **error)
{
    g_autofree char *path = expand_home(value, g_get_home_dir());
    return env_file_read(path, options->command->env, error);
}

static gboolean set_workdir(BerthOptions *options, const char *value, GError **error)
{
    g_free(options->command->workdir);
    options->command->workdir = expand_home(value, SANDBOX_HOME);
    return TRUE;
}

static gboolean set_host(BerthOptions *options, const char *value, GError **error)
{
    return host_rules_change(options->spec->hosts, value, TRUE, error);
}

static gboolean set_published(BerthOptions *options, const char *value, GError **error)
{
    guint host_port, port;
    if (!parse_port_pair(value, &host_port, &port, error))
        return FALSE;
    g_ptr_array_add(options->spec->published, g_strdup_printf("%u:%u", host_port, port));
    return TRUE;
}

static gboolean set_profile(BerthOptions *options, const char *value, GError **error)
{
    static const char *const names[] = {"workspace-write", "read-only", NULL};
    return parse_choice(value, names, (guint *)&options->spec->read_only, error);
}

static gboolean add_grant(GPtrArray *list, const char *value, GError **error)
{
    g_autofree char *as_share = g_strconcat(value, ":ro", NULL);
    g_autoptr(Share) share = share_parse(as_share, error);
    if (share)
        strings_add(list, share->source, NULL);
    return share != NULL;
}

static gboolean add_path(GPtrArray *list, const char *value)
{
    g_ptr_array_add(list, expand_home(value, g_get_home_dir()));
    return TRUE;
}

static gboolean set_flag(BerthOptions *options, const char *name, GError **error)
{
    if (g_str_equal(name, "detach"))
        options->command->flags |= COMMAND_DETACH;
    else if (g_str_equal(name, "merge-stderr"))
        options->command->flags |= COMMAND_MERGE_STDERR;
    else if (g_str_equal(name, "timings"))
        options->timings = TRUE;
    else
        return fail(error, BERTH_ERROR_INVALID, "it needs a value, or is no option");
    return TRUE;
}

static gboolean set_value(BerthOptions *options, const char *name, const char *value, GError **error)
{
    Spec *spec = options->spec;
    Spec *paths = options->in_preset ? options->from_presets : spec;
    Command *command = options->command;
    static const struct {
        const char *name;
        gboolean (*set)(BerthOptions *, const char *, GError **);
    } setters[] = {
        {"volume", set_volume},     {"toolchain", set_toolchain}, {"cache", set_cache},
        {"env", set_env},           {"env-file", set_env_file},   {"workdir", set_workdir},
        {"profile", set_profile},   {"preset", preset_apply},     {"allow-host", set_host},
        {"publish", set_published},
    };
    for (gsize i = 0; i < G_N_ELEMENTS(setters); i++)
        if (g_str_equal(name, setters[i].name))
            return setters[i].set(options, value, error);
    if (g_str_equal(name, "backend"))
        return parse_choice(value, backend_names, &spec->backend, error);
    if (g_str_equal(name, "accel"))
        return parse_choice(value, accel_names, &spec->accel, error);
    if (g_str_equal(name, "memory"))
        return parse_size(value, &spec->memory, error);
    if (g_str_equal(name, "cpus") || g_str_equal(name, "pids"))
        return parse_count(value, g_str_equal(name, "cpus") ? &spec->cpus : &spec->pids, error);
    if (g_str_equal(name, "timeout"))
        return parse_duration(value, &command->timeout_ms, error);
    if (g_str_equal(name, "hide"))
        return add_path(paths->hidden, value);
    if (g_str_equal(name, "protect"))
        return add_path(paths->protected, value);
    if (g_str_equal(name, "unprotect"))
        return add_path(paths->unprotected, value);
    if (g_str_equal(name, "allow-read") || g_str_equal(name, "allow-write"))
        return add_grant(g_str_equal(name, "allow-read") ? command->allow_read : command->allow_write, value,
                         error);
    return fail(error, BERTH_ERROR_INVALID, "there is no such option");
}

gboolean berth_options_set(BerthOptions *options, const char *name, const char *value, GError **error)
{
    if (value ? set_value(options, name, value, error) : set_flag(options, name, error))
        return TRUE;
    g_prefix_error(error, "%s%s: ", options->in_preset ? "" : "--", name);
    return FALSE;
}

void berth_options_set_terminal(BerthOptions *options, guint rows, guint columns)
{
    options->command->flags |= COMMAND_TERMINAL;
    options->command->rows = rows;
    options->command->columns = columns;
}
