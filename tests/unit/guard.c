/* What the guard decides by: its level, and which sockets and pipes are the workspace's. */
#include "made-up-files.h"
#include "util/places.h"
#include "view/guard-level.h"
#include "view/special-files.h"

static Spec *spec_with_project(ShareMode mode)
{
    Spec *spec = record_new(&spec_type);
    g_ptr_array_add(spec->shares, share_new(make_folder("project"), "/work", mode));
    return spec;
}

static GuardLevel level_of(const Spec *spec, bool is_lasting)
{
    g_autoptr(GPtrArray) rules = rules_new(spec);
    return guard_level_needed(spec, rules, is_lasting);
}

static void test_levels(void)
{
    g_autoptr(Spec) nodelete = spec_with_project(SHARE_NODELETE);
    g_assert_cmpint(level_of(nodelete, false), ==, GUARD_WRITES);

    g_autoptr(Spec) spec = spec_with_project(SHARE_RW);
    strings_add(spec->hidden, make_folder("project/keys"), nullptr);
    strings_add(spec->protected, make_folder("project/notes"), nullptr);
    g_assert_cmpint(level_of(spec, false), ==, GUARD_SPECIAL_FILES);
    g_assert_cmpint(level_of(spec, true), ==, GUARD_WRITES);
    make_file("project/.mcp.json", "", 0644);
    g_assert_cmpint(level_of(spec, false), ==, GUARD_WRITES);
    strings_add(spec->hidden, at("project/.env"), nullptr);
    g_assert_cmpint(level_of(spec, false), ==, GUARD_READS);
    make_file("project/.env", "", 0644);
    g_assert_cmpint(level_of(spec, true), ==, GUARD_READS);
}

static void test_the_settings_file_counts_only_in_a_share(void)
{
    g_autoptr(Spec) spec = spec_with_project(SHARE_RW);
    g_autofree char *settings = path_join(settings_folder(), "berth.conf");
    g_assert_cmpint(g_mkdir_with_parents(settings_folder(), 0700), ==, 0);
    g_assert_cmpint(symlink(make_file("elsewhere/berth.conf", "", 0644), settings), ==, 0);
    g_assert_cmpint(level_of(spec, false), ==, GUARD_SPECIAL_FILES);
    g_ptr_array_add(spec->shares, share_new(at("elsewhere"), "/elsewhere", SHARE_RO));
    g_assert_cmpint(level_of(spec, false), ==, GUARD_READS);
}

static const char *make_node(const char *relative, mode_t type)
{
    g_assert_cmpint(mknod(make_parent(relative), type | 0600, 0), ==, 0);
    return at(relative);
}

static void test_special_files(void)
{
    g_autoptr(SpecialFiles) files = special_files_new();
    auto_fd dir = open(at(""), O_PATH);
    make_node("hosts", S_IFSOCK);
    special_files_expect(files, dir, "hosts", S_IFSOCK);
    g_assert_false(special_files_is_own(files, at("hosts")));

    special_files_expect(files, dir, "own", S_IFIFO);
    g_assert_true(special_files_is_own(files, make_node("own", S_IFIFO)));
    g_assert_false(special_files_is_own(files, make_node("later", S_IFIFO)));
    g_assert_cmpint(rename(at("own"), make_parent("deep/moved")), ==, 0);
    g_assert_true(special_files_is_own(files, at("deep/moved")));
    g_assert_cmpint(rename(at("later"), at("own")), ==, 0);
    g_assert_false(special_files_is_own(files, at("own")));
}

static void test_a_socket_that_moves_before_it_is_seen(void)
{
    g_autoptr(SpecialFiles) files = special_files_new();
    auto_fd dir = open(at(""), O_PATH);
    const char *elsewhere = make_parent("deep/hosts");
    special_files_expect(files, dir, "control.temporary", S_IFSOCK);
    g_assert_cmpint(link(make_node("control.temporary", S_IFSOCK), at("control")), ==, 0);
    g_assert_cmpint(unlink(at("control.temporary")), ==, 0);
    make_node("deep/hosts", S_IFSOCK);
    g_assert_false(special_files_is_own(files, elsewhere));
    g_assert_false(special_files_is_own(files, make_node("pipe", S_IFIFO)));
    g_assert_true(special_files_is_own(files, at("control")));
    g_assert_false(special_files_is_own(files, make_node("second", S_IFSOCK)));
}

int main(int argc, char **argv)
{
    begin_tests(&argc, &argv);
    /* First, because berth's folders are looked up once, and each test has its own. */
    g_test_add_func("/guard/the-settings-file-counts-only-in-a-share",
                    test_the_settings_file_counts_only_in_a_share);
    g_test_add_func("/guard/levels", test_levels);
    g_test_add_func("/guard/special-files", test_special_files);
    g_test_add_func("/guard/a-socket-that-moves-before-it-is-seen",
                    test_a_socket_that_moves_before_it_is_seen);
    return g_test_run();
}
