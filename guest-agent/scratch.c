#include "guest-agent/scratch.h"

#include "base/mounts.h"

#define SCRATCH_SCOPES SCRATCH_PATH "/scopes"

int scratch_mount(guint64 size, GError **error)
{
    g_autofree char *options =
        size ? g_strdup_printf("mode=755,size=%" G_GUINT64_FORMAT, size) : g_strdup("mode=755,size=50%");
    if (mkdir(SCRATCH_PATH, 0755) < 0 ||
        mount("tmpfs", SCRATCH_PATH, "tmpfs", MS_NOSUID | MS_NODEV, options) < 0) {
        set_errno_error(error, "cannot mount the sandbox's tmpfs");
        return -1;
    }
    if (mkdir(SCRATCH_ROOT, 0755) < 0 || mkdir(SCRATCH_SCOPES, 0755) < 0) {
        set_errno_error(error, "cannot fill the sandbox's tmpfs");
        return -1;
    }
    int scopes = open(SCRATCH_SCOPES, O_PATH | O_CLOEXEC);
    if (scopes < 0)
        set_errno_error(error, "cannot open the sandbox's tmpfs");
    return scopes;
}

int scratch_add_scope(int scopes, guint scope, GError **error)
{
    g_autofree char *name = g_strdup_printf("%u", scope);
    int folder = mkdirat(scopes, name, 0700) == 0 ? openat(scopes, name, O_PATH | O_CLOEXEC) : -1;
    if (folder < 0)
        set_errno_error(error, "cannot make a folder for the command's scope");
    return folder;
}

/*
 * Removes the files of a folder, and moves its folders to `top`, where they get the next numbers as names. It
 * removes relative to the working directory, because the nodelete guard cannot see the agent's descriptors.
 */
static bool flatten(int top, const char *name, guint64 *count)
{
    auto_fd folder = open_no_links(top, name, O_PATH | O_DIRECTORY);
    g_autoptr(GPtrArray) entries = folder < 0 ? nullptr : folder_names(folder);
    if (!entries)
        return false;
    /* The guard has only the user's rights, and a command may have taken those away. */
    if (fchmodat(top, name, 0700, 0) < 0 || fchdir(folder) < 0)
        return false;
    FOR_EACH (const char, entry, entries) {
        if (unlink(entry) == 0)
            continue;
        if (errno != EISDIR)
            return false;
        g_autofree char *moved = g_strdup_printf("moved-%" G_GUINT64_FORMAT, (*count)++);
        if (renameat(folder, entry, top, moved) < 0)
            return false;
    }
    return fchdir(top) == 0 && rmdir(name) == 0;
}

/* Without recursion, since a command can make a tree deeper than any stack or limit of descriptors. */
bool scratch_remove_scope(int scopes, guint scope)
{
    g_autofree char *name = g_strdup_printf("%u", scope);
    guint64 count = 0;
    if (!flatten(scopes, name, &count))
        return false;
    for (guint64 next = 0; next < count; next++) {
        g_autofree char *moved = g_strdup_printf("moved-%" G_GUINT64_FORMAT, next);
        if (!flatten(scopes, moved, &count))
            return false;
    }
    return chdir("/") == 0;
}
