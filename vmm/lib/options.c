/* BerthOptions: the options that the command line, presets and programs have set, by the table in the model.
 */
#include "lib/options.h"

G_DEFINE_FINAL_TYPE(BerthOptions, berth_options, G_TYPE_OBJECT)

static void finalize(GObject *object)
{
    BerthOptions *options = BERTH_OPTIONS(object);
    record_free(options->spec);
    record_free(options->command);
    g_ptr_array_unref(options->preset_names);
    g_ptr_array_unref(options->preset_shares);
    g_ptr_array_unref(options->preset_paths);
    g_ptr_array_unref(options->caches);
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
    options->preset_names = strings_new();
    options->preset_shares = g_ptr_array_new_with_free_func(record_free);
    options->preset_paths = g_ptr_array_new_with_free_func(record_free);
    options->caches = g_ptr_array_new_with_free_func(record_free);
}

BerthOptions *berth_options_new(void)
{
    return g_object_new(BERTH_TYPE_OPTIONS, nullptr);
}

BerthOptions *options_or_empty(BerthOptions *options)
{
    return options ? g_object_ref(options) : berth_options_new();
}

static void copy_records(GPtrArray *to, const GPtrArray *from)
{
    FOR_EACH (const void, record, from)
        g_ptr_array_add(to, record_copy(record));
}

BerthOptions *berth_options_copy(BerthOptions *options)
{
    BerthOptions *copy = berth_options_new();
    record_free(copy->spec);
    record_free(copy->command);
    copy->spec = record_copy(options->spec);
    copy->command = record_copy(options->command);
    copy->launch = options->launch;
    FOR_EACH (const char, name, options->preset_names)
        strings_add(copy->preset_names, name, nullptr);
    copy_records(copy->preset_shares, options->preset_shares);
    copy_records(copy->preset_paths, options->preset_paths);
    copy_records(copy->caches, options->caches);
    return copy;
}

const BerthOptionInfo *berth_options_describe(guint index)
{
    const Option *option = option_table;
    for (; option->info.name && index > 0; index--)
        option++;
    return option->info.name ? &option->info : nullptr;
}

gboolean berth_option_info_applies_to(const BerthOptionInfo *info, const char *subcommand)
{
    return option_applies_to(info, subcommand);
}

gboolean berth_options_can_set(const char *name)
{
    const Option *option = option_find(name);
    return option && option->target != TARGET_FRONT_END;
}

static bool set_by_name(BerthOptions *options, const char *name, const char *value, GError **error)
{
    if (!berth_options_can_set(name))
        return fail(error, BERTH_ERROR_INVALID, "there is no such option");
    const Option *option = option_find(name);
    if (option->type == VALUE_NONE && value)
        return fail(error, BERTH_ERROR_INVALID, "it takes no value");
    if (option->type != VALUE_NONE && !value)
        return fail(error, BERTH_ERROR_INVALID, "it needs a value");
    return option_assign(&(Assignment){options, option, value}, error);
}

gboolean berth_options_set(BerthOptions *options, const char *name, const char *value, GError **error)
{
    if (set_by_name(options, name, value, error))
        return true;
    g_prefix_error(error, "--%s: ", name);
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
