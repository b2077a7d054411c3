#include "seccomp/confine.h"

static bool is_kept(const char *name, const char *const *kept)
{
    static const char *const for_debugging[] = {"G_DEBUG",     "G_MESSAGES_DEBUG",  "G_SLICE",
                                                "GCOV_PREFIX", "GCOV_PREFIX_STRIP", nullptr};
    return g_strv_contains(for_debugging, name) || (kept && g_strv_contains(kept, name));
}

/* In place: unsetenv() would leave the bytes in memory. */
static void erase_environment(const char *const *kept)
{
    for (char **variable = environ; *variable; variable++) {
        char *equals = strchr(*variable, '=');
        if (!equals)
            continue;
        g_autofree char *name = g_strndup(*variable, (gsize)(equals - *variable));
        if (!is_kept(name, kept))
            explicit_bzero(equals + 1, strlen(equals + 1));
    }
}

bool confine_helper(const struct sock_fprog *filter, const char *const *kept, GError **error)
{
    erase_environment(kept);
    if (filter_install(filter, SECCOMP_FILTER_FLAG_TSYNC | SECCOMP_FILTER_FLAG_TSYNC_ESRCH) < 0)
        return fail_errno(error, "cannot install a seccomp filter");
    return true;
}
