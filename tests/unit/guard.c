/* What the guard decides by: its level, the files that paths lead to, and which sockets and pipes are the
 * workspace's. */
#include "made-up-files.h"
#include "util/places.h"
#include "view/caller-paths.h"
#include "view/guard-level.h"
#include "view/special-files.h"

#include <sched.h>
#include <sys/socket.h>
#include <sys/un.h>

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
    strings_add(spec->protected, make_file("project/.mcp.json", "", 0644), nullptr);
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

static void test_a_socket_that_the_host_has_bound(void)
{
    g_autoptr(SpecialFiles) files = special_files_new();
    auto_fd dir = open(at(""), O_PATH);
    auto_fd server = socket(AF_UNIX, SOCK_STREAM, 0);
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    g_snprintf(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d/server", dir);
    special_files_expect(files, dir, "server", S_IFSOCK);
    g_assert_cmpint(bind(server, (struct sockaddr *)&address, sizeof address), ==, 0);
    g_assert_false(special_files_is_own(files, at("server")));
    close_fd(&server);
    g_assert_true(special_files_is_own(files, at("server")));
}

/* Follows every link. NULL with errno set. */
static char *locate(int dir, const char *path, bool dir_is_root)
{
    g_autoptr(Lookup) lookup = lookup_new(gettid(), &(CallerPath){dir, (char *)path, dir_is_root});
    for (bool was_link = true; lookup && was_link;)
        if (!lookup_follow_link(lookup, &was_link))
            return nullptr;
    return lookup ? lookup_location(lookup) : nullptr;
}

static void assert_leads_to(int dir, const char *path, const char *relative)
{
    g_autofree char *location = locate(dir, path, false);
    g_assert_cmpstr(location, ==, at(relative));
}

static void test_caller_paths(void)
{
    auto_fd file = open(make_file("a/b/name", "", 0644), O_PATH);
    make_link("relative", "a/../a/b");
    make_link("absolute", at("a"));
    make_link("last", "relative/name");
    make_link("self", "a");
    make_link("loop", "loop");
    auto_fd top = open(at(""), O_PATH);
    g_autofree char *through_proc = g_strdup_printf("/dev/fd/%d/absolute/b/name", top);
    g_autofree char *descriptor = g_strdup_printf("/proc/self/../thread-self/fd/%d", file);
    g_autofree char *above_root = g_strconcat("/../..", at("a/b/name"), nullptr);
    const char *const paths[] = {
        "a/b/name",   "relative/name//", "absolute//b/name", "relative/../b/./name", "last", "self/b/name",
        through_proc, descriptor,        above_root,
    };
    for (gsize i = 0; i < G_N_ELEMENTS(paths); i++)
        assert_leads_to(top, paths[i], "a/b/name");
    assert_leads_to(file, "", "a/b/name");
    assert_leads_to(top, "a/absent", "a/absent");
    g_autofree char *in_root = locate(top, "/../a/b/name", true);
    g_assert_cmpstr(in_root, ==, at("a/b/name"));
    g_assert_null(locate(top, "loop/name", false));
    g_assert_cmpint(errno, ==, ELOOP);
    g_assert_null(locate(top, "absent/name", false));
    g_assert_cmpint(errno, ==, ENOENT);
}

static gpointer look_from_own_folder(gpointer unused)
{
    g_assert_cmpint(unshare(CLONE_FS), ==, 0);
    g_assert_cmpint(chdir(make_folder("threads")), ==, 0);
    assert_leads_to(AT_FDCWD, "name", "threads/name");
    assert_leads_to(AT_FDCWD, "/proc/thread-self/cwd/name", "threads/name");
    assert_leads_to(AT_FDCWD, "/proc/self/cwd/name", "process/name");
    return nullptr;
}

static void test_a_thread_with_its_own_folder(void)
{
    g_assert_cmpint(chdir(make_folder("process")), ==, 0);
    g_thread_join(g_thread_new("caller", look_from_own_folder, nullptr));
    g_assert_cmpint(chdir("/"), ==, 0);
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
    g_test_add_func("/guard/a-socket-that-the-host-has-bound", test_a_socket_that_the_host_has_bound);
    g_test_add_func("/guard/caller-paths", test_caller_paths);
    g_test_add_func("/guard/a-thread-with-its-own-folder", test_a_thread_with_its_own_folder);
    return g_test_run();
}
