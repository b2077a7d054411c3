/* Files for a test, in a folder of its own that G_TEST_OPTION_ISOLATE_DIRS removes afterwards. */
#pragma once

#include "base/base.h"

#include <sys/prctl.h>

/* The real path of `relative` in that folder. The string lives as long as the process. */
static inline const char *at(const char *relative)
{
    g_assert_cmpint(g_mkdir_with_parents(g_get_user_data_dir(), 0755), ==, 0);
    g_autofree char *top = path_resolve(g_get_user_data_dir());
    g_autofree char *path = path_join(top, relative);
    return g_intern_string(path);
}

static inline const char *make_folder(const char *relative)
{
    g_assert_cmpint(g_mkdir_with_parents(at(relative), 0755), ==, 0);
    return at(relative);
}

static inline const char *make_parent(const char *relative)
{
    g_autofree char *parent = g_path_get_dirname(relative);
    make_folder(parent);
    return at(relative);
}

static inline const char *make_file(const char *relative, const char *text, int mode)
{
    auto_fd fd = open(make_parent(relative), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, mode);
    g_assert_true(fd >= 0 && write_all(fd, text, strlen(text)));
    return at(relative);
}

static inline const char *make_program(const char *relative)
{
    return make_file(relative, "no script", 0755);
}

static inline void make_link(const char *relative, const char *target)
{
    g_assert_cmpint(symlink(target, make_parent(relative)), ==, 0);
}

static inline void set_mode(const char *relative, mode_t mode)
{
    g_assert_cmpint(chmod(at(relative), mode), ==, 0);
}

/* Takes the list. */
static inline void assert_list(GPtrArray *list, const char *expected)
{
    g_autofree char *joined = g_strjoinv(" ", strings_get(list));
    g_assert_cmpstr(joined, ==, expected);
    g_ptr_array_unref(list);
}

/* Root passes every permission check, so these tests run as nobody. */
static inline void begin_tests(int *argc, char ***argv)
{
    if (geteuid() == 0) {
        g_assert_cmpint(setresgid(65534, 65534, 65534), ==, 0);
        g_assert_cmpint(setresuid(65534, 65534, 65534), ==, 0);
        g_assert_cmpint(prctl(PR_SET_DUMPABLE, 1), ==, 0);
    }
    umask(022);
    g_test_init(argc, argv, G_TEST_OPTION_ISOLATE_DIRS, nullptr);
}
