#pragma once

#include "base/base.h"

/* A file with this text, in the test's own folder. */
static inline char *file_with(const char *text, gssize size)
{
    char *path = g_build_filename(g_get_user_data_dir(), "file", nullptr);
    g_assert_cmpint(g_mkdir_with_parents(g_get_user_data_dir(), 0700), ==, 0);
    g_assert_true(g_file_set_contents(path, text, size, nullptr));
    return path;
}

static inline void assert_error_says(const GError *error, int code, const char *words)
{
    g_assert_error(error, BERTH_ERROR, code);
    if (error && !strstr(error->message, words))
        g_test_fail_printf("no '%s' in: %s", words, error->message);
}
