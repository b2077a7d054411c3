/*
 * Parses a subcommand's options and arguments, and passes the options that libberth reads on to it. It uses
 * getopt_long(), because GOption converts values from the locale's encoding and these must stay bytes.
 */
#include "cli/cli.h"

#include <getopt.h>

/* What getopt_long() returns, besides an option's letter. */
static constexpr int CODE_ARGUMENT = 1;
static constexpr int CODE_MISSING_VALUE = ':';
static constexpr int FIRST_LONG_CODE = 256;

static const BerthOptionInfo help_option = {"help", 'h'};

GPtrArray *options_of(const Subcommand *subcommand)
{
    GPtrArray *list = g_ptr_array_new();
    const BerthOptionInfo *option;
    for (guint i = 0; (option = berth_options_describe(i)); i++)
        if (subcommand ? berth_option_info_applies_to(option, subcommand->name)
                       : *option->subcommands != '\0')
            g_ptr_array_add(list, (gpointer)option);
    return list;
}

bool has_option(const Invocation *call, const char *name)
{
    return g_hash_table_contains(call->given, name);
}

const char *option_value(const Invocation *call, const char *name)
{
    return g_hash_table_lookup(call->given, name);
}

void invocation_clear(Invocation *call)
{
    g_clear_object(&call->workspace);
    g_clear_object(&call->options);
    g_clear_object(&call->host);
    g_clear_pointer(&call->given, g_hash_table_unref);
    g_clear_pointer(&call->words, g_ptr_array_unref);
}

static int code_of(const GPtrArray *known, guint index)
{
    const BerthOptionInfo *option = known->pdata[index];
    return option->letter ? option->letter : FIRST_LONG_CODE + (int)index;
}

static const BerthOptionInfo *find_by_code(const GPtrArray *known, int code)
{
    for (guint i = 0; i < known->len; i++)
        if (code_of(known, i) == code)
            return known->pdata[i];
    return nullptr;
}

static struct option *describe_for_getopt(const GPtrArray *known, GString *letters)
{
    struct option *longs = g_new0(struct option, known->len + 1);
    for (guint i = 0; i < known->len; i++) {
        const BerthOptionInfo *option = known->pdata[i];
        longs[i] = (struct option){option->name, option->value ? required_argument : no_argument, nullptr,
                                   code_of(known, i)};
        if (option->letter)
            g_string_append_printf(letters, "%c%s", option->letter, option->value ? ":" : "");
    }
    return longs;
}

/* The error has only the option's name, since its value may be a secret. */
static bool refuse_option(const Subcommand *subcommand, const GPtrArray *known, int code, const char *typed,
                          GError **error)
{
    bool is_short = optopt && optopt < FIRST_LONG_CODE;
    g_autofree char *name = is_short ? g_strdup_printf("-%c", optopt) : g_strndup(typed, strcspn(typed, "="));
    if (code == CODE_MISSING_VALUE)
        return fail(error, BERTH_ERROR_INVALID, "%s needs a value; see 'berth %s --help'", name,
                    subcommand->name);
    const BerthOptionInfo *with_value = find_by_code(known, optopt);
    if (with_value)
        return fail(error, BERTH_ERROR_INVALID, "--%s takes no value; see 'berth %s --help'",
                    with_value->name, subcommand->name);
    g_autoptr(GPtrArray) names = strings_new();
    FOR_EACH (const BerthOptionInfo, option, known)
        g_ptr_array_add(names, g_strconcat("--", option->name, nullptr));
    g_autofree char *hint = suggestion(name, names, "");
    return fail(error, BERTH_ERROR_INVALID, "%s is not an option here%s; see 'berth %s --help'", name, hint,
                subcommand->name);
}

typedef struct {
    const char *name, *value;
} Setting;

/* Fills `call->given`, `call->words` and `settings`, and acts on nothing. */
static bool read_words(const Subcommand *subcommand, char **argv, Invocation *call, GArray *settings,
                       bool *named, GError **error)
{
    g_autoptr(GPtrArray) known = options_of(subcommand);
    g_ptr_array_add(known, (gpointer)&help_option);
    /* With "-", arguments are returned in order; with ":", getopt_long() prints nothing. */
    g_autoptr(GString) letters = g_string_new("-:");
    g_autofree struct option *longs = describe_for_getopt(known, letters);
    int argc = (int)g_strv_length(argv);
    guint names = subcommand->name_use != NAME_NONE;

    optind = 0;
    for (int code; (code = getopt_long(argc, argv, letters->str, longs, nullptr)) != -1;) {
        if (code == CODE_ARGUMENT) {
            g_ptr_array_add(call->words, optarg);
            if (subcommand->runs_command && call->words->len > names)
                break;
            continue;
        }
        const BerthOptionInfo *option = find_by_code(known, code);
        if (!option)
            return refuse_option(subcommand, known, code, argv[optind - 1], error);
        g_hash_table_insert(call->given, (char *)option->name, optarg);
        if (option == &help_option)
            return true;
        if (berth_options_can_set(option->name))
            g_array_append_val(settings, ((Setting){option->name, optarg}));
    }
    /* What follows "--" is never the workspace's name. */
    *named = names && call->words->len > 0;
    while (optind < argc)
        g_ptr_array_add(call->words, argv[optind++]);
    return true;
}

bool parse_arguments(const Subcommand *subcommand, char **argv, Invocation *call, GError **error)
{
    *call = (Invocation){
        .name = subcommand->name,
        .host = berth_host_new(),
        .options = berth_options_new(),
        .given = g_hash_table_new(g_str_hash, g_str_equal),
        .words = g_ptr_array_new_null_terminated(4, nullptr, true),
    };
    g_autoptr(GArray) settings = g_array_new(false, false, sizeof(Setting));
    bool named = false;
    if (!read_words(subcommand, argv, call, settings, &named, error))
        return false;
    if (has_option(call, "help"))
        return true;
    /* Before the other options, wherever it stands, so that it shows what they do. */
    if (has_option(call, "debug"))
        g_log_set_debug_enabled(true);

    call->has_options = settings->len > 0;
    for (guint i = 0; i < settings->len; i++) {
        const Setting *setting = &g_array_index(settings, Setting, i);
        if (!berth_options_set(call->options, setting->name, setting->value, error))
            return false;
    }
    guint count = call->words->len - named;
    bool lacks_name = subcommand->name_use == NAME_REQUIRED && !named;
    if (lacks_name || count < subcommand->min_arguments || count > subcommand->max_arguments)
        return fail(error, BERTH_ERROR_INVALID, "usage: berth %s %s", subcommand->name, subcommand->usage);
    call->workspace = berth_workspace_new(named ? call->words->pdata[0] : option_value(call, "name"));
    call->arguments = (const char *const *)call->words->pdata + named;
    return true;
}
