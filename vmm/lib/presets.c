/*
 * Presets are named groups of options. The strongest settings file that has a group [preset NAME] defines
 * NAME as a whole, and the presets that come with berth are the weakest file.
 */
#include "lib/options.h"

#include "state/config-files.h"
#include "util/values.h"

static const char shipped[] = {
#embed "presets.conf" suffix(, 0)
};

/* A switch that `berth create` lacks, such as --escalate, changes what kind of call is made. */
static bool may_be_in_preset(const Option *option)
{
    if (option->target == TARGET_FRONT_END)
        return false;
    return option->type != VALUE_NONE || option_applies_to(&option->info, "create");
}

static const Option *find_option(const char *key, GError **error)
{
    const Option *found = option_find(key);
    if (found && may_be_in_preset(found))
        return found;
    g_autoptr(GString) known = g_string_new(nullptr);
    for (const Option *option = option_table; option->info.name; option++)
        if (may_be_in_preset(option) &&
            (option_applies_to(&option->info, "create") || option->target == TARGET_OTHER_OPTIONS))
            g_string_append_printf(known, " %s", option->info.name);
    g_set_error(error, BERTH_ERROR, BERTH_ERROR_INVALID, "unknown key; the known ones are%s", known->str);
    return nullptr;
}

static bool apply_item(BerthOptions *options, const Option *option, const ConfigItem *item, GError **error)
{
    if (option->type != VALUE_NONE)
        return option_assign(&(Assignment){options, option, item->text, item}, error);
    bool wanted;
    if (!parse_boolean(item->text, &wanted, error))
        return false;
    if (!wanted)
        return true;
    return option_assign(&(Assignment){options, option, nullptr, item}, error);
}

static bool apply_entry(BerthOptions *options, const ConfigEntry *entry, GError **error)
{
    const Option *option = find_option(entry->key, error);
    if (!option)
        return false;
    g_autoptr(GPtrArray) items = config_items(entry, option_is_repeatable(option), error);
    if (!items)
        return false;
    FOR_EACH (const ConfigItem, item, items)
        if (!apply_item(options, option, item, error))
            return false;
    return true;
}

static void collect_names(const GPtrArray *entries, GPtrArray *names)
{
    FOR_EACH (const ConfigEntry, entry, entries) {
        const char *name = preset_name_of(entry);
        if (name && !strings_contain(names, name))
            strings_add(names, name, nullptr);
    }
}

/* All entries of the file that defines the preset. */
static GPtrArray *find_file(const char *name, GError **error)
{
    g_autoptr(GPtrArray) paths = settings_files();
    g_autoptr(GPtrArray) known = strings_new();
    for (int i = (int)paths->len - 1; i >= -1; i--) {
        const char *path = i >= 0 ? paths->pdata[i] : "berth's own presets";
        g_autoptr(GPtrArray) entries = i >= 0 ? config_load(path, error) : config_parse(shipped, path, error);
        if (!entries)
            return nullptr;
        collect_names(entries, known);
        if (strings_contain(known, name)) {
            g_debug("preset %s comes from %s", name, path);
            return g_steal_pointer(&entries);
        }
        /* Or a mistyped [Preset node] would silently leave the shipped preset in force. */
        g_autoptr(Settings) checked = settings_new();
        if (!settings_apply(checked, entries, error))
            return nullptr;
    }
    g_autofree char *list = g_strjoinv(", ", strings_get(known));
    g_set_error(error, BERTH_ERROR, BERTH_ERROR_NOT_FOUND, "there is no preset '%s'; there are %s", name,
                list);
    return nullptr;
}

bool preset_apply(BerthOptions *options, const char *name, GError **error)
{
    /* Presets can name each other, also in a circle. */
    if (strings_contain(options->preset_names, name))
        return true;
    g_autoptr(GPtrArray) entries = find_file(name, error);
    if (!entries)
        return false;
    strings_add(options->preset_names, name, nullptr);
    FOR_EACH (const ConfigEntry, entry, entries) {
        if (!entry->key || g_strcmp0(preset_name_of(entry), name) != 0)
            continue;
        if (!apply_entry(options, entry, error)) {
            g_prefix_error(error, "%s: ", entry->origin);
            return false;
        }
    }
    return true;
}
