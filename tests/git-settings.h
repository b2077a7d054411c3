/* What must hold for git's settings in any text. The fuzz target and the unit test both check it. */
#pragma once

#include "git/effects.h"

static inline void assert_each_setting_can_be_cut(const char *text, gsize size)
{
    g_autoptr(GPtrArray) settings = git_config_parse(text, size);
    gsize last_end = 0;
    for (guint cut = 0; cut < settings->len; cut++) {
        const GitSetting *setting = settings->pdata[cut];
        g_assert_true(last_end <= setting->start && setting->start < setting->end && setting->end <= size);
        last_end = setting->end;
        g_autoptr(GString) shorter = g_string_new_len(text, (gssize)size);
        g_string_erase(shorter, (gssize)setting->start, (gssize)(setting->end - setting->start));
        g_autoptr(GPtrArray) left = git_config_parse(shorter->str, shorter->len);
        g_assert_cmpuint(left->len, ==, settings->len - 1);
        for (guint i = 0; i < left->len; i++) {
            const GitSetting *before = settings->pdata[i + (i >= cut)];
            const GitSetting *after = left->pdata[i];
            g_assert_cmpstr(after->key, ==, before->key);
            g_assert_cmpstr(after->value, ==, before->value);
            g_assert_cmpint(git_setting_effect(after), ==, git_setting_effect(before));
        }
    }
}
