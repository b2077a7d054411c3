/* The option table and all that is made from it: the setter, the stored definition, reports and the command
 * line. */
#include "support.h"

#include "cli/cli.h"
#include "lib/options.h"

/* berth and berth-json each have their own. */
Action find_json_action(const char *name, char **argv, GError **error)
{
    g_assert_not_reached();
}

static const Subcommand *subcommand_named(const char *name)
{
    g_auto(GStrv) words = g_strsplit(name, " ", -1);
    guint used;
    return find_subcommand(words, &used, nullptr);
}

static void test_rows_are_consistent(void)
{
    static const FieldKind kinds[N_VALUE_TYPES] = {
        [VALUE_COUNT] = FIELD_UINT,
        [VALUE_LINE_NUMBER] = FIELD_UINT,
        [VALUE_SIZE] = FIELD_UINT64,
        [VALUE_DURATION] = FIELD_UINT64,
        [VALUE_PATH_IN_SHARE] = FIELD_STRINGS,
        [VALUE_SHARE] = FIELD_RECORDS,
        [VALUE_HOST_RULE] = FIELD_STRINGS,
        [VALUE_ENV_FILE] = FIELD_STRINGS,
    };
    for (const Option *option = option_table; option->info.name; option++) {
        const BerthOptionInfo *info = &option->info;
        g_assert_true(option_find(info->name) == option);
        g_assert_true(berth_options_describe((guint)(option - option_table)) == info);
        g_assert_cmpint(option->type == VALUE_NONE, ==, info->value == nullptr);
        g_assert_cmpint(option->type == VALUE_CHOICE, ==, option->choices != nullptr);
        if (kinds[option->type] && option->field.name)
            g_assert_cmpint(option->field.kind, ==, kinds[option->type]);
        if (option->type == VALUE_NONE && option->field.name)
            g_assert_cmpint(option->field.kind, ==, option->flag ? FIELD_UINT : FIELD_BOOL);
        for (const Option *other = option_table; other < option; other++)
            for (const Subcommand *subcommand = subcommands; subcommand->name; subcommand++)
                if (option_applies_to(info, subcommand->name) &&
                    option_applies_to(&other->info, subcommand->name))
                    g_assert_true(!info->letter || info->letter != other->info.letter);
        g_auto(GStrv) names = g_strsplit(info->subcommands, ",", -1);
        for (char **name = names; *name; name++)
            if (!g_str_equal(*name, "*") && !subcommand_named(*name))
                g_test_fail_printf("--%s names the subcommand '%s'", info->name, *name);
    }
    g_assert_null(berth_options_describe(G_MAXUINT));
    g_assert_false(option_applies_to(&option_find("json")->info, "image"));
    g_assert_true(option_applies_to(&option_find("json")->info, "image ls"));
}

static void test_every_stored_option_is_stored(void)
{
    for (const Option *option = option_table; option->info.name; option++) {
        const Field *field = spec_type.fields;
        while (field->name && g_strcmp0(field->name, option->field.name) != 0)
            field++;
        if (option->target == TARGET_SPEC && !field->name)
            g_test_fail_printf("--%s is not stored", option->info.name);
    }
}

static BerthOptions *options_with(const char *const *pairs)
{
    BerthOptions *options = berth_options_new();
    for (; *pairs; pairs += 2) {
        g_autoptr(GError) error = nullptr;
        berth_options_set(options, pairs[0], pairs[1], &error);
        g_assert_no_error(error);
    }
    return options;
}

static void test_definition_and_report(void)
{
    /* clang-format off */
    g_autoptr(BerthOptions) options = options_with((const char *[]){
        "image", "deb", "home", "/h", "allow-escalation", nullptr, "pids", "9", "cpus", "2", "memory", "1M",
        "publish", "80", "allow-host", "example.org", "unprotect", "u", "protect", "p", "hide", "h",
        "volume", "/:/top:ro", "profile", "read-only", "accel", "tcg", "backend", "vm", nullptr});
    /* clang-format on */
    g_autoptr(GVariant) packed = g_variant_ref_sink(record_pack(options->spec));
    g_autofree char *stored = g_variant_print(packed, true);
    /* Format 1, whose names, types and order are fixed. */
    g_assert_cmpstr(
        stored, ==,
        "{'backend': <uint32 2>, 'accel': <uint32 2>, 'read_only': <uint32 1>, 'shares': <[{'source': "
        "<b'/'>, "
        "'target': <b'/top'>}]>, 'hidden': <[b'h']>, 'protected': <[b'p']>, 'unprotected': <[b'u']>, "
        "'hosts': <[b'example.org']>, 'published': <[b'80:80']>, 'memory': <uint64 1048576>, 'cpus': <uint32 "
        "2>, "
        "'pids': <uint32 9>, 'allow_escalation': <uint32 1>, 'home': <b'/h'>, 'image': <b'deb'>}");

    GVariantBuilder object = G_VARIANT_BUILDER_INIT(G_VARIANT_TYPE_VARDICT);
    options_report(options->spec, &object);
    g_autoptr(GVariant) report = g_variant_ref_sink(g_variant_builder_end(&object));
    g_autofree char *shown = g_variant_print(report, false);
    g_assert_cmpstr(shown, ==,
                    "{'accel': <'tcg'>, 'image': <'deb'>, 'hidden': <['h']>, 'protected': <['p']>, "
                    "'unprotected': <['u']>, "
                    "'profile': <'read-only'>, 'hosts': <['example.org']>, 'published': <['80:80']>, "
                    "'memory': <int64 1048576>, "
                    "'cpus': <int64 2>, 'pids': <int64 9>, 'allow_escalation': <true>}");
}

static void test_command_options(void)
{
    /* clang-format off */
    g_autoptr(BerthOptions) options = options_with((const char *[]){
        "root", nullptr, "all", nullptr, "leased", nullptr, "timeout", "2s", "offset", "0", "workdir", "a",
        "workdir", "~/b", "without", "//x/../y", "env", "A=~/a", "allow-read", "/r", nullptr});
    /* clang-format on */
    g_autoptr(BerthOptions) copy = berth_options_copy(options);
    const Command *command = copy->command;
    g_assert_cmpuint(command->flags, ==, COMMAND_ROOT | COMMAND_REPLACE_ALL);
    g_assert_true(copy->launch.leased && !copy->launch.temporary);
    g_assert_cmpuint(command->timeout_ms, ==, 2000);
    g_assert_cmpuint(command->first_line, ==, 1);
    g_assert_cmpstr(command->workdir, ==, SANDBOX_HOME "/b");
    g_assert_cmpstr(command->scope_without->pdata[0], ==, "/y");
    g_assert_cmpstr(command->env->pdata[0], ==, "A=~/a");
    g_assert_cmpstr(command->allow_read->pdata[0], ==, "/r");
}

static void test_setter_refuses(void)
{
    static const char *const cases[][3] = {
        {"nonesuch", "1", "no such option"},
        {"json", nullptr, "no such option"},
        {"root", "false", "takes no value"},
        {"memory", nullptr, "needs a value"},
        {"home", "/usr/me", "HOME cannot be"},
        {"cache", "pip", "NAME:DST"},
        {"cache", "../x:/c", "not a name"},
        {"without", "x", "not an absolute"},
        {"env", "=x", "no name"},
        {"allow-write", "", "absolute path"},
    };
    for (gsize i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(BerthOptions) options = berth_options_new();
        g_autoptr(GError) error = nullptr;
        g_assert_false(berth_options_set(options, cases[i][0], cases[i][1], &error));
        assert_error_says(error, BERTH_ERROR_INVALID, cases[i][2]);
    }
}

static void test_shares(void)
{
    /* What is typed, and SRC|DST|MODE or words of the error. "@" stands for the home folder. */
    static const char *const cases[][2] = {
        {"~/a", "@/a|@/a|rw"},
        {"~/a:RO", "@/a|@/a|ro"},
        {"~/link:/x/../y/:review", "@/a|/y|review"},
        {"~/a:~/in:nodelete", "@/a|" SANDBOX_HOME "/in|nodelete"},
        {"~/a:b", "@/a:b|@/a:b|rw"},
        {"~/a:b:/x:ro", "@/a:b|/x|ro"},
        {"~/a:/x:r0", "'r0' is neither a mode"},
        {"~/a:/x:ro,z", "'ro,z' is neither a mode"},
        {"~/a:rel/ative", "not an absolute path"},
        {"~/absent:/x", "cannot share ~/absent: No such file"},
        {"/dev/null", "only folders and files"},
    };
    for (const char **name = (const char *[]){"a", "a:b", nullptr}; *name; name++) {
        g_autofree char *folder = path_join(g_get_home_dir(), *name);
        g_assert_no_errno(g_mkdir_with_parents(folder, 0700));
    }
    g_autofree char *link = path_join(g_get_home_dir(), "link");
    g_assert_no_errno(symlink("a", link));
    g_autofree char *home = path_resolve(g_get_home_dir());
    for (gsize i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(GError) error = nullptr;
        g_autoptr(Share) share = share_parse(cases[i][0], &error);
        g_autoptr(GString) expected = g_string_new(cases[i][1]);
        g_string_replace(expected, "@", home, 0);
        g_autofree char *got =
            share ? g_strjoin("|", share->source, share->target, share_mode_names[share->mode], nullptr)
                  : g_strdup(error->message);
        if (!strstr(got, expected->str))
            g_test_fail_printf("%s gave: %s", cases[i][0], got);
    }
}

/* "NAME|ARGUMENTS|OPTIONS GIVEN", or the error. */
static char *parse_line(const char *line)
{
    g_auto(GStrv) words = g_strsplit(line, " ", -1);
    g_autoptr(GError) error = nullptr;
    g_auto(Invocation) call = {};
    guint used;
    const Subcommand *subcommand = find_subcommand(words, &used, &error);
    if (!subcommand || !parse_arguments(subcommand, words + used - 1, &call, &error))
        return g_strdup(error->message);
    if (has_option(&call, "help"))
        return g_strdup("help");
    const char *name = berth_workspace_get_name(call.workspace);
    g_autofree char *arguments = g_strjoinv(" ", (char **)call.arguments);
    GString *text = g_string_new(name);
    g_string_append_printf(text, "|%s|", arguments);
    g_autoptr(GPtrArray) options = options_of(subcommand);
    FOR_EACH (const BerthOptionInfo, option, options)
        if (has_option(&call, option->name))
            g_string_append_printf(text, "%s=%s ", option->name,
                                   option->value ? option_value(&call, option->name) : "");
    return g_strchomp(g_string_free(text, false));
}

static void test_command_line(void)
{
    static const char *const cases[][2] = {
        {"run -Td --memory=1G ls -l --help", "|ls -l --help|memory=1G no-tty= detach="},
        {"run -- -t", "|-t|"},
        {"exec -t w -e A=1 -- env", "w|env|env=A=1 tty="},
        {"diff w a --stat b -- --json", "w|a b --json|stat="},
        {"fs grep w x --limit 1 --limit 2 -i", "w|x|limit=2 ignore-case="},
        {"log", "||"},
        {"run --memory 5 -h", "help"},
        {"exec -- true", "usage: berth exec NAME [OPTIONS] -- CMD..."},
        {"stop a b", "a|b|"},
        {"start a b", "usage: berth start NAME [OPTIONS]"},
        {"exec w --hide x true", "--hide is not an option here; see 'berth exec --help'"},
        {"run --leased true", "--leased is not an option here; see 'berth run --help'"},
        {"run --memroy=hush true",
         "--memroy is not an option here (did you mean '--memory'?); see 'berth run --help'"},
        {"run --root=no true", "--root takes no value; see 'berth run --help'"},
        {"run --memory", "--memory needs a value; see 'berth run --help'"},
        {"run --cpus 0 true", "--cpus: '0' is not a whole number from 1 to 1000000"},
        {"aplpy w", "'aplpy' is not a command of berth (did you mean 'apply'?); see 'berth --help'"},
        {"fs raed", "usage: berth fs read|write|edit|glob|grep ... (did you mean 'fs read'?)"},
    };
    for (gsize i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *got = parse_line(cases[i][0]);
        g_assert_cmpstr(got, ==, cases[i][1]);
    }
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, G_TEST_OPTION_ISOLATE_DIRS, nullptr);
    g_test_add_func("/table/rows-are-consistent", test_rows_are_consistent);
    g_test_add_func("/table/every-stored-option-is-stored", test_every_stored_option_is_stored);
    g_test_add_func("/table/definition-and-report", test_definition_and_report);
    g_test_add_func("/table/command-options", test_command_options);
    g_test_add_func("/table/setter-refuses", test_setter_refuses);
    g_test_add_func("/shares/as-they-are-typed", test_shares);
    g_test_add_func("/command-line/forms", test_command_line);
    return g_test_run();
}
