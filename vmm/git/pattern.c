#include "git/pattern.h"

#include <fnmatch.h>

/* Only the last "**" is ever tried again, so no pattern takes more than quadratic time. */
bool git_pattern_matches(const char *pattern, const char *path, bool ignore_case)
{
    g_auto(GStrv) parts = g_strsplit(pattern, "/", -1);
    g_auto(GStrv) names = g_strsplit(path, "/", -1);
    char **part = parts;
    char **retry_part = nullptr;
    char **retry_name = nullptr;
    for (char **name = names; *name;) {
        if (*part && g_str_equal(*part, "**")) {
            retry_part = ++part;
            retry_name = name;
        } else if (*part && fnmatch(*part, *name, ignore_case ? FNM_CASEFOLD : 0) == 0) {
            part++;
            name++;
        } else if (retry_part) {
            part = retry_part;
            name = ++retry_name;
        } else {
            return false;
        }
    }
    return !*part;
}

char *git_pattern_escape(const char *path)
{
    GString *pattern = g_string_new(nullptr);
    for (; *path; path++) {
        if (strchr("*?[\\ ", *path))
            g_string_append_c(pattern, '\\');
        g_string_append_c(pattern, *path);
    }
    return g_string_free(pattern, false);
}
