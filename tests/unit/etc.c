/* What is copied of /etc, on made-up hosts. */
#include "util/files.h"
#include "view/etc-cache.h"

static char *root;

static void run(const char *script)
{
    const char *argv[] = {"/bin/sh", "-ec", script, nullptr};
    int status = -1;
    g_assert_true(g_spawn_sync(root, (char **)argv, nullptr, G_SPAWN_DEFAULT, nullptr, nullptr, nullptr,
                               nullptr, &status, nullptr));
    g_assert_cmpint(status, ==, 0);
}

static void make_host(void)
{
    g_free(root);
    g_autofree char *made = g_dir_make_tmp("berth-etc-XXXXXX", nullptr);
    root = path_resolve(made);
    run("umask 022; mkdir -p etc/app etc/closed etc/vim etc/ssl/private usr/share var/lib/dpkg/info "
        "var/lib/ucf");
}

static int open_copy(void)
{
    g_autoptr(GError) error = nullptr;
    g_autofree char *cache = path_join(root, "cache");
    /* Or the copy would not be kept. */
    g_usleep(30'000);
    int copy = etc_cache_open(root, cache, &error);
    g_assert_no_error(error);
    return copy;
}

static void assert_holds(int copy, const char *expected)
{
    g_autofree char *folder = path_through_fd(copy, "");
    g_autofree char *real = path_resolve(folder);
    const char *argv[] = {"/bin/sh", "-c", "find . ! -type d -printf '%P%l\\n' | LC_ALL=C sort | xargs",
                          nullptr};
    g_autofree char *found = nullptr;
    g_assert_true(g_spawn_sync(real, (char **)argv, nullptr, G_SPAWN_DEFAULT, nullptr, nullptr, &found,
                               nullptr, nullptr, nullptr));
    g_assert_cmpstr(g_strchomp(found), ==, expected);
}

static void remove_host(void)
{
    g_assert_true(remove_tree(AT_FDCWD, root, nullptr));
}

static void test_only_shipped_and_reviewed_files(void)
{
    make_host();
    run("umask 022; cd etc; for name in app/shipped app/edited app/private closed/file npmrc passwd profile "
        "ssl/private/key; do"
        "  echo $name >$name; echo \" /etc/$name $(md5sum <$name | cut -c1-32)\" >>../var/lib/dpkg/status;"
        "done;"
        "echo password >>app/edited; chmod 600 app/private; chmod 700 closed; echo token >app/own; mkfifo "
        "app/pipe;"
        "echo template | tee app/from-template >../usr/share/template; md5sum ../usr/share/template "
        ">../var/lib/dpkg/info/app.md5sums;"
        "echo answers >app/generated; md5sum app/generated >../var/lib/ucf/hashfile;"
        "echo edited >vim/vimrc; echo '-----BEGIN PRIVATE KEY-----' >vim/key;"
        "ln -s shipped app/to-shipped; ln -s own app/to-own; ln -s ../../usr/share/template app/to-usr; ln "
        "-s ../app/own vim/to-own");
    auto_fd copy = open_copy();
    assert_holds(copy, "app/from-template app/shipped app/to-shipped/etc/app/shipped "
                       "app/to-usr/usr/share/template vim/vimrc");
    remove_host();
}

static void test_arch(void)
{
    make_host();
    run("umask 022; mkdir -p var/lib/pacman/local/app-1 etc/java17-openjdk; echo a >etc/app/shipped; echo b "
        ">etc/app/edited;"
        "echo c >etc/java17-openjdk/net.properties;"
        "printf '%%BACKUP%%\\netc/app/shipped\\t%.32s\\n' $(md5sum <etc/app/shipped | cut -c1-32) "
        ">var/lib/pacman/local/app-1/files");
    auto_fd copy = open_copy();
    assert_holds(copy, "app/shipped java17-openjdk/net.properties");
    remove_host();
}

static void test_fedora(void)
{
    make_host();
    run("umask 022; printf '%s\\n' 'Name: p' 'Version: 1' 'Release: 1' 'Summary: s' 'License: MIT' "
        "%description %install"
        " 'mkdir -p %{buildroot}/etc/app; echo a >%{buildroot}/etc/app/shipped' %files /etc/app/shipped "
        ">p.spec;"
        "HOME=$PWD rpmbuild -bb --quiet -D \"_topdir $PWD/build\" p.spec >/dev/null 2>&1;"
        "/usr/bin/rpm --dbpath $PWD/var/lib/rpm -i --justdb --nodeps build/RPMS/*/*.rpm 2>/dev/null;"
        "echo a >etc/app/shipped; echo b >etc/app/edited");
    auto_fd copy = open_copy();
    assert_holds(copy, "app/shipped");
    remove_host();
}

static bool is_same_copy(int one, int other)
{
    struct stat first, second;
    return fstat(one, &first) == 0 && fstat(other, &second) == 0 && is_same_file(&first, &second);
}

static void test_a_copy_lasts_until_the_host_changes(void)
{
    make_host();
    run("umask 022; echo a >etc/vim/vimrc; echo b >etc/app/new; touch var/lib/dpkg/status");
    auto_fd first = open_copy();
    auto_fd again = open_copy();
    g_assert_true(is_same_copy(first, again));
    close_fd(&again);

    run("md5sum etc/app/new >>var/lib/dpkg/status");
    auto_fd after_install = open_copy();
    assert_holds(after_install, "app/new vim/vimrc");
    assert_holds(first, "vim/vimrc");

    close_fd(&first);
    run("echo edited >etc/vim/vimrc");
    auto_fd after_edit = open_copy();
    run("test $(ls -d cache/copy-* | wc -l) = 2; test $(cat cache/copy-*/vim/vimrc | grep -c edited) = 1; rm "
        "-r cache/copy-*");
    auto_fd after_removal = open_copy();
    assert_holds(after_removal, "app/new vim/vimrc");
    remove_host();
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, nullptr);
    g_test_add_func("/etc/only-shipped-and-reviewed-files", test_only_shipped_and_reviewed_files);
    g_test_add_func("/etc/arch", test_arch);
    g_test_add_func("/etc/fedora", test_fedora);
    g_test_add_func("/etc/a-copy-lasts-until-the-host-changes", test_a_copy_lasts_until_the_host_changes);
    return g_test_run();
}
