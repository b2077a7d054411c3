/* berth.conf, its presets and policy.conf: each line gives what was meant, or an error that names it. */
#include "support.h"

#include "lib/private.h"
#include "state/config-files.h"
#include "util/places.h"
#include "util/values.h"

typedef struct {
    const char *text, *expected;
} Case;

static void write_file(const char *path, const char *text)
{
    g_autofree char *folder = g_path_get_dirname(path);
    g_assert_cmpint(g_mkdir_with_parents(folder, 0700), ==, 0);
    g_assert_true(g_file_set_contents(path, text, -1, nullptr));
}

static void write_settings(const char *text)
{
    g_autofree char *path = path_join(settings_folder(), "berth.conf");
    write_file(path, text);
}

static void assert_refused(const GError *error, const Case *tried, const char *place)
{
    if (!error)
        g_test_fail_printf("accepted: %s", tried->text);
    else if (!strstr(error->message, tried->expected) || !strstr(error->message, place))
        g_test_fail_printf("for %s: no '%s' and '%s' in: %s", tried->text, place, tried->expected,
                           error->message);
}

static void test_settings(void)
{
    g_autoptr(GError) error = nullptr;
    g_autofree char *system = g_build_filename(g_get_system_config_dirs()[0], "berth", "berth.conf", nullptr);
    write_file(system, "[vm]\ncpus = 3\nmemory = 1G\n");
    write_settings("[defaults]\nbackend = \"vm\"\n[vm]\nmemory = '2 GB';\n[ defaults ]\napproval-timeout=1m\n"
                   "[tools]\nqemu = $HOME/bin/qemu\n[preset later]\nread when = it is used\n");
    g_autoptr(Settings) settings = settings_load(&error);
    g_assert_no_error(error);
    g_assert_cmpint(settings->backend, ==, BACKEND_VM);
    g_assert_cmpuint(settings->vm_memory, ==, 2048 * MIB);
    g_assert_cmpuint(settings->vm_cpus, ==, 3);
    g_assert_cmpuint(settings->approval_timeout_ms, ==, 60'000);
    g_assert_cmpuint(settings->spares, ==, 1);
    g_assert_cmpstr(path_below(settings->qemu, g_get_home_dir()), ==, "bin/qemu");
}

static void test_settings_mistakes(void)
{
    static const Case cases[] = {
        {"[vm]\n\nmemroy = 1G", "unknown key"},
        {"[VM]\n\nmemory = 1G", "unknown key"},
        {"[vm]\n\nmemory: 1G", "KEY = VALUE"},
        {"[vm]\n\nmemory =", "no value"},
        {"[vm]\n\nmemory = 1G ; enough", "one value"},
        {"[vm]\n\nmemory = 1G # enough", "comment after its value"},
        {"[vm]\n\nmemory = \"1G\" # enough", "comment after its value"},
        {"[vm]\n\nmemory = \"1G", "not closed"},
        {"[vm]\n\n; memory = 1G", "start a comment with '#'"},
        {"[vm]\nmemory = 1G\nmemory = 2G", "set twice, also on line 2"},
        {"[vm]\n\nspares = 9", "from 0 to 8"},
        {"[vm]\n\n[tools] # mine", "nothing after it"},
        {"[tools]\n\nbwrap = /bin/bwrap ; old", "one value"},
        {"[tools]\n\nbwrap = bwrap", "not an absolute path"},
        {"[tools]\n\nbwrap = /b\xe4r/bwrap", "not UTF-8"},
        {"[tools]\n\nbwrap =\u00a0/bin/bwrap", "no-break space"},
        {"[tools]\n\nbwrap = /bin/bwrap\u200b", "U+200B"},
        {"# none\n\nmemory = 1G", "does not start with a group"},
    };
    for (gsize i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(GError) error = nullptr;
        g_autofree char *place = g_strdup_printf("line 3 of %s/berth.conf", settings_folder());
        write_settings(cases[i].text);
        g_autoptr(Settings) settings = settings_load(&error);
        assert_refused(error, &cases[i], place);
    }
}

static void test_policy_as_it_is_saved(void)
{
    static const char *const forms[] = {
        "[policy]\nallow-vm=false\nmax-memory=2G\nforbidden-folders=/no/a;/no/b c\n",
        "\ufeff[policy]\r\nallow-vm = False \r\n\r\nmax-memory=2GiB\r\nforbidden-folders=/no/a/ ; /no/b c;",
        "# old line ends\r [policy] \r\tallow-vm=no\rmax-memory=2g\rforbidden-folders=/no/a;/no/b c\r",
        "[policy]\nallow-vm='false'\n[policy]\nmax-memory=\"2G\"\nforbidden-folders=\"/no/a\"; '/no/b c'\n",
    };
    for (gsize i = 0; i < G_N_ELEMENTS(forms); i++) {
        g_autoptr(GError) error = nullptr;
        g_autofree char *path = file_with(forms[i], -1);
        g_autoptr(Policy) policy = policy_load(path, &error);
        g_assert_no_error(error);
        g_assert_false(policy->allow_vm);
        g_assert_true(policy->allow_namespace);
        g_assert_cmpuint(policy->max_memory, ==, 2048 * MIB);
        g_assert_cmpstrv(strings_get(policy->forbidden_folders),
                         ((const char *[]){"/no/a", "/no/b c", nullptr}));
    }
}

static void test_policy_that_could_be_misread(void)
{
    static const Case cases[] = {
        {"\nallow-vm=false\n", "does not start with a group"},
        {"[Policy]\nallow-vm=false\n", "[Policy] allow-vm: unknown key"},
        {"[preset x]\nallow-vm=false\n", "unknown key"},
        {"[policy]\nallow_vm=false\n", "allow_vm: unknown key"},
        {"[policy]\nallow-vm[de]=false\n", "unknown key"},
        {"[policy]\nallow-vm=false # why\n", "comment after its value"},
        {"[policy]\nallow-vm=false ; true\n", "one value"},
        {"[policy]\nallow-vm=\n", "no value"},
        {"[policy]\nallow-vm=never\n", "neither true nor false"},
        {"[policy]\nmax-memory=2048\n", "not a size"},
        {"[policy]\nforbidden-folders=/no/a\n[policy]\nforbidden-folders=/no/b\n", "set twice"},
        {"[policy]\nforbidden-folders=/no/a, /no/b\n", "';' between them"},
        {"[policy]\nforbidden-folders=/no/a /no/b\n", "';' between them"},
        {"[policy]\nforbidden-folders=\"/no/a;/no/b\"\n", "';' between them"},
        {"[policy]\nforbidden-folders=[\"/no/a\"]\n", "no brackets"},
        {"[policy]\nforbidden-folders=/no/{a,b}\n", "no brackets"},
        {"[policy]\nforbidden-folders=/no/a ; payroll\n", "not an absolute path"},
        {"[policy]\nforbidden-folders=/usr (programs)\n", "but there is '/usr'"},
        {"[policy]\nforbidden-folders=/home/*/.ssh\n", "patterns are not expanded"},
        {"[policy]\nforbidden-folders=/home/$USER/.ssh\n", "variables are not expanded"},
    };
    for (gsize i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(GError) error = nullptr;
        g_autofree char *path = file_with(cases[i].text, -1);
        g_assert_null(policy_load(path, &error));
        assert_error_says(error, BERTH_ERROR_POLICY, path);
        assert_refused(error, &cases[i], "line 2");
    }
}

static void test_policy_that_cannot_be_read(void)
{
    g_autoptr(GError) error = nullptr;
    g_autofree char *path = file_with("\xff\xfe#\0\n\0", 6);
    g_assert_null(policy_load(path, &error));
    assert_error_says(error, BERTH_ERROR_POLICY, "UTF-16");
    g_clear_error(&error);

    g_assert_no_errno(unlink(path));
    g_autoptr(Policy) absent = policy_load(path, &error);
    g_assert_no_error(error);
    g_assert_true(!absent->present && absent->allow_vm && absent->allow_unsandboxed);

    g_assert_no_errno(symlink("nowhere", path));
    g_assert_null(policy_load(path, &error));
    assert_error_says(error, BERTH_ERROR_POLICY, "No such file");
}

static char *resolve_one_link(const char *path)
{
    return g_str_equal(path, "/link") ? g_strdup("/real") : nullptr;
}

static void test_policy_checks(void)
{
    g_autoptr(Policy) policy = policy_new();
    g_autoptr(GPtrArray) entries = config_parse(
        "[policy]\nmax-memory=1G\nmax-cpus=2\nforbidden-folders=/srv/pay; /link/later", "p", nullptr);
    g_assert_true(policy_apply(policy, entries, resolve_one_link, nullptr));
    for (const char **path = (const char *[]){"/", "/srv", "/srv/pay", "/srv/pay/a", "/real/later", nullptr};
         *path; path++)
        g_assert_false(policy_check_folder(policy, *path, nullptr));
    g_assert_true(policy_check_folder(policy, "/srv/payroll", nullptr));
    g_assert_true(policy_check_limits(policy, &(Spec){.memory = 1024 * MIB, .cpus = 2}, nullptr));
    g_assert_false(policy_check_limits(policy, &(Spec){.memory = 1025 * MIB}, nullptr));
    g_assert_false(policy_check_limits(policy, &(Spec){.cpus = 3}, nullptr));
}

/* The definition that a preset of this one line gives in ~/proj, with its variables. The line is the third.
 */
static Spec *define_with(const char *line, GError **error)
{
    g_autofree char *project = path_join(g_get_home_dir(), "proj");
    for (const char **name = (const char *[]){"secret.txt", "a, b", "caf\u00e9", nullptr}; *name; name++) {
        g_autofree char *path = path_join(project, *name);
        write_file(path, "");
    }
    g_autofree char *text = g_strconcat("# mine\n[preset  \"p\"]\n", line, "\n", nullptr);
    write_settings(text);
    g_autoptr(BerthOptions) options = berth_options_new();
    g_assert_true(berth_options_set(options, "volume", project, nullptr));
    if (!berth_options_set(options, "preset", "p", error))
        return nullptr;
    g_autoptr(BerthOptions) copy = berth_options_copy(options);
    g_autoptr(BerthWorkspace) workspace = berth_workspace_new(nullptr);
    Spec *spec = definition_build(workspace, copy, error);
    if (spec)
        FOR_EACH (const char, variable, copy->command->env)
            strings_add(spec->env, variable, nullptr);
    return spec;
}

static void test_presets_give_what_was_meant(void)
{
    static const Case cases[] = {
        {"hide = secret.txt", "~/proj/secret.txt"},
        {"hide = \"secret.txt\"", "~/proj/secret.txt"},
        {"hide = 'secret.txt'", "~/proj/secret.txt"},
        {"hide = $HOME/proj/secret.txt", "~/proj/secret.txt"},
        {"hide = \"${HOME}/proj/secret.txt\"", "~/proj/secret.txt"},
        {"hide = ./secret.txt/ ; absent;", "~/proj/secret.txt|~/proj/absent"},
        {"hide = a, b", "~/proj/a, b"},
        {"hide = not here yet; it's $5", "~/proj/not here yet|~/proj/it's $5"},
        {"hide = \"app/[id], #1\"", "~/proj/app/[id], #1"},
        {"hide = \u6771\u3000\u4eac", "~/proj/\u6771\u3000\u4eac"},
        {"hide =", ""},
        {"env = A=1; B=~/b; UNSET_HERE; C=-j4 V=1; D={\"a\":1}", "A=1|B=~/b|C=-j4 V=1|D={\"a\":1}"},
        {"env = A=\"x; y\"; 'B=$HOME'; C='1 D=2'", "A=x; y|B=$HOME|C=1 D=2"},
        {"allow-host = \"example.org\" ; b.example.org:443", "example.org|b.example.org:443"},
        {"preset = p; node\nroot = no", "registry.npmjs.org:443|registry.yarnpkg.com:443"},
    };
    for (gsize i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(GError) error = nullptr;
        g_autoptr(Spec) spec = define_with(cases[i].text, &error);
        g_assert_no_error(error);
        g_ptr_array_extend(spec->hidden, spec->env, (GCopyFunc)(GCallback)g_strdup, nullptr);
        g_ptr_array_extend(spec->hidden, spec->hosts, (GCopyFunc)(GCallback)g_strdup, nullptr);
        g_autofree char *got = g_strjoinv("|", strings_get(spec->hidden));
        g_autoptr(GString) expected = g_string_new(cases[i].expected);
        g_string_replace(expected, "~", g_get_home_dir(), 0);
        g_assert_cmpstr(got, ==, expected->str);
    }
}

static void test_presets_that_could_be_misread(void)
{
    static const Case cases[] = {
        {"hide = secret.txt, other", "';' between them"},
        {"hide = \"secret.txt, other\"", "but there is 'secret.txt'"},
        {"hide = \"secret.txt\", \"other\"", "';' between items"},
        {"hide = secret.txt other", "but there is 'secret.txt'"},
        {"hide = secret.txt // keys", "';' between them"},
        {"hide = secret.txt#keys", "comments"},
        {"hide = secret.txt \\", "escapes"},
        {"hide = \"one; other\"", "no quotes around the list"},
        {"hide = *.txt", "patterns are not expanded"},
        {"hide = '*.txt'", "patterns are not expanded"},
        {"hide = [\"secret.txt\"]", "no brackets"},
        {"hide = \u201csecret.txt\u201d", "plain quotes"},
        {"hide = secret.txt\"", "plain quotes"},
        {"hide = $PWD/secret.txt", "variables are not expanded"},
        {"hide = ~me/secret.txt", "variables are not expanded"},
        {"hide = cafe\u0301", "another Unicode form"},
        {"hide = \"\"", "empty"},
        {"protect = *.txt", "patterns"},
        {"unprotect = .git, .vscode", "';' between them"},
        {"hidden = secret.txt", "unknown key"},
        {"--hide = secret.txt", "unknown key"},
        {"escalate = true", "unknown key"},
        {"json = true", "unknown key"},
        {"root = maybe", "neither true nor false"},
        {"image = debian ; old", "one value"},
        {"profile = read-only; workspace-write", "one value"},
        {"memory =", "no value"},
        {"workdir = /src/$PROJECT", "variables"},
        {"toolchain = ~/a, ~/b", "';' between them"},
        {"toolchain = ~/.nvm/*", "patterns"},
        {"cache = a:~/a, b:~/b", "';' between them"},
        {"volume = ~/proj:/a, ~/proj:/b", "';' between them"},
        {"volume = ~/proj:/a ro", "after a colon"},
        {"volume = ~/proj:/a,ro", "after a colon"},
        {"allow-host = example.org ; staging", "staging"},
        {"allow-host = example.org, other.org", "example.org, other.org"},
        {"preset = python, node", "no preset"},
        {"env = A=hush, B=2", "another variable"},
        {"env = A=hush B=2", "another variable"},
        {"env = \"A=hush; B=2\"", "not the list"},
        {"env = A = hush", "no space around"},
        {"env = A=1 ; hush hush", "KEY=VALUE"},
        {"env = A=./?.lua;./hush/?.lua", "in quotes"},
        {"env = PATH=/hush:$PATH", "not expanded"},
        {"env = A=\"$HOME/hush\"", "not expanded"},
    };
    for (gsize i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(GError) error = nullptr;
        g_autofree char *place = g_strdup_printf("line 3 of %s/berth.conf", settings_folder());
        g_autoptr(Spec) spec = define_with(cases[i].text, &error);
        assert_refused(error, &cases[i], place);
        g_assert_true(!error || !strstr(error->message, "hush"));
    }
}

static void test_shipped_presets(void)
{
    write_settings("[preset node]\n");
    g_autoptr(BerthOptions) options = berth_options_new();
    g_assert_true(berth_options_set(options, "preset", "node", nullptr));
    g_assert_null(berth_options_get_hosts(options)[0]);
    for (const char **name = (const char *[]){"python", "rust", "go", nullptr}; *name; name++)
        g_assert_true(berth_options_set(options, "preset", *name, nullptr));
    g_assert_true(g_strv_contains(berth_options_get_hosts(options), "sum.golang.org:443"));

    g_autoptr(GError) error = nullptr;
    write_settings("[Preset go]\nallow-host = example.org\n");
    g_autoptr(BerthOptions) again = berth_options_new();
    g_assert_false(berth_options_set(again, "preset", "go", &error));
    assert_error_says(error, BERTH_ERROR_INVALID, "line 2 of");
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, G_TEST_OPTION_ISOLATE_DIRS, nullptr);
    g_test_add_func("/settings/forms", test_settings);
    g_test_add_func("/settings/mistakes", test_settings_mistakes);
    g_test_add_func("/policy/as-it-is-saved", test_policy_as_it_is_saved);
    g_test_add_func("/policy/that-could-be-misread", test_policy_that_could_be_misread);
    g_test_add_func("/policy/that-cannot-be-read", test_policy_that_cannot_be_read);
    g_test_add_func("/policy/checks", test_policy_checks);
    g_test_add_func("/presets/give-what-was-meant", test_presets_give_what_was_meant);
    g_test_add_func("/presets/that-could-be-misread", test_presets_that_could_be_misread);
    g_test_add_func("/presets/shipped", test_shipped_presets);
    return g_test_run();
}
