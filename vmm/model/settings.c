#include "model/settings.h"

#include "util/places.h"
#include "util/values.h"

#define DEFAULT_SPARE_TIMEOUT_MS ((guint64)5 * 60 * 1000)

typedef bool (*Parser)(const char *text, gpointer member, GError **error);

typedef struct {
    const char *group, *name;
    gsize offset;
    Parser parse;
} Key;

static bool as_boolean(const char *text, gpointer member, GError **error)
{
    return parse_boolean(text, member, error);
}

static bool as_size(const char *text, gpointer member, GError **error)
{
    return parse_size(text, member, error);
}

static bool as_count(const char *text, gpointer member, GError **error)
{
    return parse_count(text, member, error);
}

static bool as_duration(const char *text, gpointer member, GError **error)
{
    return parse_duration(text, member, error);
}

static bool as_backend(const char *text, gpointer member, GError **error)
{
    return parse_choice(text, backend_names, member, error);
}

static bool as_accel(const char *text, gpointer member, GError **error)
{
    return parse_choice(text, accel_names, member, error);
}

static bool as_path(const char *text, gpointer member, GError **error)
{
    g_autofree char *path = expand_home(text, g_get_home_dir());
    if (*path != '/')
        return fail(error, BERTH_ERROR_INVALID, "'%s' is not an absolute path; write one without quotes",
                    text);
    g_free(*(char **)member);
    *(char **)member = g_canonicalize_filename(path, "/");
    return true;
}

/* A list typed another way, or a pattern, would be read as one folder that does not exist and forbid nothing.
 */
static bool as_folders(const char *text, gpointer member, GError **error)
{
    g_autoptr(GPtrArray) items = split_list(text);
    FOR_EACH (const char, item, items) {
        g_autofree char *path = nullptr;
        if (!as_path(item, &path, error))
            return false;
        g_autofree char *resolved = path_resolve(path);
        if (!resolved && g_regex_match_simple("[,:*?$#]|\\s[/~]", item, G_REGEX_RAW, 0))
            return fail(error, BERTH_ERROR_INVALID,
                        "'%s' is not one folder; separate folders with ';', and use no patterns or comments",
                        item);
        strings_add(*(GPtrArray **)member, resolved ? resolved : path, nullptr);
    }
    return true;
}

static bool as_spares(const char *text, gpointer value, GError **error)
{
    guint64 count;
    if (!g_ascii_string_to_unsigned(text, 10, 0, MAX_SPARES, &count, nullptr))
        return fail(error, BERTH_ERROR_INVALID, "'%s' is not a whole number from 0 to %d", text, MAX_SPARES);
    *(guint *)value = (guint)count;
    return true;
}

static const Key settings_keys[] = {
    {"defaults", "backend", offsetof(Settings, backend), as_backend},
    {"defaults", "accel", offsetof(Settings, accel), as_accel},
    {"defaults", "approval-timeout", offsetof(Settings, approval_timeout_ms), as_duration},
    {"vm", "memory", offsetof(Settings, vm_memory), as_size},
    {"vm", "cpus", offsetof(Settings, vm_cpus), as_count},
    {"vm", "boot-timeout", offsetof(Settings, boot_timeout_ms), as_duration},
    {"vm", "spares", offsetof(Settings, spares), as_spares},
    {"vm", "spare-timeout", offsetof(Settings, spare_timeout_ms), as_duration},
    {"tools", "bwrap", offsetof(Settings, bwrap), as_path},
    {"tools", "qemu", offsetof(Settings, qemu), as_path},
    {"tools", "virtiofsd", offsetof(Settings, virtiofsd), as_path},
    {0},
};

static const Key policy_keys[] = {
    {"policy", "allow-vm", offsetof(Policy, allow_vm), as_boolean},
    {"policy", "allow-namespace", offsetof(Policy, allow_namespace), as_boolean},
    {"policy", "allow-emulation", offsetof(Policy, allow_emulation), as_boolean},
    {"policy", "allow-vsock", offsetof(Policy, allow_vsock), as_boolean},
    {"policy", "allow-unsandboxed", offsetof(Policy, allow_unsandboxed), as_boolean},
    {"policy", "max-memory", offsetof(Policy, max_memory), as_size},
    {"policy", "max-cpus", offsetof(Policy, max_cpus), as_count},
    {"policy", "forbidden-folders", offsetof(Policy, forbidden_folders), as_folders},
    {0},
};

/* Neither is ever packed, so only the members that own memory are listed. */
static const RecordType settings_type = {
    sizeof(Settings),
    (const Field[]){FIELD(Settings, bwrap), FIELD(Settings, qemu), FIELD(Settings, virtiofsd), {0}},
};
static const RecordType policy_type = {sizeof(Policy),
                                       (const Field[]){FIELD(Policy, forbidden_folders), {0}}};

GPtrArray *split_list(const char *text)
{
    GPtrArray *items = strings_new();
    g_auto(GStrv) parts = g_strsplit(text, ";", -1);
    for (char **part = parts; *part; part++)
        if (*g_strstrip(*part))
            strings_add(items, *part, nullptr);
    return items;
}

/* GKeyFile keeps the last of two equal keys, which would silently drop a folder or a limit. */
static bool check_repeats(const char *text, GError **error)
{
    g_autoptr(GPtrArray) seen = strings_new();
    g_auto(GStrv) lines = g_strsplit(text, "\n", -1);
    const char *group = "";
    for (char **line = lines; *line; line++) {
        (*line)[strcspn(*line, "=")] = '\0';
        g_autofree char *key = g_strconcat(group, " ", g_strstrip(*line), nullptr);
        if (**line == '[')
            group = *line;
        else if (strings_contain(seen, key))
            return fail(error, BERTH_ERROR_INVALID,
                        "%s is set twice; keep one, with ';' between the items of a list", key);
        else if (**line && **line != '#')
            strings_add(seen, key, nullptr);
    }
    return true;
}

/* GKeyFile would take either for part of the value, and so forbid or hide another folder than was meant. */
static bool check_hidden_text(const char *text, GError **error)
{
    g_auto(GStrv) lines = g_strsplit(text, "\n", -1);
    for (guint i = 0; lines[i]; i++) {
        const char *line = g_strchug(lines[i]);
        if (*line != '#' && (strstr(line, " #") || strstr(line, "\t#")))
            return fail(error, BERTH_ERROR_INVALID,
                        "line %u has a comment after its value; give that a line of its own", i + 1);
        if (*line != '#' && strstr(line, "\u00a0"))
            return fail(error, BERTH_ERROR_INVALID, "line %u has a no-break space; type a plain one", i + 1);
    }
    return true;
}

GKeyFile *key_file_load(const char *path, GError **error)
{
    g_autoptr(GKeyFile) file = g_key_file_new();
    g_autoptr(GError) unreadable = nullptr;
    g_autofree char *text = read_text_file(path, &unreadable);
    if (g_error_matches(unreadable, G_FILE_ERROR, G_FILE_ERROR_NOENT) ||
        g_error_matches(unreadable, G_FILE_ERROR, G_FILE_ERROR_NOTDIR))
        return g_steal_pointer(&file);
    if (!text) {
        g_propagate_error(error, g_steal_pointer(&unreadable));
        return nullptr;
    }
    if (g_key_file_load_from_data(file, text, (gsize)-1, G_KEY_FILE_KEEP_TRANSLATIONS, error) &&
        check_hidden_text(text, error) && check_repeats(text, error))
        return g_steal_pointer(&file);
    g_prefix_error(error, "%s: ", path);
    return nullptr;
}

static bool apply_key(const Key *keys, const char *group, const char *name, const char *text, gpointer into,
                      GError **error)
{
    g_autoptr(GString) known = g_string_new(nullptr);
    for (const Key *key = keys; key->name; key++) {
        if (g_str_equal(key->group, group) && g_str_equal(key->name, name))
            return key->parse(text, G_STRUCT_MEMBER_P(into, key->offset), error);
        if (key == keys || !g_str_equal(key->group, key[-1].group))
            g_string_append_printf(known, " [%s]", key->group);
        g_string_append_printf(known, " %s", key->name);
    }
    return fail(error, BERTH_ERROR_INVALID, "unknown key; the known ones are%s", known->str);
}

static bool apply_file(const char *path, const Key *keys, gpointer into, GError **error)
{
    g_autoptr(GKeyFile) file = key_file_load(path, error);
    g_auto(GStrv) groups = file ? g_key_file_get_groups(file, nullptr) : nullptr;
    for (char **group = groups; group && *group; group++) {
        if (keys == settings_keys && g_str_has_prefix(*group, PRESET_GROUP_PREFIX))
            continue;
        g_auto(GStrv) names = g_key_file_get_keys(file, *group, nullptr, nullptr);
        for (char **name = names; *name; name++) {
            g_autofree char *text = g_key_file_get_value(file, *group, *name, nullptr);
            if (!apply_key(keys, *group, *name, g_strstrip(text), into, error)) {
                g_prefix_error(error, "%s: [%s] %s: ", path, *group, *name);
                return false;
            }
        }
    }
    return file != nullptr;
}

GPtrArray *settings_files(void)
{
    GPtrArray *files = strings_new();
    const char *const *folders = g_get_system_config_dirs();
    for (guint i = g_strv_length((char **)folders); i-- > 0;)
        if (*folders[i] == '/')
            g_ptr_array_add(files, g_build_filename(folders[i], "berth", "berth.conf", nullptr));
    g_ptr_array_add(files, path_join(settings_folder(), "berth.conf"));
    return files;
}

Settings *settings_load(GError **error)
{
    g_autoptr(Settings) settings = record_new(&settings_type);
    g_autoptr(GPtrArray) files = settings_files();
    settings->spares = 1;
    settings->spare_timeout_ms = DEFAULT_SPARE_TIMEOUT_MS;
    FOR_EACH (const char, path, files)
        if (!apply_file(path, settings_keys, settings, error))
            return nullptr;
    return g_steal_pointer(&settings);
}

Policy *policy_load(const char *path, GError **error)
{
    g_autoptr(Policy) policy = record_new(&policy_type);
    g_autoptr(GError) fault = nullptr;
    struct stat status;
    policy->allow_vm = policy->allow_namespace = policy->allow_emulation = policy->allow_vsock =
        policy->allow_unsandboxed = true;
    policy->present = lstat(path, &status) == 0 || errno != ENOENT;
    /* The first test catches a link to nowhere. */
    if (!policy->present || ((access(path, F_OK) == 0 || fail_errno(&fault, "%s", path)) &&
                             apply_file(path, policy_keys, policy, &fault)))
        return g_steal_pointer(&policy);
    g_set_error(error, BERTH_ERROR, BERTH_ERROR_POLICY, "nothing runs until an admin mends the policy: %s",
                fault ? fault->message : path);
    return nullptr;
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
