#include "view/guard-level.h"

static bool is_in_hidden_folder(const GPtrArray *rules, const char *path)
{
    FOR_EACH (const Rule, rule, rules) {
        const char *below = rule->kind == MASK_HIDE ? path_below(path, rule->path) : nullptr;
        if (below && *below)
            return true;
    }
    return false;
}

static bool hides_single_file(const Spec *spec, const GPtrArray *rules, const Rule *rule)
{
    if (rule->kind != MASK_HIDE)
        return false;
    /* The user's own rule counts even if no share has the file yet. */
    if (strings_contain(spec->hidden, rule->path))
        return !g_file_test(rule->path, G_FILE_TEST_IS_DIR);
    const char *file = rule->target ? rule->target : rule->path;
    if (!spec_share_of(spec, file) || is_in_hidden_folder(rules, file))
        return false;
    g_autofree char *real = path_resolve(file);
    return real && g_str_equal(real, file) && g_file_test(file, G_FILE_TEST_IS_REGULAR);
}

static bool protects_single_file(const Rule *rule)
{
    return rule->kind == MASK_PROTECT && g_file_test(rule->path, G_FILE_TEST_IS_REGULAR);
}

GuardLevel guard_level_needed(const Spec *spec, const GPtrArray *rules, bool is_lasting)
{
    FOR_EACH (const Rule, rule, rules)
        if (hides_single_file(spec, rules, rule))
            return GUARD_READS;
    /* A lasting workspace can be given any share later. */
    if (is_lasting || spec_has_mode(spec, SHARE_NODELETE))
        return GUARD_WRITES;
    FOR_EACH (const Rule, rule, rules)
        if (protects_single_file(rule))
            return GUARD_WRITES;
    return GUARD_SPECIAL_FILES;
}
