/* Which folders of /opt a sandbox gets, on hosts that are made up in a folder, with the tester as the admin.
 */
#include "view/software.h"

#include "made-up-files.h"
#include "util/scripts.h"

static SoftwareHost made_up_host(void)
{
    return (SoftwareHost){at(""), at("cache"), geteuid(), getegid(), .caller_is_admin = false};
}

static GPtrArray *describe(const GPtrArray *software)
{
    GPtrArray *list = strings_new();
    FOR_EACH (const Software, entry, software)
        g_ptr_array_add(list, g_strjoin(">", entry->path, entry->link, nullptr));
    strings_sort(list);
    return list;
}

static void assert_found_on(SoftwareHost host, const char *search_path, const char *expected)
{
    g_autoptr(GPtrArray) software = software_find_on(&host, search_path);
    assert_list(describe(software), expected);
}

static void assert_found(const char *search_path, const char *expected)
{
    assert_found_on(made_up_host(), search_path, expected);
}

static void test_path(void)
{
    assert_found("/opt/a/bin", "");
    make_program("opt/a/bin/a");
    make_program("opt/b/bin/b");
    make_program("opt/c/bin/c");
    make_link("opt/b/bin/c", "../../c/bin/c");
    assert_found(nullptr, "");
    assert_found("/usr/bin:/opt/a/bin/:relative:", "/opt/a");
    assert_found("/opt/b/bin", "/opt/b /opt/c");
    assert_found("/opt/a/absent:/opt:/opt/a/bin/a", "");
}

static void test_links(void)
{
    make_program("opt/java-21/bin/java");
    make_link("opt/java", "java-21");
    make_link("etc/alternatives/java", "/opt/java/bin/java");
    make_link("usr/bin/java", "/etc/alternatives/java");
    make_link("bin", "usr/bin");
    make_file("opt/server/.env", "secret", 0644);
    make_link("usr/bin/data", "/opt/server/.env");
    make_link("usr/bin/dangling", "/opt/server/absent");
    make_link("usr/bin/loop", "loop");
    assert_found(nullptr, "/opt/java-21 /opt/java>/opt/java-21");
}

static void test_links_that_leave_opt(void)
{
    static const char *const names[] = {"srv/kit", "etc/kit", "usr/lib/kit", "var", "root/kit"};
    g_autoptr(GString) path = g_string_new("/usr/bin");
    for (gsize i = 0; i < G_N_ELEMENTS(names); i++) {
        g_autofree char *bin = path_join(names[i], "bin");
        g_autofree char *link = g_strdup_printf("opt/%zu", i);
        g_autofree char *target = path_join("/", names[i]);
        make_folder(bin);
        make_link(link, target);
        g_string_append_printf(path, ":/%s/bin", link);
    }
    assert_found(path->str, "/opt/0>/srv/kit /opt/2>/usr/lib/kit /srv/kit");
}

static void test_opt_is_a_link(void)
{
    make_program("var/opt/a/bin/a");
    make_folder("var/opt/server");
    make_link("opt", "var/opt");
    assert_found(nullptr, "");
    assert_found("/opt/a/bin", "/opt>/var/opt /var/opt/a");
    assert_found("/var/opt/a/bin", "/opt>/var/opt /var/opt/a");
}

static void test_wrappers(void)
{
    static const struct {
        const char *script, *expected;
    } cases[] = {
        {"#!/bin/sh\nexec /opt/a/bin/run \"$@\"\n", "/opt/a"},
        {"#!/opt/a/bin/run -u\n", "/opt/a"},
        {"#!/bin/sh\nexec /usr/lib/inner\n", "/opt/a"},
        {"#!/bin/sh\nHOME_OF_A=${A:-/opt/a}\nexec \"$HOME_OF_A\"/bin/run\n", "/opt/a"},
        {"#!/bin/sh\njava -jar '/opt/a/a b.jar'\n", "/opt/a"},
        {"#!/bin/sh\n/opt/a/bin/run-$(uname -m) \"$@\"\n", "/opt/a"},
        {"#!/bin/sh\ncc -L/opt/a \"$@\"\n", "/opt/a"},
        {"#!/bin/sh\n# exec /opt/a/bin/run\nexec true # /opt/a/bin/run\n", ""},
        {"#!/bin/sh\nexec >/dev/null\ntar cf backup /opt/a\n", ""},
        {"#!/bin/sh\n. /opt/a/.env\nexec psql \"$@\"\n", ""},
        {"#!/bin/sh\nexec \"$HOME\"/opt/a/bin/run $HOME/opt/a http://opt/a\n", ""},
        {"#!/bin/sh\nexec /usr/local/bin/wrapper\n", ""},
        {"exec /opt/a/bin/run\n", ""},
    };
    make_program("opt/a/bin/run");
    make_file("opt/a/a b.jar", "", 0644);
    make_file("opt/a/.env", "", 0644);
    make_file("usr/lib/inner", cases[0].script, 0755);
    make_link("usr/local/bin/wrapper", "../lib/wrapper");
    for (gsize i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *cache = g_strdup_printf("cache-%zu", i);
        SoftwareHost host = made_up_host();
        host.cache = at(cache);
        g_test_message("%s", cases[i].script);
        make_file("usr/local/lib/wrapper", cases[i].script, 0755);
        assert_found_on(host, nullptr, cases[i].expected);
    }
}

static void test_loader_cache(void)
{
    static const char cache[] =
        "glibc-ld.so.cache1.1\0\3\3\0/usr/lib/libc.so\0/opt/gcc/lib/libgcc_s.so.1\0/opt/b/gone.so";
    make_file("opt/gcc/lib/libgcc_s.so.1", "", 0644);
    make_folder("opt/b");
    g_assert_true(g_file_set_contents(make_parent("etc/ld.so.cache"), cache, sizeof cache, nullptr));
    assert_found(nullptr, "/opt/gcc");
}

static void test_only_the_admins(void)
{
    make_folder("opt/a/bin");
    make_link("srv/project/planted", "/opt/a/bin");
    SoftwareHost host = made_up_host();
    assert_found_on(host, "/srv/project/planted", "/opt/a");
    host.caller_is_admin = true;
    assert_found_on(host, "/srv/project/planted", "");
    set_mode("opt/a", 0757);
    assert_found("/opt/a/bin", "");
    set_mode("opt/a", 0775);
    assert_found("/opt/a/bin", "/opt/a");
    host.cache = at("second-cache");
    host.admin_group++;
    assert_found_on(host, "/opt/a/bin", "");
    set_mode("opt/a", 0755);
    assert_found_on(host, "/opt/a/bin", "/opt/a");
    host.cache = at("third-cache");
    host.admin++;
    assert_found_on(host, "/opt/a/bin", "");
}

/* A result is not remembered while the files are only a few milliseconds old. Returns the cache file's inode.
 */
static ino_t remember(const char *expected)
{
    g_usleep(50'000);
    assert_found(nullptr, expected);
    g_autoptr(GDir) files = g_dir_open(at("cache"), 0, nullptr);
    g_assert_nonnull(files);
    g_autofree char *file = path_join(at("cache"), g_dir_read_name(files));
    struct stat status;
    g_assert_cmpint(stat(file, &status), ==, 0);
    return status.st_ino;
}

static void test_cache(void)
{
    make_program("opt/a/run");
    make_program("opt/b/run");
    make_file("usr/local/bin/tool", "#!/bin/sh\n", 0755);
    make_folder("usr/bin");
    ino_t first = remember("");
    g_assert_cmpuint(remember(""), ==, first);

    make_file("usr/local/bin/tool", "#!/bin/sh\n/opt/a/run\n", 0755);
    remember("/opt/a");
    make_link("usr/bin/b", "/opt/b/later");
    remember("/opt/a");
    make_program("opt/b/later");
    remember("/opt/a /opt/b");
    set_mode("opt/a", 0777);
    remember("/opt/b");

    g_autoptr(GDir) files = g_dir_open(at("cache"), 0, nullptr);
    g_autofree char *file = path_join("cache", g_dir_read_name(files));
    make_file(file, "damaged", 0600);
    assert_found(nullptr, "/opt/b");
}

static void assert_fitted(const char *source, const char *target, const char *hidden, const char *expected)
{
    SoftwareHost host = made_up_host();
    g_autoptr(GPtrArray) software = software_find_on(&host, "/opt/a/bin");
    g_autoptr(Spec) spec = record_new(&spec_type);
    g_ptr_array_add(spec->shares, share_new(source, target, SHARE_RW));
    strings_add(spec->hidden, hidden, nullptr);
    software_fit_to_spec(software, spec);
    assert_list(describe(software), expected);
}

static void test_shares_come_first(void)
{
    make_folder("opt/a/bin");
    assert_fitted("/opt/ab", "/opt/ab", "/opt/ab/.env", "/opt/a");
    assert_fitted("/opt/a/src", "/opt/a/src", nullptr, "/opt/a");
    assert_fitted("/opt/a", "/opt/a", nullptr, "");
    assert_fitted("/srv/x", "/opt", nullptr, "");
    assert_fitted("/srv/x", "/opt/a/x", nullptr, "");
    assert_fitted("/opt/a", "/app", "/opt/a/.env", "");
}

static void test_programs_of_a_command_line(void)
{
    static const char *const cases[][2] = {
        {"./a b", "./a"},
        {"env A=1 timeout -k 1 5s b c", "env timeout b"},
        {"env PATH=/x b", "env"},
        {"/bin/bash -ec 'cd x && A=1 a b | c; if d; then exec e; fi' f", "/bin/bash a c d e"},
        {"sh -c 'echo \"a; b\" c; ./d; (e)'", "sh e"},
        {"sh -c 'a; . .venv/bin/activate; python'", "sh a"},
        {"sh script -c a", "sh"},
        {"sh -c", "sh"},
    };
    for (gsize i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_auto(GStrv) argv = nullptr;
        g_assert_true(g_shell_parse_argv(cases[i][0], nullptr, &argv, nullptr));
        assert_list(command_line_programs((const char *const *)argv), cases[i][1]);
    }
}

int main(int argc, char **argv)
{
    begin_tests(&argc, &argv);
    g_test_add_func("/software/path", test_path);
    g_test_add_func("/software/links", test_links);
    g_test_add_func("/software/links-that-leave-opt", test_links_that_leave_opt);
    g_test_add_func("/software/opt-is-a-link", test_opt_is_a_link);
    g_test_add_func("/software/wrappers", test_wrappers);
    g_test_add_func("/software/loader-cache", test_loader_cache);
    g_test_add_func("/software/only-the-admins", test_only_the_admins);
    g_test_add_func("/software/cache", test_cache);
    g_test_add_func("/software/shares-come-first", test_shares_come_first);
    g_test_add_func("/software/programs-of-a-command-line", test_programs_of_a_command_line);
    return g_test_run();
}
