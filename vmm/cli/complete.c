/* What the completions of bash, zsh and fish offer. Each of them only calls `berth --complete WORDS...`. */
#include "cli/cli.h"

static void offer(const char *word, gssize length, const char *typed)
{
    g_autofree char *candidate = length < 0 ? g_strdup(word) : g_strndup(word, (gsize)length);
    if (g_str_has_prefix(candidate, typed))
        puts(candidate);
}

static void offer_listed(GVariant *(*list)(BerthHost *, GCancellable *, GError **), const char *key,
                         const char *typed)
{
    g_autoptr(BerthHost) host = berth_host_new();
    /* A list that cannot be had offers nothing: an error would garble the line being typed. */
    g_autoptr(GVariant) items = list(host, nullptr, nullptr);
    for (gsize i = 0; items && i < g_variant_n_children(items); i++) {
        g_autoptr(GVariant) item = g_variant_get_child_value(items, i);
        const char *word;
        if (g_variant_lookup(item, key, "&s", &word))
            offer(word, -1, typed);
    }
}

/* With `group` NULL the first words of subcommands, else the second words after it. */
static void offer_subcommands(const char *group, const char *typed)
{
    for (const Subcommand *subcommand = subcommands; subcommand->name; subcommand++) {
        const char *name = subcommand->name;
        gsize length = strcspn(name, " ");
        if (!group && (subcommand == subcommands || !name[length] ||
                       strncmp(subcommand[-1].name, name, length + 1) != 0))
            offer(name, (gssize)length, typed);
        else if (group && name[length] && strlen(group) == length && g_str_has_prefix(name, group))
            offer(name + length + 1, -1, typed);
    }
}

static const BerthOptionInfo *option_that_takes_value(const Subcommand *subcommand, const char *word)
{
    g_autoptr(GPtrArray) options = options_of(subcommand);
    FOR_EACH (const BerthOptionInfo, option, options) {
        bool is_long = g_str_has_prefix(word, "--") && g_str_equal(word + 2, option->name);
        bool is_short = option->letter && g_str_equal(word, ((char[]){'-', option->letter, '\0'}));
        if (option->value && (is_long || is_short))
            return option;
    }
    return nullptr;
}

static void offer_values(const BerthOptionInfo *option, const char *typed)
{
    g_auto(GStrv) choices = g_strsplit(option->value, "|", -1);
    for (char **choice = choices; choices[1] && *choice; choice++)
        offer(*choice, -1, typed);
    if (g_str_equal(option->name, "image"))
        offer_listed(berth_host_list_images, "name", typed);
}

static void offer_options(const Subcommand *subcommand, const char *typed)
{
    g_autoptr(GPtrArray) options = options_of(subcommand);
    FOR_EACH (const BerthOptionInfo, option, options) {
        g_autofree char *word = g_strconcat("--", option->name, nullptr);
        offer(word, -1, typed);
    }
}

static void offer_first_argument(const Subcommand *subcommand, const char *typed)
{
    if (subcommand->name_use != NAME_NONE && !g_str_equal(subcommand->name, "create"))
        offer_listed(berth_host_list_workspaces, "name", typed);
    else if (g_str_equal(subcommand->usage, "ID"))
        offer_listed(berth_host_list_requests, "id", typed);
    else if (g_str_equal(subcommand->name, "image rm"))
        offer_listed(berth_host_list_images, "name", typed);
}

void print_completions(char **words)
{
    guint count = g_strv_length(words), used = 0;
    if (count == 0)
        return;
    const char *typed = words[--count];
    const Subcommand *subcommand = find_subcommand(words, &used, nullptr);
    if (!subcommand || used > count) {
        if (count < 2)
            offer_subcommands(count ? words[0] : nullptr, typed);
        return;
    }
    guint arguments = 0;
    for (guint i = used; i < count; i++) {
        if (g_str_equal(words[i], "--"))
            return;
        const BerthOptionInfo *option = option_that_takes_value(subcommand, words[i]);
        if (option && i + 1 == count) {
            offer_values(option, typed);
            return;
        }
        if (option)
            i++;
        else if (*words[i] != '-')
            arguments++;
    }
    if (*typed == '-')
        offer_options(subcommand, typed);
    else if (arguments == 0)
        offer_first_argument(subcommand, typed);
}
