/*
 * A reader for each type of value in the option table. It checks the text, and puts the result where the
 * option's row says. No shell has been over a value from a preset, and no person watches it being typed, so
 * such a value is also checked for what it may have been meant as.
 */
#include "lib/options.h"

#include "lib/env-file.h"
#include "net/allowlist.h"
#include "state/store.h"
#include "util/places.h"
#include "util/values.h"

static gpointer member_of(const Assignment *to)
{
    gpointer targets[] = {
        [TARGET_SPEC] = to->options->spec,
        [TARGET_COMMAND] = to->options->command,
        [TARGET_LAUNCH] = &to->options->launch,
    };
    return G_STRUCT_MEMBER_P(targets[to->option->target], to->option->field.offset);
}

static GPtrArray *list_of(const Assignment *to)
{
    return *(GPtrArray **)member_of(to);
}

/* Takes `text`. It is added to a list, and replaces a string. */
static void store_text(const Assignment *to, char *text)
{
    if (to->option->field.kind == FIELD_STRINGS) {
        g_ptr_array_add(list_of(to), text);
        return;
    }
    char **member = member_of(to);
    g_free(*member);
    *member = text;
}

static bool read_switch(const Assignment *to, GError **error)
{
    if (to->option->flag)
        *(guint *)member_of(to) |= to->option->flag;
    else
        *(bool *)member_of(to) = true;
    return true;
}

static bool read_text(const Assignment *to, GError **error)
{
    store_text(to, g_strdup(to->text));
    return true;
}

static bool read_name(const Assignment *to, GError **error)
{
    if (!store_check_name(to->text, error))
        return false;
    return read_text(to, error);
}

static bool read_count(const Assignment *to, GError **error)
{
    return parse_count(to->text, member_of(to), error);
}

/* Whoever counts from 0 means the first line too. */
static bool read_line_number(const Assignment *to, GError **error)
{
    return parse_count(g_str_equal(to->text, "0") ? "1" : to->text, member_of(to), error);
}

static bool read_size(const Assignment *to, GError **error)
{
    return parse_size(to->text, member_of(to), error);
}

static bool read_duration(const Assignment *to, GError **error)
{
    return parse_duration(to->text, member_of(to), error);
}

static bool read_choice(const Assignment *to, GError **error)
{
    guint index;
    if (!parse_choice(to->text, to->option->choices, &index, error))
        return false;
    if (to->option->field.kind == FIELD_BOOL)
        *(bool *)member_of(to) = index != 0;
    else
        *(guint *)member_of(to) = index;
    return true;
}

static bool read_glob(const Assignment *to, GError **error)
{
    store_text(to, expand_home(to->text, g_get_home_dir()));
    return true;
}

/* A path inside cannot be looked up yet, so a preset's must at least look like one. */
static bool check_path_inside(const Assignment *to, const char *path, GError **error)
{
    if (!to->item)
        return true;
    return config_check_path(&(ConfigItem){(char *)path, to->item->quote}, nullptr, nullptr, error);
}

static char *parse_path_inside(const Assignment *to, const char *text, GError **error)
{
    if (!check_path_inside(to, text, error))
        return nullptr;
    return target_parse(text, error);
}

static bool read_path_inside(const Assignment *to, GError **error)
{
    char *path = parse_path_inside(to, to->text, error);
    if (!path)
        return false;
    store_text(to, path);
    return true;
}

static bool read_home(const Assignment *to, GError **error)
{
    g_autofree char *home = parse_path_inside(to, to->text, error);
    if (!home)
        return false;
    if (strpbrk(home, ":\n") || g_str_equal(home, "/") || is_system_path(home))
        return fail(error, BERTH_ERROR_INVALID, "HOME cannot be at %s", home);
    store_text(to, g_steal_pointer(&home));
    return true;
}

static bool read_workdir(const Assignment *to, GError **error)
{
    if (!check_path_inside(to, to->text, error))
        return false;
    store_text(to, expand_home(to->text, SANDBOX_HOME));
    return true;
}

static bool read_path_in_share(const Assignment *to, GError **error)
{
    if (to->item)
        g_ptr_array_add(to->options->preset_paths, record_copy(to->item));
    else
        store_text(to, expand_home(to->text, g_get_home_dir()));
    return true;
}

static bool exists_on_host(const char *text, gconstpointer unused)
{
    g_autofree char *path = resolve_host_path(text);
    return path != nullptr;
}

static bool check_path_on_host(const Assignment *to, GError **error)
{
    if (!to->item)
        return true;
    return config_check_path(to->item, exists_on_host, nullptr, error);
}

/* Links are left alone: the keeper resolves them at the moment when it opens the path. */
static bool read_path_on_host(const Assignment *to, GError **error)
{
    if (!check_path_on_host(to, error))
        return false;
    g_autofree char *path = expand_home(to->text, g_get_home_dir());
    if (*path == '/') {
        store_text(to, g_steal_pointer(&path));
        return true;
    }
    g_autofree char *here = getcwd(nullptr, 0);
    if (!*path || !here)
        return fail(error, BERTH_ERROR_INVALID, "give an absolute path");
    to->options->command->flags |= COMMAND_KEEP_DIRECTORY;
    store_text(to, path_join(here, path));
    return true;
}

static bool read_share(const Assignment *to, GError **error)
{
    g_autoptr(Share) share = share_parse(to->text, error);
    if (!share)
        return false;
    if (to->item) {
        /* Or "a:/a, b:/b" would be one share, with a strange name inside. */
        if (!g_str_equal(share->target, share->source) && !check_path_inside(to, share->target, error))
            return false;
        g_ptr_array_add(to->options->preset_shares, g_steal_pointer(&share));
        return true;
    }
    const Share *other = spec_find_share(to->options->spec, share->target);
    if (!other)
        g_ptr_array_add(list_of(to), g_steal_pointer(&share));
    else if (other->mode != share->mode || !g_str_equal(other->source, share->source))
        return fail(error, BERTH_ERROR_INVALID,
                    "two different shares go at %s; drop one, or move it with SRC:DST", share->target);
    return true;
}

static bool read_toolchain(const Assignment *to, GError **error)
{
    g_autofree char *source = resolve_host_path(to->text);
    if (source) {
        g_ptr_array_add(to->options->preset_shares, share_new(source, source, SHARE_RO));
        return true;
    }
    if (errno != ENOENT && errno != ENOTDIR)
        return fail_errno(error, "cannot share %s", to->text);
    g_debug("toolchain %s is not installed, and is left out", to->text);
    return check_path_on_host(to, error);
}

static bool read_cache(const Assignment *to, GError **error)
{
    const char *colon = strchr(to->text, ':');
    if (!colon)
        return fail(error, BERTH_ERROR_INVALID, "'%s' is not NAME:DST, such as pip:~/.cache/pip", to->text);
    g_autofree char *name = g_strndup(to->text, (gsize)(colon - to->text));
    if (!store_check_name(name, error))
        return false;
    g_autofree char *target = parse_path_inside(to, colon + 1, error);
    if (!target)
        return false;
    g_ptr_array_add(to->options->caches, share_new(name, target, SHARE_RW));
    return true;
}

/* No error repeats the value, which may be a secret. */
static bool read_variable(const Assignment *to, GError **error)
{
    if (to->item && !config_check_variable(to->item, error))
        return false;
    g_autofree char *name = g_strndup(to->text, strcspn(to->text, "="));
    if (!*name)
        return fail(error, BERTH_ERROR_INVALID,
                    "a variable has no name; write KEY=VALUE, or KEY for the caller's value");
    const char *equals = strchr(to->text, '=');
    const char *value = equals ? equals + 1 : g_getenv(name);
    if (!value)
        return true;
    g_autofree char *expanded = to->item && equals ? expand_home(value, g_get_home_dir()) : g_strdup(value);
    store_text(to, g_strconcat(name, "=", expanded, nullptr));
    return true;
}

static bool read_env_file(const Assignment *to, GError **error)
{
    g_autofree char *path = expand_home(to->text, g_get_home_dir());
    return env_file_read(path, list_of(to), error);
}

static bool read_preset(const Assignment *to, GError **error)
{
    return preset_apply(to->options, to->text, error);
}

static bool read_host_rule(const Assignment *to, GError **error)
{
    return host_rules_change(list_of(to), to->text, true, error);
}

static bool read_port_pair(const Assignment *to, GError **error)
{
    guint host_port, port;
    if (!parse_port_pair(to->text, &host_port, &port, error))
        return false;
    store_text(to, g_strdup_printf("%u:%u", host_port, port));
    return true;
}

bool option_assign(const Assignment *assignment, GError **error)
{
    static bool (*const readers[N_VALUE_TYPES])(const Assignment *, GError **) = {
        [VALUE_NONE] = read_switch,
        [VALUE_TEXT] = read_text,
        [VALUE_NAME] = read_name,
        [VALUE_COUNT] = read_count,
        [VALUE_LINE_NUMBER] = read_line_number,
        [VALUE_SIZE] = read_size,
        [VALUE_DURATION] = read_duration,
        [VALUE_CHOICE] = read_choice,
        [VALUE_GLOB] = read_glob,
        [VALUE_PATH_INSIDE] = read_path_inside,
        [VALUE_PATH_IN_SHARE] = read_path_in_share,
        [VALUE_PATH_ON_HOST] = read_path_on_host,
        [VALUE_WORKDIR] = read_workdir,
        [VALUE_HOME] = read_home,
        [VALUE_SHARE] = read_share,
        [VALUE_TOOLCHAIN] = read_toolchain,
        [VALUE_CACHE] = read_cache,
        [VALUE_VARIABLE] = read_variable,
        [VALUE_ENV_FILE] = read_env_file,
        [VALUE_PRESET] = read_preset,
        [VALUE_HOST_RULE] = read_host_rule,
        [VALUE_PORT_PAIR] = read_port_pair,
    };
    return readers[assignment->option->type](assignment, error);
}
