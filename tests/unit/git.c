/* What berth makes of git's files and command lines, compared with the installed git wherever that can tell.
 */
#include "git-settings.h"

#include "git/attributes.h"
#include "git/command-line.h"
#include "git/user-settings.h"

static char *git_program;

/* In the test's own home folder. `$GIT` is git. Returns what it prints. */
static char *shell(const char *script)
{
    g_auto(GStrv) env = g_environ_setenv(g_get_environ(), "HOME", g_get_home_dir(), true);
    env = g_environ_setenv(env, "XDG_CONFIG_HOME", g_get_user_config_dir(), true);
    env = g_environ_setenv(env, "GIT", git_program, true);
    g_assert_cmpint(g_mkdir_with_parents(g_get_home_dir(), 0700), ==, 0);
    char *output = nullptr;
    g_autofree char *errors = nullptr;
    int status;
    g_assert_true(g_spawn_sync(g_get_home_dir(), (char *[]){"/bin/sh", "-ec", (char *)script, nullptr}, env,
                               0, nullptr, nullptr, &output, &errors, &status, nullptr));
    if (status != 0)
        g_error("%s: %s", script, errors);
    return output;
}

static void run(const char *script)
{
    g_free(shell(script));
}

static char *in_home(const char *path)
{
    g_autofree char *home = path_resolve(g_get_home_dir());
    return path_join(home, path);
}

/* Mostly well-formed lines, since git stops at the first fault. "@" stands for a NUL byte. */
static GString *random_settings(GRand *random)
{
    static const char *const lines[] = {
        "[core]\n",
        "[Sec.Sub]\n",
        "[a \"B.c\"]\n",
        "[a] ",
        "[a \t\"x\\\"\\y\"]",
        "[ \"s\"]\r\n",
        "[a \"b@c\"]\n",
        "k = v\n",
        "\tKey-2=",
        "flag\n",
        "k = \"a ; b\" c ",
        "k = a\\\n b\n",
        "k=a\\\r\n",
        "# note \\\n",
        "\n",
        "k=",
    };
    static const char *const pieces[] = {
        "\"",   "\"\"", "\\", "\\n", "\\t", "\\b", "\\\\", "\\\"", "\\\n",     "\r",
        "\r\n", " ",    "\t", "\v",  "\f",  "#",   ";",    "=",    "[",        "]",
        "[]",   ".",    "-",  "_",   "1",   "x",   "@",    "\xff", "\xef\xbb", "\xef\xbb\xbf",
    };
    GString *text = g_string_new(g_rand_int_range(random, 0, 8) ? "" : "\xef\xbb\xbf");
    for (int count = g_rand_int_range(random, 0, 12); count > 0; count--)
        g_string_append(text, lines[g_rand_int_range(random, 0, G_N_ELEMENTS(lines))]);
    for (int count = g_rand_int_range(random, 0, 4); count > 0; count--)
        g_string_insert(text, g_rand_int_range(random, 0, (int)text->len + 1),
                        pieces[g_rand_int_range(random, 0, G_N_ELEMENTS(pieces))]);
    for (gsize i = 0; i < text->len; i++)
        if (text->str[i] == '@')
            text->str[i] = '\0';
    return text;
}

/* As `git config --list -z` with "|" for NUL, and then whether git fails. */
static char *listing_of(const GString *text)
{
    g_autoptr(GPtrArray) settings = git_config_parse(text->str, text->len);
    GString *listing = g_string_new(nullptr);
    FOR_EACH (const GitSetting, setting, settings) {
        if (!*setting->key)
            g_string_append(listing, "fails");
        else if (setting->value)
            g_string_append_printf(listing, "%s\n%s|", setting->key, setting->value);
        else
            g_string_append_printf(listing, "%s|", setting->key);
    }
    return g_string_free(listing, false);
}

static void test_parser_agrees_with_git(void)
{
    const guint rounds = g_test_thorough() ? 20'000 : 600;
    g_autoptr(GRand) random = g_rand_new_with_seed(g_test_thorough() ? g_test_rand_int() : 1);
    g_autoptr(GPtrArray) listings = strings_new();
    run("mkdir texts");
    for (guint i = 0; i < rounds; i++) {
        g_autoptr(GString) text = random_settings(random);
        g_autofree char *path = g_strdup_printf("%s/texts/%05u", g_get_home_dir(), i);
        g_assert_true(g_file_set_contents_full(path, text->str, (gssize)text->len, 0, 0600, nullptr));
        g_ptr_array_add(listings, listing_of(text));
        assert_each_setting_can_be_cut(text->str, text->len);
    }
    g_autofree char *output =
        shell("for file in texts/*; do $GIT config --file $file --list -z || printf fails;"
              "printf '~'; done | tr '\\0' '|'");
    /* Before 2.45, git turns each blank inside an unquoted value into a space. */
    g_autofree char *tab = shell("printf '[a]b=c\\td' >tab; $GIT config --file tab a.b");
    const char *changed = strchr(tab, '\t') ? "" : "\t\r";
    g_auto(GStrv) expected = g_strsplit(g_strdelimit(output, changed, ' '), "~", -1);
    g_assert_cmpuint(g_strv_length(expected), ==, rounds + 1);
    guint failures = 0;
    for (guint i = 0; i < rounds; i++) {
        g_assert_cmpstr(g_strdelimit(listings->pdata[i], changed, ' '), ==, expected[i]);
        failures += g_str_has_suffix(expected[i], "fails");
    }
    g_assert_true(failures > rounds / 10 && failures < rounds - rounds / 4);
}

static void test_repeated_section_cannot_fill_the_memory(void)
{
    g_autofree char *name = g_strnfill(100'000, 'a');
    g_autoptr(GString) text = g_string_new(nullptr);
    g_string_printf(text, "[%s]", name);
    for (guint i = 0; i < 50'000; i++)
        g_string_append(text, "k\n");
    g_autoptr(GPtrArray) settings = git_config_parse(text->str, text->len);
    g_assert_cmpuint(settings->len, <, 200);
    g_assert_cmpint(git_setting_effect(settings->pdata[settings->len - 1]), ==, GIT_REDIRECTS);
}

static void test_paths(void)
{
    static const char *const cases[][2] = {
        {"link/../x", "/base/link/../x"},
        {"/x", "/x"},
        {":(optional)x", "/base/x"},
        {"%(prefix)/x", "/usr/x"},
        {"~root/x", "/root/x"},
        {"~no such user/x", nullptr},
        {"", nullptr},
        {nullptr, nullptr},
    };
    for (gsize i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *path = git_config_path(cases[i][0], "/base");
        g_assert_cmpstr(path, ==, cases[i][1]);
    }
}

static void test_effects(void)
{
    static const struct {
        GitSetting setting;
        GitEffect effect;
    } cases[] = {
        {{"core.fsmonitor", "touch x"}, GIT_RUNS},
        {{"core.fsMonitor", "touch x"}, GIT_RUNS},
        {{"core.fsmonitor", "False"}, GIT_HARMLESS},
        {{"pager.log"}, GIT_HARMLESS},
        {{"pager.log", "less"}, GIT_RUNS},
        {{"credential.https://a.b.helper", "store"}, GIT_RUNS},
        {{"hook.x.event", "pre-commit"}, GIT_RUNS},
        {{"filter.lfs.process", "git-lfs filter-process"}, GIT_HARMLESS},
        {{"filter.lfs.process", "git-lfs filter-process; x"}, GIT_RUNS},
        {{"submodule.a.update", "rebase"}, GIT_HARMLESS},
        {{"submodule.a.update", "!x"}, GIT_RUNS},
        {{"remote.o.url", "git@host:a::b"}, GIT_HARMLESS},
        {{"remote.o.url", "ssh://[::1]/x"}, GIT_HARMLESS},
        {{"remote.o.url", "ext::sh -c x"}, GIT_RUNS},
        {{"remote.o.url", "other://x"}, GIT_RUNS},
        {{"remote.o.url", "ssh://-oProxyCommand=x/"}, GIT_RUNS},
        {{"remote.--upload-pack=x.url", "."}, GIT_RUNS},
        {{"branch.b.remote", "ext::x"}, GIT_RUNS},
        {{"remotes.all", "a -b"}, GIT_RUNS},
        {{"branch.b.mergeoptions", "--no-ff --log"}, GIT_HARMLESS},
        {{"branch.b.mergeoptions", "--no-ff -sx"}, GIT_RUNS},
        {{"pull.twohead", "x"}, GIT_RUNS},
        {{"protocol.ext.allow", "never"}, GIT_HARMLESS},
        {{"protocol.allow", "always"}, GIT_REDIRECTS},
        {{"url.a.pushinsteadof", "b"}, GIT_REDIRECTS},
        {{"http.postbuffer", "1"}, GIT_HARMLESS},
        {{"http.https://a.b.sslverify", "false"}, GIT_REDIRECTS},
        {{"extensions.refstorage", "reftable"}, GIT_HARMLESS},
        {{"extensions.refstorage", "files:///x"}, GIT_REDIRECTS},
        {{"alias.st", "status"}, GIT_ALIAS},
        {{"includeif.onbranch:a.b.path", "x"}, GIT_INCLUDES},
        {{"core.hookspath", "x"}, GIT_HOOKS_FOLDER},
        {{"init.templatedir", "x"}, GIT_TEMPLATE},
        {{"core.worktree", "x"}, GIT_WORK_TREE},
        {{"future.colour", "red"}, GIT_HARMLESS},
        {{"future.startcommand", "x"}, GIT_RUNS},
        {{"future.start", "!x"}, GIT_RUNS},
        {{"advice.ignoredhook", "false"}, GIT_HARMLESS},
        {{"transfer.hiderefs", "!refs/x"}, GIT_HARMLESS},
    };
    for (gsize i = 0; i < G_N_ELEMENTS(cases); i++)
        if (git_setting_effect(&cases[i].setting) != cases[i].effect)
            g_test_fail_printf("%s = %s", cases[i].setting.key, cases[i].setting.value);
}

static void test_what_everyday_commands_write_is_harmless(void)
{
    g_autofree char *text = shell(
        "exec 3>&1 >&2; $GIT config --global user.name A; $GIT config --global user.email a@b;"
        "$GIT config --global protocol.file.allow always;"
        "$GIT init --shared lib; $GIT -C lib commit --allow-empty -m 1; $GIT clone --mirror lib origin.git;"
        "$GIT -C origin.git config uploadpack.allowFilter true;"
        "$GIT clone --filter=blob:none \"file://$HOME/origin.git\" app; cd app;"
        "$GIT remote add other git@example.org:a/b.git; $GIT branch -m topic; $GIT push -u origin topic;"
        "$GIT submodule add ../lib; $GIT commit -m 2; $GIT submodule update --init; $GIT worktree add "
        "../linked;"
        "$GIT sparse-checkout set src; $GIT config user.name B;"
        "cat .git/config .git/config.worktree .git/modules/lib/config ../origin.git/config "
        "../lib/.git/config >&3");
    g_autoptr(GPtrArray) settings = git_config_parse(text, strlen(text));
    g_assert_cmpuint(settings->len, >, 30);
    FOR_EACH (const GitSetting, setting, settings)
        if (git_setting_effect(setting) != GIT_HARMLESS && !g_str_equal(setting->key, "core.worktree"))
            g_test_fail_printf("%s = %s", setting->key, setting->value);
}

static char *name_for(const char *project)
{
    g_autofree char *path = in_home(project);
    g_autoptr(GPtrArray) settings = git_user_settings(path);
    return git_settings_get(settings, "user.name");
}

static void test_conditions_agree_with_git(void)
{
    static const char *const conditions[] = {
        "gitdir:~/Work/",
        "gitdir:~/Work",
        "gitdir:~/work/",
        "gitdir/i:~/work/",
        "gitdir:./Work/*/.git",
        "gitdir:./*/.git",
        "gitdir:app/",
        "gitdir:pp/",
        "gitdir:/**/W[a-z]r?/**",
        "gitdir:app/.git/",
        "gitdir:",
        "onbranch:topic/",
        "onbranch:*",
        "hasconfig:remote.*.url:git@host:team/**",
        "hasconfig:remote.*.url:git@host:*",
        "unknown:x",
    };
    run("$GIT init -q -b topic/one Work/app; cd Work/app; $GIT remote add o git@host:team/app;"
        "$GIT -c user.name=a -c user.email=b commit -qm 1 --allow-empty; $GIT worktree add -q ~/linked;"
        "printf '[include]\\npath=inner' >~/outer; printf '[user]\\nname=included' >~/inner");
    for (gsize i = 0; i < 2 * G_N_ELEMENTS(conditions); i++) {
        const char *project = i % 2 ? "linked" : "Work/app";
        g_autofree char *script =
            g_strdup_printf("printf '[user]name=plain\\n[includeIf \"%s\"]path=~/outer' >.gitconfig;"
                            "$GIT -C %s config user.name",
                            conditions[i / 2], project);
        g_autofree char *expected = g_strchomp(shell(script));
        g_autofree char *name = name_for(project);
        if (g_strcmp0(name, expected) != 0)
            g_test_fail_printf("%s in %s gives %s, not %s", conditions[i / 2], project, name, expected);
    }
}

static void test_identity_survives_pipes_and_loops(void)
{
    run("mkdir -p app/.git; mkfifo app/.git/HEAD pipe; printf '[user]name=project' >app/.git/config;"
        "printf '[user]name=own\\n[includeIf \"onbranch:*\"]path=x\\n[include]path=pipe\\n' >.gitconfig;"
        "for i in 1 2 3 4 5 6 7 8; do echo path=.gitconfig; done >>.gitconfig");
    g_autofree char *name = name_for("app");
    g_assert_cmpstr(name, ==, "own");
}

static void test_attributes_that_outrank_the_systems(void)
{
    static const struct {
        const char *file, *text;
        bool converts;
    } cases[] = {
        {".gitattributes", "* text=auto\\n*.png filter=lfs\\n# * filter=x", false},
        {".gitattributes", "*key filter=crypt", true},
        {".gitattributes", "/a?key filter=crypt", false},
        {".gitattributes", "sub/** -filter", true},
        {".gitattributes", "[attr]secret filter=crypt\\n\"a key\" secret", true},
        {"sub/.gitattributes", "/a?key working-tree-encoding=UTF-16", true},
        {".git/info/attributes", "* filter=x", true},
        {"../.gitattributes", "* filter=x", false},
    };
    for (gsize i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *script = g_strdup_printf(
            "rm -rf app; mkdir -p app/sub app/.git/info; printf '%s' >app/%s", cases[i].text, cases[i].file);
        run(script);
        g_autofree char *path = in_home("app/sub/a key");
        if (git_attributes_convert(path) != cases[i].converts)
            g_test_fail_printf("%s: %s", cases[i].file, cases[i].text);
    }
}

static char *made_up_script(const char *path, gconstpointer unused)
{
    return g_str_equal(path, "/p/release") ? g_strdup("# Don't; git tag x\n./release\n") : nullptr;
}

static void test_failed_writes(void)
{
    static const struct {
        const char *line;
        int status;
        const char *folders;
    } cases[] = {
        {"/usr/bin/git -c a=b -C sub --no-pager commit -m 'a; b'", 128, "/p/sub"},
        {"git commit", 1, ""},
        {"git commit", 0, ""},
        {"A=1 timeout 5 git add . 2>&1; cd ../q && (git rm x)", 128, "/p /q"},
        {"bash -eo pipefail -c 'git stash'", 1, "/p"},
        {"git stash list; git branch; git tag -l x", 1, ""},
        {"git branch x", 128, "/p"},
        {"git config user.name x", 255, "/p"},
        {"git config --global user.name x", 255, ""},
        {"echo 'x; git commit' # ; git commit", 128, ""},
        {"git clone x && git -C x commit", 128, ""},
        {"sh release", 128, ""},
    };
    for (gsize i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(GPtrArray) folders =
            git_folders_of_failed_writes((const char *[]){"sh", "-c", cases[i].line, nullptr}, "/p",
                                         cases[i].status, made_up_script, nullptr);
        g_autofree char *joined = g_strjoinv(" ", strings_get(folders));
        if (!g_str_equal(joined, cases[i].folders))
            g_test_fail_printf("%s gives [%s]", cases[i].line, joined);
    }
}

int main(int argc, char **argv)
{
    g_setenv("GIT_CONFIG_NOSYSTEM", "1", true);
    g_unsetenv("GIT_CONFIG_GLOBAL");
    git_program = g_find_program_in_path("git");
    g_assert_nonnull(git_program);
    g_test_init(&argc, &argv, G_TEST_OPTION_ISOLATE_DIRS, nullptr);
    g_test_add_func("/settings/parser-agrees-with-git", test_parser_agrees_with_git);
    g_test_add_func("/settings/repeated-section-cannot-fill-the-memory",
                    test_repeated_section_cannot_fill_the_memory);
    g_test_add_func("/settings/paths", test_paths);
    g_test_add_func("/effects/table", test_effects);
    g_test_add_func("/effects/everyday-commands", test_what_everyday_commands_write_is_harmless);
    g_test_add_func("/identity/conditions-agree-with-git", test_conditions_agree_with_git);
    g_test_add_func("/identity/pipes-and-loops", test_identity_survives_pipes_and_loops);
    g_test_add_func("/attributes/outrank-the-systems", test_attributes_that_outrank_the_systems);
    g_test_add_func("/command-line/failed-writes", test_failed_writes);
    return g_test_run();
}
