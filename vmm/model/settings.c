#include "model/settings.h"

#include "util/values.h"

static constexpr guint64 DEFAULT_SPARE_TIMEOUT_MS = (guint64)5 * 60 * 1000;

typedef enum : guint8 {
    KEY_BOOLEAN,
    KEY_SIZE,
    KEY_COUNT,
    KEY_SPARES,
    KEY_DURATION,
    KEY_BACKEND,
    KEY_ACCEL,
    KEY_PROGRAM,
    KEY_FOLDERS,
} KeyType;

typedef struct {
    const char *group, *name;
    gsize offset;
    KeyType type;
} Key;

/* What the lines of one file are applied to. */
typedef struct {
    const Key *keys;
    gpointer record;
    PathResolver resolve;
} Reader;

static const Key settings_keys[] = {
    {"defaults", "backend", offsetof(Settings, backend), KEY_BACKEND},
    {"defaults", "accel", offsetof(Settings, accel), KEY_ACCEL},
    {"defaults", "approval-timeout", offsetof(Settings, approval_timeout_ms), KEY_DURATION},
    {"vm", "memory", offsetof(Settings, vm_memory), KEY_SIZE},
    {"vm", "cpus", offsetof(Settings, vm_cpus), KEY_COUNT},
    {"vm", "boot-timeout", offsetof(Settings, boot_timeout_ms), KEY_DURATION},
    {"vm", "spares", offsetof(Settings, spares), KEY_SPARES},
    {"vm", "spare-timeout", offsetof(Settings, spare_timeout_ms), KEY_DURATION},
    {"tools", "bwrap", offsetof(Settings, bwrap), KEY_PROGRAM},
    {"tools", "qemu", offsetof(Settings, qemu), KEY_PROGRAM},
    {"tools", "virtiofsd", offsetof(Settings, virtiofsd), KEY_PROGRAM},
    {},
};

static const Key policy_keys[] = {
    {"policy", "allow-vm", offsetof(Policy, allow_vm), KEY_BOOLEAN},
    {"policy", "allow-namespace", offsetof(Policy, allow_namespace), KEY_BOOLEAN},
    {"policy", "allow-emulation", offsetof(Policy, allow_emulation), KEY_BOOLEAN},
    {"policy", "allow-vsock", offsetof(Policy, allow_vsock), KEY_BOOLEAN},
    {"policy", "allow-unsandboxed", offsetof(Policy, allow_unsandboxed), KEY_BOOLEAN},
    {"policy", "max-memory", offsetof(Policy, max_memory), KEY_SIZE},
    {"policy", "max-cpus", offsetof(Policy, max_cpus), KEY_COUNT},
    {"policy", "forbidden-folders", offsetof(Policy, forbidden_folders), KEY_FOLDERS},
    {},
};

/* Neither is ever packed, so only the members that own memory are listed. */
static const RecordType settings_type = {
    sizeof(Settings),
    (const Field[]){FIELD(Settings, bwrap), FIELD(Settings, qemu), FIELD(Settings, virtiofsd), {}},
};
static const RecordType policy_type = {sizeof(Policy), (const Field[]){FIELD(Policy, forbidden_folders), {}}};

static char *absolute_path(const char *text, GError **error)
{
    g_autofree char *path = expand_home(text, g_get_home_dir());
    if (*path == '/')
        return g_canonicalize_filename(path, "/");
    g_set_error(error, BERTH_ERROR, BERTH_ERROR_INVALID,
                "'%s' is not an absolute path; start it with / or ~/", text);
    return nullptr;
}

static bool set_program(const char *text, char **member, GError **error)
{
    char *path = absolute_path(text, error);
    if (!path)
        return false;
    g_free(*member);
    *member = path;
    return true;
}

static bool folder_exists(const char *text, gconstpointer data)
{
    const Reader *reader = data;
    g_autofree char *path = absolute_path(text, nullptr);
    if (!path)
        return false;
    g_autofree char *resolved = reader->resolve(path);
    return resolved != nullptr;
}

static bool add_folder(const Reader *reader, const ConfigItem *item, GPtrArray *folders, GError **error)
{
    if (!config_check_path(item, folder_exists, reader, error))
        return false;
    g_autofree char *path = absolute_path(item->text, error);
    if (!path)
        return false;
    /* Shares are compared with their links resolved. A folder that does not exist yet may lie below a link.
     */
    g_autofree char *existing = g_strdup(path);
    g_autofree char *resolved = nullptr;
    while (*existing && !(resolved = reader->resolve(existing)))
        *strrchr(existing, '/') = '\0';
    g_ptr_array_add(folders,
                    resolved ? path_join(resolved, path + strlen(existing)) : g_steal_pointer(&path));
    return true;
}

static bool parse_spares(const char *text, guint *spares, GError **error)
{
    guint64 count;
    if (!g_ascii_string_to_unsigned(text, 10, 0, MAX_SPARES, &count, nullptr))
        return fail(error, BERTH_ERROR_INVALID, "'%s' is not a whole number from 0 to %d", text, MAX_SPARES);
    *spares = (guint)count;
    return true;
}

static bool apply_item(const Reader *reader, const Key *key, const ConfigItem *item, GError **error)
{
    gpointer member = G_STRUCT_MEMBER_P(reader->record, key->offset);
    switch (key->type) {
    case KEY_BOOLEAN:
        return parse_boolean(item->text, member, error);
    case KEY_SIZE:
        return parse_size(item->text, member, error);
    case KEY_COUNT:
        return parse_count(item->text, member, error);
    case KEY_SPARES:
        return parse_spares(item->text, member, error);
    case KEY_DURATION:
        return parse_duration(item->text, member, error);
    case KEY_BACKEND:
        return parse_choice(item->text, backend_names, member, error);
    case KEY_ACCEL:
        return parse_choice(item->text, accel_names, member, error);
    case KEY_PROGRAM:
        return set_program(item->text, member, error);
    case KEY_FOLDERS:
        return add_folder(reader, item, *(GPtrArray **)member, error);
    }
    g_assert_not_reached();
}

static const Key *find_key(const Key *keys, const ConfigEntry *entry, GError **error)
{
    for (const Key *key = keys; key->name; key++)
        if (g_str_equal(key->group, entry->group) && g_str_equal(key->name, entry->key))
            return key;
    g_autoptr(GString) known = g_string_new(nullptr);
    for (const Key *key = keys; key->name; key++) {
        if (key == keys || !g_str_equal(key->group, key[-1].group))
            g_string_append_printf(known, " [%s]", key->group);
        g_string_append_printf(known, " %s", key->name);
    }
    g_set_error(error, BERTH_ERROR, BERTH_ERROR_INVALID, "unknown key; the known ones are%s%s", known->str,
                keys == settings_keys ? ", and options in a [preset NAME]" : "");
    return nullptr;
}

static bool apply_entry(const Reader *reader, const ConfigEntry *entry, GError **error)
{
    const Key *key = find_key(reader->keys, entry, error);
    if (!key)
        return false;
    g_autoptr(GPtrArray) items = config_items(entry, key->type == KEY_FOLDERS, error);
    if (!items)
        return false;
    FOR_EACH (const ConfigItem, item, items)
        if (!apply_item(reader, key, item, error))
            return false;
    return true;
}

static bool apply_entries(const Reader *reader, const GPtrArray *entries, GError **error)
{
    FOR_EACH (const ConfigEntry, entry, entries) {
        /* A preset is read when it is asked for. */
        if (!entry->key || (reader->keys == settings_keys && preset_name_of(entry)))
            continue;
        if (!apply_entry(reader, entry, error)) {
            g_prefix_error(error, "%s: ", entry->origin);
            return false;
        }
    }
    return true;
}

const char *preset_name_of(const ConfigEntry *entry)
{
    static const char prefix[] = "preset ";
    return g_str_has_prefix(entry->group, prefix) ? entry->group + strlen(prefix) : nullptr;
}

Settings *settings_new(void)
{
    Settings *settings = record_new(&settings_type);
    settings->spares = 1;
    settings->spare_timeout_ms = DEFAULT_SPARE_TIMEOUT_MS;
    return settings;
}

bool settings_apply(Settings *settings, const GPtrArray *entries, GError **error)
{
    return apply_entries(&(Reader){settings_keys, settings}, entries, error);
}

Policy *policy_new(void)
{
    Policy *policy = record_new(&policy_type);
    policy->allow_vm = true;
    policy->allow_namespace = true;
    policy->allow_emulation = true;
    policy->allow_vsock = true;
    policy->allow_unsandboxed = true;
    return policy;
}

bool policy_apply(Policy *policy, const GPtrArray *entries, PathResolver resolve, GError **error)
{
    policy->present = true;
    return apply_entries(&(Reader){policy_keys, policy, resolve}, entries, error);
}

bool policy_refuse(GError **error, const char *key, const char *what)
{
    return fail(error, BERTH_ERROR_POLICY, "policy forbids %s (%s in " POLICY_FILE ")", what, key);
}

bool policy_check_folder(const Policy *policy, const char *source, GError **error)
{
    FOR_EACH (const char, folder, policy->forbidden_folders) {
        if (path_below(source, folder) || path_below(folder, source)) {
            g_autofree char *what = g_strdup_printf("sharing %s, which overlaps %s", source, folder);
            return policy_refuse(error, "forbidden-folders", what);
        }
    }
    return true;
}

bool policy_check_limits(const Policy *policy, const Spec *spec, GError **error)
{
    if (policy->max_memory && spec->memory > policy->max_memory) {
        g_autofree char *size = format_size(policy->max_memory);
        g_autofree char *what = g_strdup_printf("more than %s of memory", size);
        return policy_refuse(error, "max-memory", what);
    }
    if (policy->max_cpus && spec->cpus > policy->max_cpus) {
        g_autofree char *what = g_strdup_printf("--cpus above %u", policy->max_cpus);
        return policy_refuse(error, "max-cpus", what);
    }
    return true;
}
